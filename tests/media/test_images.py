import numpy as np
import pytest
from PIL import Image

import zoo
from zoo._media.images.framing import resize_nearest
from zoo._media.images.image_files import find_inputs
from zoo._media.images.reading import read_image

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
GREY = RGB[..., :1].repeat(3, 2)


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(path, "PNG", exif=exif)


@pytest.mark.parametrize(
    ("save", "expected"),
    [
        (lambda path: Image.fromarray(RGB[..., 0]).save(path, "PNG"), GREY),
        (lambda path: Image.fromarray(RGB).convert("RGBA").save(path, "PNG"), RGB),
        (lambda path: Image.fromarray(np.dstack([RGB, 0 * RGB[..., 0]])).save(path, "PNG"), 255 + 0 * RGB),
        (lambda path: Image.fromarray(RGB[..., 0].astype(np.uint16) * 257).save(path, "PNG"), GREY),
        (lambda path: Image.fromarray(RGB[..., 0].astype(">u2") * np.array(257, ">u2")).save(path, "TIFF"), GREY),
        (lambda path: Image.fromarray(RGB[..., 0] / np.float32(255)).save(path, "TIFF"), GREY),
        (lambda path: Image.fromarray(RGB).convert("CMYK").save(path, "TIFF"), RGB),
        (lambda path: Image.fromarray(RGB).quantize(64).save(path, "GIF"), RGB),
        (rotated, RGB),
    ],
)
def test_images_read_as_they_look(save, expected, tmp_path):
    save(tmp_path / "image.jpg")
    assert np.array_equal(read_image(tmp_path / "image.jpg"), expected)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 13000 13000 255\n")
    with pytest.raises(zoo.ZooError, match="limit"):
        read_image(tmp_path / "huge.pgm")


def test_nearest_samples_corners_as_opencv_does():
    assert resize_nearest(np.arange(5)[None], 1, 3).tolist() == [[0, 1, 3]]
    assert resize_nearest(np.arange(3)[None], 1, 5).tolist() == [[0, 0, 1, 1, 2]]


def test_folders_and_patterns(tmp_path):
    for name in ("f10.PNG", "f2.png", "._f2.png", "notes.txt", "[a].png"):
        (tmp_path / name).touch()
    assert [path.name for path in find_inputs([tmp_path, tmp_path / "f*", tmp_path / "[a].png"]).files] == [
        "[a].png",
        *["f2.png", "f10.PNG"] * 2,
        "[a].png",
    ]
