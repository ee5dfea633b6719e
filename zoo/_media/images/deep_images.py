"""The values of an image of more than 8 bits, as its file holds them.

Pillow has no mode for deep colour and keeps only the high bytes, and it rescales PGM, PPM and JPEG 2000 in ways of its
own. Twelve bits in a 16-bit file would lose all but four.
"""

from __future__ import annotations

import re
import sys
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION, SAMPLEFORMAT

from zoo._core.records import Array
from zoo._media.images.bit_depth import SIXTEEN_BITS, DeepValues, from_sixteen_bits

_SIGNED = 2  # TIFF's SampleFormat.
_CODESTREAM, _PRECISION_AT = b"\xff\x4f\xff\x51", 42  # JPEG 2000's SOC and SIZ markers, and the first Ssiz after them.


def stored_values(image: Image.Image) -> DeepValues | None:
    """None for an image of 8 bits or fewer, which Pillow reads as it is."""
    if isinstance(image, ImageFile.ImageFile) and image.tile and image.fp:  # Not decoded yet.
        reader = {"PPM": _netpbm, "JPEG2000": _jpeg_2000, "PNG": _deep_colour, "TIFF": _deep_colour}
        if image.format in reader and (stored := reader[image.format](image)):
            return stored
    return _grey(image) if image.mode.startswith(("I", "F")) else None


def _grey(image: Image.Image) -> DeepValues:
    values, tags = _grey_values(image), getattr(image, "tag_v2", {})
    bits = tags.get(BITSPERSAMPLE, (8 * values.itemsize,))[0]
    is_signed = tags.get(SAMPLEFORMAT, (1,))[0] == _SIGNED
    if bits <= 16:
        return DeepValues(values, 2 ** (bits - 1 if is_signed else bits) - 1, "L")
    if tags and image.mode == "I" and not is_signed:
        values = values.view(np.uint32)
    return DeepValues(values, None, "L")


def _grey_values(image: Image.Image) -> Array:
    if isinstance(image, ImageFile.ImageFile) and image.tile and image.tile[0].codec_name == "libtiff":
        raw_mode = _raw_mode(image)
        if raw_mode.endswith(("BS", "BF")):  # libtiff has made the byte order native, and Pillow would swap it again.
            return _unpacked(image, raw_mode.replace("B", "N"))
    return np.asarray(image)


def _raw_mode(image: ImageFile.ImageFile) -> str:
    arguments = image.tile[0].args
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _content(image: ImageFile.ImageFile, start: int = 0) -> bytes:
    assert image.fp
    image.fp.seek(start)
    return image.fp.read()


def _netpbm(image: ImageFile.ImageFile) -> DeepValues | None:
    decoder, _, start, arguments = image.tile[0]
    if decoder == "raw" or image.mode not in ("L", "I", "RGB"):  # Pillow leaves a maxval of 255 or 65535 alone.
        return None
    assert isinstance(arguments, tuple)
    maxval, content = arguments[-1], _content(image, start)
    shape = (image.height, image.width, 3) if image.mode == "RGB" else (image.height, image.width)
    count = int(np.prod(shape))
    if decoder == "ppm_plain":
        values = np.array(re.sub(rb"#[^\r\n]*", b"", content).split()[:count]).astype(np.int64)
    else:
        dtype = np.dtype(">u2" if maxval > 255 else "u1")
        values = np.frombuffer(content, dtype, min(count, len(content) // dtype.itemsize))
    if values.size < count:
        raise OSError("image file is truncated")
    return DeepValues(values.reshape(shape), maxval, "RGB" if image.mode == "RGB" else "L")


def _jpeg_2000(image: ImageFile.ImageFile) -> DeepValues | None:
    content = _content(image)
    start = content.find(_CODESTREAM)
    if not 0 <= start < len(content) - _PRECISION_AT:
        return None
    bits = (content[start + _PRECISION_AT] & 0x7F) + 1
    if bits <= 8:
        return None
    if image.mode == "I;16":
        return from_sixteen_bits(np.asarray(image), min(bits, 16), "L")
    return _by_ffmpeg(image, "jpeg2000", min(bits, 16))  # Pillow rounds these to 8 bits, and white wraps to black.


def _deep_colour(image: ImageFile.ImageFile) -> DeepValues | None:
    """PNG and TIFF. Told the wrong byte order, Pillow keeps the low bytes instead of the high ones."""
    tags = getattr(image, "tag_v2", {})
    if len(image.getbands()) == 1:
        return None
    if tags.get(PLANAR_CONFIGURATION) == 2 and tags.get(BITSPERSAMPLE, (1,))[0] == 16:
        return _by_ffmpeg(image, "tiff", 16)  # Pillow takes uncompressed planes for 8 bits.
    channels, is_deep, order = _raw_mode(image).partition(";16")
    if not is_deep:
        return None
    if channels == "LA":
        return DeepValues(_unpacked(image, "RGBA").view(">u2"), SIXTEEN_BITS, "LA")
    is_little = order == "L" or (order == "N" and sys.byteorder == "little")
    plain = channels.replace("RGBa", "RGBA")  # Or Pillow would divide each byte by its alpha.
    high, low = (_unpacked(image, f"{plain};16{each}") for each in ("LB" if is_little else "BL"))
    return DeepValues(high.astype(np.uint16) << 8 | low, SIXTEEN_BITS, "RGBa" if channels == "RGBa" else image.mode)


def _unpacked(image: ImageFile.ImageFile, raw_mode: str) -> Array:
    """Decode the same file once more, with another of Pillow's raw modes."""
    assert image.fp and image.format
    again = Image.open(image.fp, formats=[image.format])
    again.seek(image.tell())
    again.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in again.tile
    ]
    return np.asarray(again)


def _by_ffmpeg(image: ImageFile.ImageFile, codec: str, bits: int) -> DeepValues:
    import av

    decoder: Any = av.CodecContext.create(codec, "r")
    try:
        frames = decoder.decode(av.Packet(_content(image)))
    except av.FFmpegError as error:
        raise OSError(error.strerror) from error
    if not frames:
        raise OSError("it holds no image that can be decoded")
    mode, layout = ("RGBA", "rgba64le") if image.has_transparency_data else ("RGB", "rgb48le")
    return from_sixteen_bits(_turned(frames[0].to_ndarray(format=layout), image), bits, mode)


def _turned(values: Array, image: Image.Image) -> Array:
    """Upright, as Pillow gives a TIFF when it decodes one."""
    orientation = getattr(image, "tag_v2", {}).get(ExifTags.Base.Orientation)
    if orientation is None:
        return values
    planes = [Image.fromarray(values[..., channel]) for channel in range(values.shape[2])]
    for plane in planes:
        plane.getexif()[ExifTags.Base.Orientation] = orientation
    return np.dstack([np.asarray(ImageOps.exif_transpose(plane)) for plane in planes])
