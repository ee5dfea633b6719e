"""Finding pictures, reading them as they are meant to look, and cutting them to a model's size."""

from __future__ import annotations

import contextlib
import glob
import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from zoo._errors import ZooError, summary
from zoo._limits import IMAGE_PIXELS
from zoo._records import Array, Preprocessing

PICTURE_SUFFIXES = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000")  # Not EPS, which runs Ghostscript.
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


class Region(NamedTuple):
    """The part of a picture that a model saw, in pixels."""

    left: float
    top: float
    width: float
    height: float


def natural_order(path: Path) -> list[tuple[int, str]]:
    """frame2 comes before frame10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", path.as_posix())]


def find_files(names: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Open folders, and the patterns that a Windows shell leaves alone. A name that matches nothing stays."""
    for name in names:
        path = Path(name).expanduser()
        matches = [] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)), key=natural_order)  # noqa: PTH207
        for match in matches or [path]:
            yield from (_inputs_in(match) if match.is_dir() else []) or [match]


def _inputs_in(folder: Path) -> list[Path]:
    files = (file for file in folder.rglob("*") if file.suffix.lower() in (*PICTURE_SUFFIXES, ".npy"))
    visible = (file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts))
    return sorted(filter(Path.is_file, visible), key=natural_order)


def read_picture(path: Path) -> Array:
    """Return upright RGB pixels [H, W, 3] of 0 to 255."""
    if not path.is_file():
        raise ZooError(f"The folder {path} holds no pictures." if path.is_dir() else f"{path} does not exist.")
    too_large = ZooError(f"{path} has more than {IMAGE_PIXELS:,} pixels, the limit for one picture.")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(path, formats=_FORMATS)
        with image:
            if image.width * image.height > IMAGE_PIXELS:
                raise too_large
            return pixels_of(image)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ZooError(f"{path} is {'not a picture' if path.stat().st_size else 'empty'}.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ZooError(f"Cannot read {path}: {summary(error)}") from error


def pixels_of(image: Image.Image) -> Array:
    image.load()
    if image.getexif():
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        values = np.nan_to_num(np.asarray(image, np.float32))
        peak = values.max()
        full = 65535 if image.mode.startswith("I;16") or peak > 255 else 1 if peak <= 1 else 255
        image = Image.fromarray(np.rint(values * (255 / full)).clip(0, 255).astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    if image.has_transparency_data:  # As a viewer shows it: what lies under a clear pixel is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def as_picture(array: Array) -> Array | None:
    """Return [H, W], [H, W, 1], [H, W, 3] or [H, W, 4] of 8 or 16 bits as RGB. None for any other array."""
    array = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
    if array.dtype.name not in ("uint8", "uint16") or array.shape[2:] not in ((), (3,), (4,)) or array.ndim < 2:
        return None
    if array.dtype.itemsize == 2:
        array = np.rint(array / 257).astype(np.uint8)
    return None if not array.size else array if array.shape[2:] == (3,) else pixels_of(Image.fromarray(array))


def resize_nearest(pixels: Array, height: int, width: int) -> Array:
    """As OpenCV's INTER_NEAREST, which samples each cell's corner. Pillow samples its centre."""
    for axis, target in enumerate((height, width)):
        size = pixels.shape[axis]
        pixels = pixels.take(np.minimum((np.arange(target) * (1 / (target / size))).astype(np.intp), size - 1), axis)
    return pixels


def fit(pixels: Array, how: Preprocessing) -> tuple[Array, Region]:
    """Crop and resize RGB pixels to the model's size, with its number of channels."""
    (height, width), (full_height, full_width) = how.size, pixels.shape[:2]
    region = Region(0, 0, full_width, full_height)
    if how.crop < 1:
        scale = how.crop * min(full_height / height, full_width / width)
        region = Region(
            (full_width - scale * width) / 2, (full_height - scale * height) / 2, scale * width, scale * height
        )
    box = (region.left, region.top, region.left + region.width, region.top + region.height)
    if how.resize == "nearest":
        left, top, right, bottom = map(round, box)
        pixels = resize_nearest(pixels[top : max(bottom, top + 1), left : max(right, left + 1)], height, width)
    else:
        pixels = np.asarray(Image.fromarray(pixels).resize((width, height), _FILTERS[how.resize], box))
    return (np.asarray(Image.fromarray(pixels).convert("L"))[..., None] if how.depth == 1 else pixels), region
