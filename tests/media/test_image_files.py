import numpy as np
import pytest
from PIL import Image

import zoo
from zoo._media.images.image_files import find_inputs
from zoo._media.images.reading import read_image

READABLE = {
    "a.jfif": "JPEG",
    "b.JPE": "JPEG",
    "c.jp2": "JPEG2000",
    "d.j2k": "JPEG2000",
    "e.pnm": "PPM",
    "f.pbm": "PPM",
    "g.tga": "TGA",
    "h.pcx": "PCX",
    "i.qoi": "QOI",
    "j.dib": "DIB",
    "k.heic": "JPEG",
    "l": "PNG",
    "m.0001": "PNG",
}


def test_a_folders_images_are_read_or_named(tmp_path):
    for name, kind in READABLE.items():
        Image.new("RGB", (8, 8), (90, 90, 90)).save(tmp_path / name, kind)
    for name in ("p.HEIC", "q.heif", "r.jxl", "README", "notes.txt", "._p.heic"):
        (tmp_path / name).write_bytes(b"\0\0\0\x18ftypheic")
    Image.new("RGB", (8, 8)).save(tmp_path / "s.NEF", "TIFF")  # As a raw file starts: with its thumbnail.
    found = find_inputs([tmp_path])
    assert [path.name for path in found.files] == list(READABLE)
    assert all(np.array_equal(read_image(path), np.full((8, 8, 3), 90)) for path in found.files)
    assert [path.name for path in found.skipped] == ["p.HEIC", "q.heif", "r.jxl", "s.NEF"]
    assert "Skipped 4 images" in found.note and all(str(path) in found.note for path in found.skipped)
    with pytest.raises(zoo.ZooError, match="raw camera file"):
        read_image(tmp_path / "s.NEF")


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("run[1]", ["run[1]/a.png", "run[1]/deep/b.png", "run[1]/x1.png", "run[1]/x[1].png"]),
        ("run[1]/x[1].png", ["run[1]/x[1].png"]),
        ("run[1]/a*.png", ["run[1]/a.png"]),
        ("run[1]/**/b.png", ["run[1]/deep/b.png"]),
        ("run[1]/x[1]*", ["run[1]/x[1].png"]),
        ("*/x[1].png", ["run[1]/x[1].png"]),
        ("run[1]/only.png", ["run[1]/only.png"]),  # It stays, to be reported as missing.
        ("run[12]/a.png", ["run1/a.png"]),
        ("**/a.png", ["run1/a.png", "run[1]/a.png"]),
    ],
)
def test_brackets_are_a_pattern_only_where_no_name_has_them(given, meant, tmp_path, monkeypatch):
    for name in ("run[1]/a", "run[1]/x[1]", "run[1]/x1", "run[1]/deep/b", "run1/a", "run1/only"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.png").touch()
    assert find_inputs([tmp_path / given]).files == [tmp_path / name for name in meant]
    monkeypatch.chdir(tmp_path)
    assert [path.as_posix() for path in find_inputs([given]).files] == meant
