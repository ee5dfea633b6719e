"""Reading images as they are meant to look."""

from __future__ import annotations

import contextlib
import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION

from zoo._core.errors import ZooError, summary
from zoo._core.installed import not_installed
from zoo._core.limits import IMAGE_PIXELS
from zoo._core.records import Array, Progress
from zoo._media.images.bit_depth import DeepValues, to_pixels
from zoo._media.images.deep_images import stored_values
from zoo._media.images.image_files import CAMERA_RAW, open_image

_ARRAY_MODES: dict[tuple[int, ...], str] = {(): "L", (3,): "RGB", (4,): "RGBA"}
_WITH_PAGES = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")
_WHITE_IS_ZERO = 0  # TIFF's PhotometricInterpretation.


def read_image(path: Path, bit_depth: int | None = None, warn: Progress | None = None) -> Array:
    """Return upright RGB pixels [H, W, 3] of 0 to 255.

    `bit_depth` is the real depth of a file that declares a greater one. `warn` is told what may not be as meant.
    """
    if path.is_dir():
        raise ZooError(f"The folder {path} holds no images that zoo can read.")
    if not path.is_file():
        raise ZooError(f"{path} does not exist.")
    if path.suffix.lower() in CAMERA_RAW:
        raise ZooError(f"{path} is a raw camera file, which zoo cannot read. Convert it to PNG, TIFF or JPEG.")
    too_large = ZooError(f"{path} has more than {IMAGE_PIXELS:,} pixels, the limit for one image.")
    try:
        with open_image(path) as image:
            if image.width * image.height > IMAGE_PIXELS:
                raise too_large
            if warn and image.format in _WITH_PAGES and getattr(image, "is_animated", False):
                warn(f"{path} holds several pages or frames, and only the first is read.")
            return pixels_of(image, bit_depth, name=str(path))
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        cause = "not an image of a kind that zoo can read" if path.stat().st_size else "empty"
        raise ZooError(f"{path} is {cause}.") from None
    except ModuleNotFoundError as error:
        raise ZooError(f"Cannot read {path}: {not_installed(error.name or '')}") from error
    except (OSError, ValueError, TypeError, SyntaxError, OverflowError, NotImplementedError) as error:
        raise ZooError(f"Cannot read {path}: {summary(error)}") from error


def pixels_of(image: Image.Image, bit_depth: int | None = None, name: str = "The image") -> Array:
    if stored := stored_values(image):
        image = _in_eight_bits(image, stored, to_pixels(stored, name, bit_depth))
    image.load()
    if image.getexif():
        image = ImageOps.exif_transpose(image)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    if image.has_transparency_data:  # As a viewer shows it: what lies under a clear pixel is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _in_eight_bits(original: Image.Image, stored: DeepValues, pixels: Array) -> Image.Image:
    """Return the pixels with what the original says about how to show them."""
    if getattr(original, "tag_v2", {}).get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO:
        pixels = 255 - pixels  # Pillow does this only up to 8 bits.
    if (clear := original.info.get("transparency")) is not None:
        pixels[(np.atleast_3d(stored.values) == clear).all(axis=2)] = 255
    image = Image.frombytes(stored.mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())
    image.info["icc_profile"] = original.info.get("icc_profile")
    # A TIFF that Pillow decoded is upright already, and has lost this tag.
    image.getexif()[ExifTags.Base.Orientation] = original.getexif().get(ExifTags.Base.Orientation, 1)
    return image.convert("RGBA") if stored.mode == "RGBa" else image


def as_image(array: Array, bit_depth: int | None = None, name: str = "The array") -> Array | None:
    """Return [H, W], [H, W, 1], [H, W, 3] or [H, W, 4] of 8 or 16 bits as RGB. None for any other array."""
    array = array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
    mode = _ARRAY_MODES.get(array.shape[2:])
    if array.dtype.name not in ("uint8", "uint16", "int16") or mode is None or array.ndim < 2 or not array.size:
        return None
    if array.dtype.itemsize == 2:
        array = to_pixels(DeepValues(array, np.iinfo(array.dtype).max, mode), name, bit_depth)
    return array if mode == "RGB" else pixels_of(Image.fromarray(array))
