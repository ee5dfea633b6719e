"""Drawn images. Plain noise averages out, and hides faults in pooling and padding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from zoo._core.records import Array

_MOST_SHAPES = 1500


def texture(random: np.random.Generator, shape: Sequence[int]) -> Array:
    """Return values in (-1, 1) with structure at every scale along every long axis."""
    total = np.zeros(shape, np.float32)
    roughness = random.uniform(0.5, 1.0)
    for octave, cells in enumerate((2, 5, 13, 37, max(shape, default=1))):
        counts = [size if size <= 4 else min(size, cells) for size in shape]
        layer = random.standard_normal(counts, np.float32)
        for axis, (size, count) in enumerate(zip(shape, counts, strict=True)):
            layer = layer.take(np.arange(size) * count // size, axis)
        total += layer * np.float32(roughness**octave)
    return np.asarray(np.tanh(0.5 * total))


def scene(random: np.random.Generator, height: int, width: int) -> Array:
    """Return [H, W, 3] in -1 to 1: shapes of all sizes that cover one another, as things do in a photo.

    A trained network has channels for edges, stripes, blobs and plain areas, and a fault shows only in those that fire.
    So scenes vary from empty to crowded, from grey to vivid and from sharp to blurred.
    """
    count = round(4 * (min(_MOST_SHAPES, height * width / 8) / 4) ** random.random()) + 1
    saturation = random.choice([0, 0.15, 0.4, 1.5])
    shades = random.uniform(-0.1, 1.1, (count, 1)) + saturation * random.normal(0, 0.5, (count, 3))
    background, *colours = map(tuple, np.rint(255 * shades.clip(0, 1)).astype(int).tolist())
    # The later a shape, the smaller, so that each size covers about the same area.
    radii = (
        1 + max(height, width) * random.uniform(0.1, 0.6, (count, 1, 1)) / np.sqrt(np.arange(count) + 1)[:, None, None]
    )
    corners = random.random((count, 1, 2)) * (width, height) + radii * random.normal(0, 1, (count, 3, 2))
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)]).tolist()
    image = Image.new("RGB", (width, height), background)
    pen = ImageDraw.Draw(image)
    for colour, kind, box, points in zip(colours, random.random(count), boxes, corners, strict=False):
        if kind < 0.45:
            pen.ellipse(box, colour)
        elif kind < 0.6:
            pen.rectangle(box, colour)
        elif kind < 0.85:
            pen.polygon(points.ravel().tolist(), colour)
        else:
            along, gap = points[1] - points[0], int(random.integers(2, 10))
            across = gap * along[::-1] * (1, -1) / np.linalg.norm(along)
            for stripe in points[:2] + np.arange(random.integers(1, 12))[:, None, None] * across:
                pen.line(stripe.ravel().tolist(), colour, gap // 2)
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(float(random.choice([0, 0.5, 1, 3])))), np.float32)
    # Never quite even: in equal values, runtimes may break ties as they like.
    grain = random.choice([0.03, 0.1, 0.4]) * texture(random, (height, width, 1))
    return np.asarray((blurred / 127.5 - 1 + grain).clip(-1, 1), np.float32)
