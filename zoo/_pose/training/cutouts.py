"""An animal cut from its frame, by the lines between its parts and by how its coat differs from the floor."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from zoo._core.records import Array

_BODY_MARGIN, _LIMB_MARGIN = 0.6, 0.15
"""Of the body's radius, around the lines between parts."""
_LEAST_CONTRAST = 20


class Cutout(NamedTuple):
    image: Image.Image
    """With transparency."""
    box: Array
    """Its corners, in the frame's pixels."""


def cut_out(source: Image.Image, box: Array, pose: Array, is_body: Array, radius: float) -> Cutout:
    """`source` shows the part `box` of the frame. The pose and the radius are in the frame's pixels."""
    scale, is_labelled = source.size / (box[2:] - box[:2]), ~np.isnan(pose[:, 0])
    points, is_body, radius = (pose[is_labelled] - box[:2]) * scale, is_body[is_labelled], radius * float(scale.mean())
    low = np.floor(points.min(axis=0) - radius).clip(0, np.subtract(source.size, 1))
    high = np.ceil(points.max(axis=0) + radius).clip(low + 1, source.size)
    is_body = is_body if is_body.any() else ~is_body
    image, points = source.crop((*low.tolist(), *high.tolist())), points - low
    outline = _outline(image.size, points, is_body, radius)
    pixels = np.atleast_3d(np.asarray(image, np.float32))
    opacity = np.asarray(outline.filter(ImageFilter.GaussianBlur(radius / 15)), np.float32)
    core = np.asarray(
        _outline(image.size, (points[is_body] + points[is_body].mean(axis=0)) / 2, is_body[is_body], radius / 6)
    )
    inside, outside = pixels[core > 0], pixels[np.asarray(outline) == 0]
    if len(inside) and len(outside):
        floor = np.median(outside, axis=0)
        coat = np.median(inside, axis=0) - floor
        if (contrast := float(np.linalg.norm(coat))) > _LEAST_CONTRAST:
            opacity = np.maximum(opacity * ((pixels - floor) @ coat / contrast**2 * 3 - 0.9).clip(0, 1), core)
    image.putalpha(Image.fromarray(opacity.astype(np.uint8)))
    return Cutout(image, np.concatenate([low, high]) / np.tile(scale, 2) + np.tile(box[:2], 2))


def _outline(size: tuple[int, int], points: Array, is_body: Array, radius: float) -> Image.Image:
    """Thick lines join all parts of the body, and thin ones each other part to its two nearest."""
    pen = ImageDraw.Draw(outline := Image.new("L", size))
    for point, of_body in zip(points, is_body, strict=True):
        margin = radius * (_BODY_MARGIN if of_body else _LIMB_MARGIN)
        pen.circle(tuple(point), margin, 255)
        for other in points[is_body] if of_body else points[np.hypot(*(points - point).T).argsort()[1:3]]:
            pen.line([*point, *other], 255, max(round(2 * margin), 1))
    return outline
