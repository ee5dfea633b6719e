"""Files are written here from their specifications, or by FFmpeg: Pillow cannot write deep colour."""

import itertools

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.media.deep_files import expected, jpeg_2000, levels, netpbm, png, tiff
from zoo._media.images.reading import as_image, pixels_of, read_image

SIXTEEN_BIT_FILES = {
    "png": png,
    "tiff": tiff,
    "big-endian tiff": lambda path, values: tiff(path, values, ">"),
    "compressed tiff": lambda path, values: tiff(path, values, ">", deflate=True),
    "planar tiff": lambda path, values: tiff(path, values, planar=values.shape[2] > 1),
    "compressed planar tiff": lambda path, values: tiff(path, values, deflate=True, planar=values.shape[2] > 1),
    "netpbm": netpbm,
    "plain netpbm": lambda path, values: netpbm(path, values, plain=True),
    "jpeg 2000": jpeg_2000,
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", SIXTEEN_BIT_FILES)
def test_one_rule_for_every_format(kind, channels, tmp_path):
    path, warnings = tmp_path / "image", []
    SIXTEEN_BIT_FILES[kind](path, full := levels(65535, channels))
    assert np.array_equal(read_image(path, warn=warnings.append), expected(full, 65535)) and not warnings
    with pytest.raises(zoo.ZooError, match=r"65535, and white is 4095.*at least 16"):
        read_image(path, bit_depth=12)

    SIXTEEN_BIT_FILES[kind](path, twelve := levels(4095, channels))
    assert np.array_equal(read_image(path, 12, warnings.append), expected(twelve, 4095)) and not warnings
    with Image.open(path) as image:
        assert np.array_equal(pixels_of(image, 12), expected(twelve, 4095))
    with pytest.raises(zoo.ZooError, match="--bit-depth 12, or --bit-depth 16"):
        read_image(path)
    assert np.array_equal(read_image(path, 16), expected(twelve, 65535))


@pytest.mark.parametrize("brightest", [1, 200, 4095, 60000])
@pytest.mark.parametrize("dtype", ["u2", "i4", "u4", "pgm"])
def test_an_images_own_range_does_not_count(dtype, brightest, tmp_path):
    values = levels(brightest, 1)
    netpbm(tmp_path / "a", values) if dtype == "pgm" else tiff(tmp_path / "a", values.astype(dtype))
    assert np.array_equal(read_image(tmp_path / "a", 16), expected(values, 65535))


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("maxval", [15, 255, 1023, 4095, 9999])
def test_maxval_is_white(maxval, channels, plain, tmp_path):
    netpbm(tmp_path / "a", values := levels(maxval, channels), maxval, plain)
    for bit_depth in (None, 16):
        assert np.array_equal(read_image(tmp_path / "a", bit_depth), expected(values, maxval))


def test_a_damaged_pgm_is_refused(tmp_path):
    netpbm(tmp_path / "a", levels(4095, 1), 1023)
    with pytest.raises(zoo.ZooError, match="header is wrong"):
        read_image(tmp_path / "a")
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-3])
    with pytest.raises(zoo.ZooError, match="truncated"):
        read_image(tmp_path / "a")


def test_files_that_declare_twelve_bits(tmp_path):
    grey, colour = levels(4095, 1)[:, :8], levels(4095)
    packed = bytes.fromhex("".join(f"{value:03x}" for value in grey.ravel()))
    tiff(tmp_path / "packed", grey, tags={258: [12]}, content=packed)
    jpeg_2000(tmp_path / "grey", grey, "gray12le")
    jpeg_2000(tmp_path / "colour", colour, "gbrp12le")
    for name, values in (("packed", grey), ("grey", grey), ("colour", colour)):
        for bit_depth in (None, 12):
            assert np.array_equal(read_image(tmp_path / name, bit_depth), expected(values, 4095)), name


@pytest.mark.parametrize("dtype", ["i2", "i4", "f4"])
def test_signed_and_float_tiffs_in_either_byte_order(dtype, tmp_path):
    for order, deflate in itertools.product("<>", (False, True)):
        tiff(tmp_path / "a", levels(4095, 1).astype(dtype), order, deflate)
        assert np.array_equal(read_image(tmp_path / "a", 12), expected(levels(4095, 1), 4095))


def test_floats_are_0_to_1_unless_a_depth_is_given(tmp_path):
    path, values = tmp_path / "a", levels(255, 1)
    tiff(path, (values / 255).astype("f"))
    assert np.array_equal(read_image(path), expected(values, 255))
    tiff(path, values.astype("f"))
    assert np.array_equal(read_image(path, 8), expected(values, 255))
    with pytest.raises(zoo.ZooError, match="--bit-depth: at least 8"):
        read_image(path)


@pytest.mark.parametrize(
    ("value", "dtype", "cause"),
    [(-5, "i2", "negative"), (np.nan, "f", "NaN"), (70000, "i4", "at least 17"), (2**32 - 1, "u4", "at least 32")],
)
def test_values_that_no_pixel_has(value, dtype, cause, tmp_path):
    tiff(tmp_path / "a", np.full((2, 2, 1), value, dtype))
    with pytest.raises(zoo.ZooError, match=cause):
        read_image(tmp_path / "a")


@pytest.mark.parametrize("channels", [1, 3])
def test_deep_images_are_upright_and_laid_on_white(channels, tmp_path):
    path, values = tmp_path / "a", levels(4095, channels)
    for planar, deflate in itertools.product((False, channels > 1), (False, True)):
        tiff(path, np.rot90(values), planar=planar, deflate=deflate, tags={274: [6]})
        assert np.array_equal(read_image(path, 12), expected(values, 4095))
    alpha = np.full((6, 9, 1), 65535, np.uint16)
    alpha[3:] = 0
    png(path, np.dstack([values, alpha]))
    assert np.array_equal(read_image(path, 12), np.where(alpha, expected(values, 4095), 255))


def test_deep_colour_with_alpha_or_a_clear_colour(tmp_path):
    path, values, alpha = tmp_path / "a", levels(65535), np.full((6, 9, 1), 65535, np.uint16)
    alpha[3:] = 0
    for extra, colours in ((1, np.where(alpha, values, 0)), (2, values)):  # Premultiplied, and not.
        tiff(path, np.dstack([colours, alpha]).astype(np.uint16), tags={338: [extra]})
        assert np.array_equal(read_image(path), np.where(alpha, expected(values, 65535), 255))
    tiff(path, np.dstack([values, alpha]), tags={338: [0]})  # A fourth channel that is no alpha.
    assert np.array_equal(read_image(path), expected(values, 65535))
    png(path, values, clear=(0, 0, 0))
    assert np.array_equal(read_image(path), np.where(values.any(axis=2, keepdims=True), expected(values, 65535), 255))


@pytest.mark.parametrize("kind", ["png", "compressed tiff", "jpeg 2000"])
def test_damaged_deep_colour_is_refused(kind, tmp_path):
    SIXTEEN_BIT_FILES[kind](path := tmp_path / "a", levels(65535))
    content = path.read_bytes()
    path.write_bytes(content[:-40] if kind == "jpeg 2000" else content[:100] + bytes(40) + content[140:])
    with pytest.raises(zoo.ZooError, match="Cannot read"):
        read_image(path)


def test_a_turned_png_and_a_tiff_whose_zero_is_white(tmp_path):
    values, exif = levels(65535, 1), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(values[..., 0])).save(tmp_path / "a.png", exif=exif)
    tiff(tmp_path / "a.tif", 65535 - values, tags={262: [0]})
    for name in ("a.png", "a.tif"):
        assert np.array_equal(read_image(tmp_path / name), expected(values, 65535))


def test_arrays_and_images_of_eight_bits(tmp_path):
    assert np.array_equal(as_image(levels(4095).astype(">u2"), 12), expected(levels(4095), 4095))
    assert np.array_equal(as_image(levels(20000, 1)), expected(levels(20000, 1), 65535))
    assert np.array_equal(as_image(levels(20000, 1).astype("i2")), expected(levels(20000, 1), 32767))
    for dtype in ("u2", "i2"):
        with pytest.raises(zoo.ZooError, match="--bit-depth"):
            as_image(levels(16383).astype(dtype))
    Image.fromarray(levels(255).astype(np.uint8)).save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png", 12), levels(255))


def test_further_pages_are_not_dropped_in_silence(tmp_path):
    pages, warnings = [Image.new("L", (4, 4), value) for value in (10, 20)], []
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    assert read_image(tmp_path / "stack.tif", warn=warnings.append).max() == 10
    assert "only the first" in warnings[0]
