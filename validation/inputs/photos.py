"""Real photos, alone and in crowds. Drawn scenes leave a detector silent and a classifier unsure.

They ship with scikit-image, and are CC0 or in the public domain, so a release may hold them.
"""

from __future__ import annotations

import functools
import importlib.util
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from zoo._core.installed import not_installed

_FACE = ("astronaut.png", (0.29, 0.02, 0.6, 0.42))
# Each file with the left, top, right and bottom of what it shows, as shares of its size.
_SUBJECTS = (
    ("chelsea.png", (0, 0, 1, 1)),
    ("coffee.png", (0.1, 0, 0.85, 1)),
    ("astronaut.png", (0, 0, 0.75, 1)),
    ("camera.png", (0, 0.08, 0.8, 1)),
    _FACE,
    ("coffee.png", (0.25, 0, 0.72, 0.75)),
    ("coins.png", (0, 0, 1, 1)),
    ("chelsea.png", (0.1, 0, 0.85, 1)),
    ("rocket.jpg", (0.2, 0.1, 0.8, 1)),
    ("ihc.png", (0, 0, 1, 1)),
    ("astronaut.png", (0.39, 0.14, 0.66, 0.45)),  # A face that the edge cuts.
)
_LETTERS = list("0123456789ABCDEFGHKMRSTWabcdeghkmnrstuy")


@functools.cache
def _photo(name: str, halvings: int = 0) -> Image.Image:
    if halvings:
        return _photo(name, halvings - 1).reduce(2)
    package = importlib.util.find_spec("skimage")  # Only its files are needed, and importing it is slow.
    if package is None or package.origin is None:
        raise not_installed("skimage")
    with Image.open(Path(package.origin).with_name("data") / name) as image:
        return image.convert("RGB")


def _view(random: np.random.Generator, name: str, box: tuple[float, ...], size: tuple[int, int]) -> Image.Image:
    """Return most of the box, perhaps mirrored. No two views are alike, so that no two scores tie."""
    excess = min(np.subtract(box[2:], box[:2]) * _photo(name).size / size)
    photo = _photo(name, int(np.log2(excess).clip(0, 4)))  # Shrinking the whole photo each time is slow.
    corners = np.multiply(box, photo.size * 2)
    margins = random.uniform(0, 0.12, 4) * np.tile(corners[2:] - corners[:2], 2) * (1, 1, -1, -1)
    left, top, right, bottom = (corners + margins).tolist()
    view = photo.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom))
    return view.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else view


def photo(random: np.random.Generator, height: int, width: int) -> Image.Image:
    name, box = _SUBJECTS[random.integers(len(_SUBJECTS))]
    return _view(random, name, box, (width, height))


def crowd(random: np.random.Generator, height: int, width: int) -> Image.Image:
    """Return a photo with faces, people and things on it that overlap and cross its edge, or with rows of faces."""
    image, count = photo(random, height, width), int(random.choice([4, 6, 10, 20, 25, 49]))
    in_a_row = int(np.sqrt(count)) if count > 20 else 0
    for number, side in enumerate(np.sort(random.uniform(0.4, 1.4, count))[::-1] / np.sqrt(count)):
        name, box = _SUBJECTS[random.integers(4)] if number < count // 2 and not in_a_row else _FACE
        size, centre = side * np.array([0.8 * width, height]), random.uniform(0.03, 0.97, 2)
        if in_a_row:
            size = random.uniform(0.9, 1.1) * np.array([0.9 * width, height]) / in_a_row
            centre = (np.array(divmod(number, in_a_row)) + 0.5) / in_a_row
        left, top = (centre * (width, height) - size / 2).astype(int).tolist()
        image.paste(_view(random, name, box, (math.ceil(size[0]), math.ceil(size[1]))), (left, top))
    return image


def text(random: np.random.Generator, height: int, width: int) -> Image.Image:
    """Return lines of letters, dark on light or light on dark. A small image holds one line."""
    paper, ink = random.permutation([0, 255]).tolist()
    image, lines = Image.new("L", (width, height), paper), 1 + height // 72
    font = ImageFont.load_default(max(0.8 * height / lines, 1))
    for line in range(lines):
        letters = "".join(random.choice(_LETTERS, max(width * lines * 3 // (2 * height), 1)))
        ImageDraw.Draw(image).text((width / 2, (line + 0.5) * height / lines), letters, ink, font, "mm")
    return image.convert("RGB")
