"""A hub's model: first its files, and then, loaded, its module with what its configuration says."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from zoo._core.records import Preprocessing
from zoo._media.images.framing import fit

Size = tuple[int, int]
_TRIAL_SIZES = ((333, 502), (431, 300))
_ALIKE_LEVELS = 1.0
"""On average. Two libraries' bicubic filters differ by a fraction of a level, and a shift of one pixel by tens."""


@dataclass(frozen=True)
class Loaded:
    module: Any
    preprocessing: Preprocessing | None
    task: str | None
    labels: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    """The keys to keep of its output. By default, all."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class HubModel:
    name: str
    """For the build's files."""
    origin: str
    """HUB:NAME, or the path of a folder."""
    files: Sequence[Path]
    licence: str | None
    load: Callable[[Size | None], Loaded]
    """For images of this height and width, or of the model's own."""


def in_levels(fractions: float | Sequence[float]) -> tuple[float, ...]:
    """Return a mean or a deviation for pixels of 0 to 255."""
    return tuple(round(255 * float(value), 6) for value in np.atleast_1d(fractions))


def notes_on_preprocessing(
    preprocessing: Preprocessing, theirs: Callable[[Image.Image], Any], library: str
) -> list[str]:
    """A configuration can ask for more than a card holds, so the library's own steps are run beside ours."""
    random = np.random.default_rng(0)
    for height, width in _TRIAL_SIZES:
        noise = Image.fromarray(random.integers(256, size=(height // 4, width // 4, 3), dtype=np.uint8))
        image = noise.resize((width, height), Image.Resampling.BILINEAR)
        expected = np.asarray(theirs(image.convert("L") if preprocessing.depth == 1 else image))
        ours = preprocessing.apply(fit(np.asarray(image), preprocessing)[0][None])[0]
        if expected.shape != ours.shape:
            return [
                f"{library} gives each image a size of its own. "
                f"This model has one, {preprocessing.size[0]}x{preprocessing.size[1]}, so "
                "its predictions differ somewhat. --inputs NAME:Nx3xHEIGHTxWIDTH and --resize choose otherwise."
            ]
        levels = np.abs(preprocessing.undo(ours[None]) - preprocessing.undo(expected[None])).mean()
        if levels > _ALIKE_LEVELS:
            return [
                f"{library} prepares an image in a way that zoo cannot repeat: the two differ by {levels:.0f} levels "
                "of 255 on average. Check --mean, --std, --resize, --crop and --interpolation."
            ]
    return []
