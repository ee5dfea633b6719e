import copy

from PIL import Image

from zoo._media.video import Video


def test_a_frame_with_several_pages_warns_only_the_pass_that_reads_it(tmp_path):
    page = Image.new("L", (4, 4))
    page.save(tmp_path / "0.tif", save_all=True, append_images=[page])
    page.save(tmp_path / "1.tif")
    whole = Video(tmp_path)
    rest = copy.copy(whole)
    assert [frame.number for frame in whole.read()] == [0, 1] and "only the first is read" in whole.warning
    assert [frame.number for frame in rest.read(1)] == [1] and rest.warning is None
