"""The distance in pixels between predicted and labelled keypoints."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array, Record

WITHIN_PIXELS = 5.0


class PartError(Record):
    points: int
    """How many are labelled."""
    missed: int
    """How many of those have no prediction."""
    mean: float | None
    median: float | None
    share_within: float | None
    """A missed point is not within any distance. It is in neither the mean nor the median."""


class PixelError(PartError):
    within: float
    """The distance that `share_within` is about."""
    parts: dict[str, PartError]


def distances(predicted: Array, labelled: Array) -> Array:
    """From two arrays [..., (x, y)]: NaN where a point has no label, and infinity where it has no prediction."""
    apart = np.linalg.norm(np.asarray(predicted, float) - labelled, axis=-1)
    return np.where(np.isnan(labelled).any(axis=-1), np.nan, np.where(np.isfinite(apart), apart, np.inf))


def pixel_error(apart: Array, parts: Sequence[str], within: float = WITHIN_PIXELS) -> PixelError:
    """Sum up `distances` of the shape [..., parts]."""
    by_part = {part: _summary(apart[..., index], within) for index, part in enumerate(parts)}
    return PixelError(**_summary(apart, within).model_dump(), within=within, parts=by_part)


def _summary(apart: Array, within: float) -> PartError:
    labelled = apart[~np.isnan(apart)]
    found = labelled[np.isfinite(labelled)]
    return PartError(
        points=labelled.size,
        missed=labelled.size - found.size,
        mean=float(found.mean()) if found.size else None,
        median=float(np.median(found)) if found.size else None,
        share_within=float((labelled <= within).mean()) if labelled.size else None,
    )
