"""The numbers that tools write in place of a point that is missing."""

from __future__ import annotations

import numpy as np

from zoo._core.records import Array


def without_placeholders(points: Array, scores: Array | None = None) -> Array:
    """Return [..., (x, y)] with NaN for each missing point. A score is a likelihood or a visibility, or NaN for none.

    DeepLabCut 3 pads an absent animal with -1, which stays in the likelihood when a crop's offset moves x and y.
    DeepLabCut 2 and MARS's labels leave zeros in what they do not fill. A point at (0, 0) that has a score is a point.
    """
    scores = np.full(points.shape[:-1], np.nan) if scores is None else scores
    is_missing = ~np.isfinite(points).all(axis=-1) | (points == -1).all(axis=-1) | (scores == -1)
    is_missing |= (points == 0).all(axis=-1) & ~(scores > 0)
    return np.where(is_missing[..., None], np.nan, points)
