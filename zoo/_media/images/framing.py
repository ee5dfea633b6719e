"""Bringing an image to a model's size, pixel for pixel as the libraries that trained it do."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, get_args

import numpy as np
from PIL import Image

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError, unknown
from zoo._core.records import Array, Interpolation, Preprocessing, ResizeRule, Shape

_FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}
_LEAST_CROP = 0.1
_MOST_CROPPED_AWAY = 16
_ROUNDING_SLACK = 1e-6
"""So that 224 / (224 / 232) is 232."""
STRIDE = 32
"""A network that cannot take every size mostly takes the multiples of this."""


class Region(NamedTuple):
    """The part of an image that a model saw, in pixels. A letterbox's reaches past the image."""

    left: float
    top: float
    width: float
    height: float


def parse_framing(resize: str | None, crop: float | None, interpolation: str | None) -> dict[str, Any]:
    """Return the fields of Preprocessing that these options set."""
    framing: dict[str, Any] = {}
    for field, kind, given, known in (
        ("rule", "resize rule", resize, get_args(ResizeRule)),
        ("resize", "interpolation", interpolation, get_args(Interpolation)),
    ):
        if given is not None:
            framing[field] = given.strip().lower()
            if framing[field] not in known:
                raise unknown(kind, given, known)
    if crop is not None:
        if not _LEAST_CROP <= crop <= 1:
            raise ZooError(f"--crop is the share that is kept, from {_LEAST_CROP} to 1, such as 0.875; not {crop:g}.")
        framing["crop"] = crop
    return framing


def reframed(preprocessing: Preprocessing, framing: dict[str, Any]) -> Preprocessing:
    """A crop share belongs to its rule, so another rule starts without one. A share alone asks for a centre crop."""
    changes = dict(framing)
    if (
        "crop" in changes
        and "rule" not in changes
        and preprocessing.crop == 1
        and preprocessing.resize_rule == "stretch"
    ):
        changes["rule"] = "crop"
    elif changes.get("rule", preprocessing.resize_rule) != preprocessing.resize_rule:
        changes.setdefault("crop", 1.0)
    return preprocessing.model_copy(update=changes)


def at_own_size(preprocessing: Preprocessing, input_shape: Shape, height: int, width: int) -> Preprocessing:
    """For a model that `keeps_size`. A fixed side scales the free one with it, and a resize rule rounds that up."""
    fixed_height, fixed_width = sides = preprocessing.sides_of(input_shape)
    if fixed_height:
        height, width = fixed_height, max(round(width * fixed_height / height), 1)
    elif fixed_width:
        height, width = max(round(height * fixed_width / width), 1), fixed_width
    step = STRIDE if preprocessing.rule else 1
    size = tuple(fixed or ceil_div(side, step) * step for fixed, side in zip(sides, (height, width), strict=True))
    return preprocessing.model_copy(update={"size": size})


def resize_nearest(pixels: Array, height: int, width: int) -> Array:
    """As OpenCV's INTER_NEAREST, which samples each cell's corner. Pillow samples its centre."""
    for axis, target in enumerate((height, width)):
        size = pixels.shape[axis]
        pixels = pixels.take(np.minimum((np.arange(target) * (1 / (target / size))).astype(np.intp), size - 1), axis)
    return pixels


def fit(pixels: Array, preprocessing: Preprocessing) -> tuple[Array, Region]:
    """Crop, resize or pad RGB pixels to the model's size, with its number of channels."""
    if preprocessing.rule is None:
        region = _central_part(pixels.shape[:2], preprocessing)
        pixels = _resized(pixels, region, preprocessing.size, preprocessing.resize)
    else:
        pixels, region = _resized_and_centred(pixels, preprocessing)
    return (np.asarray(Image.fromarray(pixels).convert("L"))[..., None] if preprocessing.depth == 1 else pixels), region


def _central_part(shape: tuple[int, ...], preprocessing: Preprocessing) -> Region:
    (height, width), (full_height, full_width) = preprocessing.size, shape
    if preprocessing.crop >= 1:
        return Region(0, 0, full_width, full_height)
    scale = preprocessing.crop * min(full_height / height, full_width / width)
    return Region((full_width - scale * width) / 2, (full_height - scale * height) / 2, scale * width, scale * height)


def _resized_size(shape: tuple[int, ...], preprocessing: Preprocessing) -> tuple[int, int]:
    """Return the height and width of the whole image, before its centre is taken."""
    height, width = (math.floor(side / preprocessing.crop + _ROUNDING_SLACK) for side in preprocessing.size)
    if preprocessing.rule == "stretch":
        return height, width
    if preprocessing.rule == "letterbox":
        scale = min(height / shape[0], width / shape[1])
        return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)
    if height * shape[1] >= width * shape[0]:
        return height, height * shape[1] // shape[0]
    return width * shape[0] // shape[1], width


def _offset(resized: int, wanted: int, preprocessing: Preprocessing) -> int:
    """Return where the input starts in the resized image. It is negative where that is padded."""
    if resized < wanted:
        return -((wanted - resized) // 2)
    return (resized - wanted) // 2 if preprocessing.centring == "down" else round((resized - wanted) / 2)


def _resized_and_centred(pixels: Array, preprocessing: Preprocessing) -> tuple[Array, Region]:
    resized = _resized_size(pixels.shape[:2], preprocessing)
    top, left = (_offset(side, wanted, preprocessing) for side, wanted in zip(resized, preprocessing.size, strict=True))
    height, width = map(min, resized, preprocessing.size)
    down, across = pixels.shape[0] / resized[0], pixels.shape[1] / resized[1]
    if math.prod(resized) <= _MOST_CROPPED_AWAY * height * width:
        whole = _resized(pixels, Region(0, 0, *pixels.shape[1::-1]), resized, preprocessing.resize)
        pixels = whole[max(top, 0) :, max(left, 0) :][:height, :width]
    else:  # A long strip. Resizing only the part that is kept differs by a level or two, and costs far less.
        kept = Region(max(left, 0) * across, max(top, 0) * down, width * across, height * down)
        pixels = _resized(pixels, kept, (height, width), preprocessing.resize)
    if (height, width) != preprocessing.size:
        padded = np.full((*preprocessing.size, 3), preprocessing.padding, np.uint8)
        padded[max(-top, 0) :, max(-left, 0) :][:height, :width] = pixels
        pixels = padded
    return pixels, Region(left * across, top * down, preprocessing.size[1] * across, preprocessing.size[0] * down)


def _resized(pixels: Array, part: Region, size: tuple[int, int], interpolation: Interpolation) -> Array:
    right, bottom = min(part.left + part.width, pixels.shape[1]), min(part.top + part.height, pixels.shape[0])
    box = (part.left, part.top, right, bottom)
    if interpolation == "nearest":
        left, top, right, bottom = map(round, box)
        return resize_nearest(pixels[top : max(bottom, top + 1), left : max(right, left + 1)], *size)
    image = Image.fromarray(pixels)
    if interpolation == "opencv":  # INTER_LINEAR reads four pixels however far it shrinks, and so does a transform.
        return np.asarray(image.transform(size[::-1], Image.Transform.EXTENT, box, Image.Resampling.BILINEAR))
    return np.asarray(image.resize(size[::-1], _FILTERS[interpolation], box))
