"""Each kind of recording gives its own frames, upright, at their own times."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image

import zoo
from tests.pose.tracking import recordings
from tests.pose.tracking.mice import image, nose
from zoo._media.video import Video

FRAMES = [image(number) for number in range(1, 6)]
UNEVEN = [0, 40, 80, 1240, 1300]


def read(path):
    video = Video(path)
    times, frames = zip(*video.timed(), strict=True)
    return video, list(times), np.array(frames)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("kind", [100, 200, 102, 201, 1, 2])
def test_seq_in_each_kind_with_its_timestamps(kind, padded, tmp_path):
    path = recordings.seq(
        tmp_path / "a.seq", FRAMES, kind, milliseconds=UNEVEN, padded=padded, declares_count=not padded
    )
    video, times, frames = read(path)
    mode = "L" if kind in (100, 102, 1) else "RGB"
    expected = np.array([Image.fromarray(frame).convert(mode).convert("RGB") for frame in FRAMES], int)
    assert np.abs(frames - expected).mean() <= (1 if kind in (102, 201) else 0)
    assert times == [each / 1000 for each in UNEVEN] and video.reader.started == recordings.START
    assert video.problem is None


@pytest.mark.parametrize("kind", [200, 201])
def test_a_seq_that_was_cut_short_keeps_its_frames(kind, tmp_path):
    path = recordings.seq(tmp_path / "a.seq", FRAMES, kind)
    path.write_bytes(path.read_bytes()[:-600])
    video, _, frames = read(path)
    assert len(frames) == 4 and "truncated" in video.problem


@pytest.mark.parametrize(
    ("offset", "value", "said"), [(0, 0, "Norpix"), (568, 101, "Bayer"), (548, 2**31, "damaged"), (580, 0, "damaged")]
)
def test_a_seq_that_cannot_be_read_says_why(offset, value, said, tmp_path):
    content = bytearray(recordings.seq(tmp_path / "a.seq", FRAMES).read_bytes())
    struct.pack_into("<I", content, offset, value)
    (tmp_path / "a.seq").write_bytes(content)
    with pytest.raises(zoo.ZooError, match=said):
        Video(tmp_path / "a.seq")


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_a_phones_video_is_tracked_and_drawn_upright(rotation, models, tmp_path):
    stored = [np.rot90(frame, -rotation // 90) for frame in FRAMES]
    path = recordings.film(tmp_path / "phone.mov", stored, "png", rotation=rotation)
    assert np.array_equal(cv2.VideoCapture(str(path)).read()[1][..., ::-1], FRAMES[0])
    assert np.array_equal(read(path)[2], FRAMES)
    tracking = zoo.track(path, *models, out=tmp_path, annotate=True)
    first, *_ = tracking
    assert np.array(first["keypoints"])[0, :, 0] == pytest.approx(nose(1, 0), abs=2)
    assert cv2.VideoCapture(str(tracking.files["mp4"])).read()[1].shape == FRAMES[0].shape


def test_a_mirrored_video(tmp_path):
    path = recordings.film(tmp_path / "selfie.mov", [frame[:, ::-1] for frame in FRAMES], "png", mirrored=True)
    assert np.array_equal(read(path)[2], FRAMES)


@pytest.mark.parametrize("name", ["a.mp4", "a.seq"])
def test_uneven_times_reach_the_results_and_the_annotated_video(name, models, tmp_path):
    write, kind = (recordings.seq, 201) if name == "a.seq" else (recordings.film, "libx264")
    tracking = zoo.track(
        write(tmp_path / name, FRAMES, kind, milliseconds=UNEVEN), *models, out=tmp_path, annotate=True
    )
    expected = pytest.approx([each / 1000 for each in UNEVEN], abs=1e-4)
    assert [row["time"] for row in tracking] == expected and not tracking.truncated
    assert recordings.played(tracking.files["mp4"])[1] == expected


def test_a_tiff_of_many_pages_is_a_video(tmp_path):
    _, times, frames = read(recordings.stack(tmp_path / "a.TIF", FRAMES))
    assert np.array_equal(frames, FRAMES) and times == [None] * 5
    deep = [np.full((8, 8), 257 * level, np.uint16) for level in (100, 200)]
    assert read(recordings.stack(tmp_path / "deep.tif", deep))[2][:, 0, 0].tolist() == [[100] * 3, [200] * 3]
