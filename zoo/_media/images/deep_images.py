"""The values of an image of more than 8 bits, as its file holds them.

Pillow reads deep grey. It has no mode for deep colour and keeps only the high bytes, so twelve bits in a 16-bit file
would lose all but four: tifffile and imagecodecs read those. It also rescales PGM and PPM in a way of its own.
"""

from __future__ import annotations

import re
import zlib
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, COMPRESSION, EXTRASAMPLES, SAMPLEFORMAT

from zoo._core.records import Array
from zoo._media.images.bit_depth import SIXTEEN_BITS, DeepValues, from_sixteen_bits

_UNSIGNED, _SIGNED, _UNCOMPRESSED, _PREMULTIPLIED = 1, 2, 1, 1  # Values of TIFF's tags.
_CODESTREAM, _PRECISION_AT = b"\xff\x4f\xff\x51", 42  # JPEG 2000's SOC and SIZ markers, and the first Ssiz after them.
# PNG's bit depth and colour type, as its header has them.
_PNG_DEPTH_AT, _DEEP_PNG_MODES = 24, {b"\x10\2": "RGB", b"\x10\4": "LA", b"\x10\6": "RGBA"}
# The width, the height and the maxval, with comments among them.
_NETPBM_HEADER = re.compile(rb"P(?P<kind>[2356])(?:(?:\s|#[^\r\n]*+)++(?P<maxval>\d+)){3}\s")


def stored_values(image: Image.Image) -> DeepValues | None:
    """Return the values. None for an image of 8 bits or fewer, which Pillow reads as it is."""
    readers = {"PPM": _netpbm, "JPEG2000": _jpeg_2000, "PNG": _png, "TIFF": _tiff}
    if image.format in readers and isinstance(image, ImageFile.ImageFile) and image.tile and image.fp:  # Not decoded.
        image.fp.seek(0)
        try:
            if stored := readers[image.format](image, image.fp):
                return stored
        except (RuntimeError, zlib.error) as error:  # Each codec has an error of its own.
            raise OSError(str(error)) from error
    return _grey(np.asarray(image), image) if image.mode.startswith(("I", "F")) else None


def _grey(values: Array, image: Image.Image) -> DeepValues:
    tags = getattr(image, "tag_v2", {})
    bits = tags.get(BITSPERSAMPLE, (8 * values.itemsize,))[0]
    is_signed = tags.get(SAMPLEFORMAT, (_UNSIGNED,))[0] == _SIGNED
    if bits <= 16:
        return DeepValues(values, 2 ** (bits - 1 if is_signed else bits) - 1, "L")
    if tags and image.mode == "I" and not is_signed:
        values = values.view(np.uint32)
    return DeepValues(values, None, "L")


def _netpbm(image: Image.Image, file: IO[bytes]) -> DeepValues | None:
    header = _NETPBM_HEADER.match(content := file.read())
    if header is None or (maxval := int(header["maxval"])) == 255:
        return None
    shape = (image.height, image.width, 3) if image.mode == "RGB" else (image.height, image.width)
    count, content = int(np.prod(shape)), content[header.end() :]
    if header["kind"] in b"23":  # The values are text.
        values = np.array(re.sub(rb"#[^\r\n]*", b"", content).split()[:count]).astype(np.int64)
    else:
        dtype = np.dtype(">u2" if maxval > 255 else "u1")
        values = np.frombuffer(content, dtype, min(count, len(content) // dtype.itemsize))
    if values.size < count:
        raise OSError("image file is truncated")
    return DeepValues(values.reshape(shape), maxval, "RGB" if image.mode == "RGB" else "L")


def _jpeg_2000(image: Image.Image, file: IO[bytes]) -> DeepValues | None:
    start = (content := file.read()).find(_CODESTREAM)
    if not 0 <= start < len(content) - _PRECISION_AT or (bits := (content[start + _PRECISION_AT] & 0x7F) + 1) <= 8:
        return None
    if image.mode == "I;16":
        return from_sixteen_bits(np.asarray(image), min(bits, 16), "L")
    import imagecodecs

    return DeepValues(imagecodecs.jpeg2k_decode(content), 2**bits - 1, image.mode)


def _png(image: Image.Image, file: IO[bytes]) -> DeepValues | None:
    start = file.read(_PNG_DEPTH_AT + 2)
    if (mode := _DEEP_PNG_MODES.get(start[_PNG_DEPTH_AT:])) is None or image.tell():
        return None
    import imagecodecs

    # It adds an alpha channel where one colour is declared to be clear.
    return DeepValues(imagecodecs.png_decode(start + file.read())[..., : len(mode)], SIXTEEN_BITS, mode)


def _tiff(image: Any, file: IO[bytes]) -> DeepValues | None:
    tags, channels = image.tag_v2, len(image.getbands())
    # Pillow swaps the bytes of compressed, big-endian signed numbers and floats once too often.
    is_swapped = tags.prefix == b"MM" and tags.get(COMPRESSION, _UNCOMPRESSED) != _UNCOMPRESSED
    if not is_deep_colour_tiff(image) and not (is_swapped and image.mode in ("I", "F")):
        return None
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages[image.tell()]
        values = page.asarray()
    if channels == 1:
        return _grey(values, image)
    mode = "RGBa" if tags.get(EXTRASAMPLES) == (_PREMULTIPLIED,) else image.mode
    return DeepValues(np.moveaxis(values, page.axes.index("S"), -1)[..., :channels], SIXTEEN_BITS, mode)


def is_deep_colour_tiff(image: Image.Image) -> bool:
    return len(image.getbands()) > 1 and getattr(image, "tag_v2", {}).get(BITSPERSAMPLE, (1,))[0] > 8
