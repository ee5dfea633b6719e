"""Seeded images. Plain noise averages out, and hides faults in pooling and padding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from zoo._core.records import Array

_MOST_SHAPES = 1500
_SKIN, _SHADOW, _HAIR = (215, 170, 145), (170, 125, 105), (50, 35, 30)
# Ellipses, each with its mirror image: the centre, the two radii and the colour. The face's half height is 1.
_FACE = (
    (0, 1.9, 1.4, 0.7, (60, 70, 100)),  # Shoulders
    (0, 1.0, 0.4, 0.45, _SHADOW),  # Neck
    (0, -0.3, 0.88, 0.95, _HAIR),
    (0, 0, 0.75, 1.0, _SKIN),
    (0.32, -0.18, 0.22, 0.14, _SHADOW),
    (0.33, -0.36, 0.19, 0.035, _HAIR),  # Brows
    (0.32, -0.16, 0.14, 0.055, (225, 220, 215)),  # Eyes
    (0.32, -0.16, 0.065, 0.065, _HAIR),
    (0, 0.24, 0.16, 0.07, _SHADOW),  # Nose
    (0.08, 0.26, 0.04, 0.025, _HAIR),
    (0, 0.54, 0.27, 0.08, (170, 90, 90)),  # Mouth
    (0, 0.54, 0.27, 0.015, _HAIR),
)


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


def portrait(random: np.random.Generator, height: int, width: int) -> Array:
    """Return a scene with a drawn face in it. A detector of faces finds nothing in other seeded images."""
    image = Image.fromarray(np.rint(127.5 + 60 * scene(random, height, width)).astype(np.uint8))
    pen, unit = ImageDraw.Draw(image), min(height, width) * random.uniform(0.2, 0.3)
    centre = random.uniform(0.42, 0.58, 2) * (width, height)
    for x, y, across, down, colour in _FACE:
        radii = unit * np.array([across, down])
        for middle in centre + unit * np.array([(x, y), (-x, y)]):
            pen.ellipse([*(middle - radii), *(middle + radii)], colour)
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(unit / 25)), np.float32)
    return np.asarray((blurred / 127.5 - 1 + 0.03 * texture(random, (height, width, 1))).clip(-1, 1), np.float32)
