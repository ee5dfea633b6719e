"""Real photos, alone and in crowds. Drawn scenes leave a detector silent and a classifier unsure.

They ship with scikit-image, and are CC0 or in the public domain, so a release may hold them.
"""

from __future__ import annotations

import functools
import importlib.util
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
    """Return a photo with up to 40 faces, people and things on it that overlap, so that a detector has to suppress."""
    image, count = photo(random, height, width), int(random.choice([4, 6, 10, 20, 40]))
    for number, side in enumerate(np.sort(random.uniform(0.6, 1.3, count))[::-1] / np.sqrt(count)):
        name, box = _SUBJECTS[random.integers(4)] if number < count // 2 else _FACE
        size = np.ceil(side * np.array([0.8 * width, height])).astype(int)
        left, top = (random.random(2) * ((width, height) - size)).astype(int).tolist()
        image.paste(_view(random, name, box, (int(size[0]), int(size[1]))), (left, top))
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
