"""The figures of keypoints with their intervals, for labelled pictures and for tracked frames."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array
from zoo.validation.accuracy.intervals import Resampled, Share, resample
from zoo.validation.accuracy.pixel_error import PixelError
from zoo.validation.accuracy.scoring import WORST_PICTURES

_MEDIAN_STEPS = 512


def keypoint_figures(apart: Array, error: PixelError, groups: Array) -> dict[str, Share | Resampled]:
    """`apart` is [frames, animals, parts]. `groups` numbers the frames that are drawn together, from 0."""
    count = int(groups.max()) + 1
    group = np.broadcast_to(groups[:, None, None], apart.shape)
    is_found = np.isfinite(apart)
    found, found_in = apart[is_found], group[is_found]
    labelled, near = (np.bincount(group[mask], None, count) for mask in (~np.isnan(apart), apart <= error.within))
    sizes, sums = np.bincount(found_in, None, count), np.bincount(found_in, found, count)
    # A draw's median is found among quantiles of all the distances, so its cost does not grow with their number.
    steps = np.quantile(found, np.linspace(0, 1, _MEDIAN_STEPS), method="nearest") if found.size else np.zeros(1)
    histograms = np.zeros((count, len(steps)))
    np.add.at(histograms, (found_in, np.searchsorted(steps, found)), 1)

    def statistics(weights: Array) -> Array:
        total, every = weights @ sizes, weights @ labelled
        below = (weights @ histograms).cumsum(axis=1)
        lower, upper = ((below < rank[:, None]).sum(axis=1) for rank in ((total + 1) // 2, (total + 2) // 2))
        median = np.where(total > 0, (steps.take(lower, mode="clip") + steps.take(upper, mode="clip")) / 2, np.nan)
        return np.stack([weights @ sums / total, median, weights @ near / every, 1 - total / every], axis=1)

    means, medians, within, missed = resample(statistics, count).T
    return {
        "mean_error": Resampled(error.mean, means, count),
        "median_error": Resampled(error.median, medians, count),
        "share_within": Resampled(error.share_within, within, count, most=1),
        "share_missed": Resampled(error.missed / error.points, missed, count, most=1),
    }


def worst_frames(apart: Array, parts: Sequence[str]) -> list[tuple[int, str]]:
    """Those with the most missed points, then those with the largest mean error, each with a description."""
    is_found = np.isfinite(apart)
    found, missed = np.where(is_found, apart, 0), np.isinf(apart).sum(axis=(1, 2))
    means = found.sum(axis=(1, 2)) / np.maximum(is_found.sum(axis=(1, 2)), 1)
    worst = []
    for frame in np.lexsort((-means, -missed))[:WORST_PICTURES]:
        words = [f"{missed[frame]} points missed"] if missed[frame] else []
        if means[frame]:
            farthest = parts[found[frame].max(axis=0).argmax()]
            words.append(f"mean {means[frame]:.1f} px, {farthest} {found[frame].max():.1f} px")
        if words:
            worst.append((int(frame), "; ".join(words)))
    return worst


def note_on_missed(error: PixelError) -> list[str]:
    if not error.missed:
        return []
    return [
        f"It gives no position for {error.missed} of {error.points} points. "
        "They are in neither the mean nor the median, and count as not within the distance."
    ]
