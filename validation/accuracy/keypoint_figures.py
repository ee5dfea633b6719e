"""The figures of keypoints with their intervals, for labelled images and for tracked frames."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from zoo._core.records import Array
from zoo.validation.accuracy.intervals import Resampled, Share, resample
from zoo.validation.accuracy.pixel_error import PixelError
from zoo.validation.accuracy.scoring import WORST_IMAGES

_MEDIAN_STEPS = 512
_MOST_SAMPLED = 2**16


def keypoint_figures(apart: Iterable[Array], error: PixelError, count: int) -> dict[str, Share | Resampled]:
    """`apart` has blocks of [frames, animals, parts]. The frames are drawn in `count` stretches of equal length."""
    # A draw's median is found among quantiles of the distances, so its cost does not grow with their number.
    stride = 1 + (error.points - error.missed) // _MOST_SAMPLED
    sample = np.concatenate([block[np.isfinite(block)][::stride].copy() for block in apart])
    steps = np.quantile(sample, np.linspace(0, 1, _MEDIAN_STEPS), method="nearest") if sample.size else np.zeros(1)
    labelled, near, sums = np.zeros((3, count))
    histograms = np.zeros((count, len(steps)))
    frames = sum(map(len, apart))
    for first, block in _numbered(apart):
        group = np.broadcast_to((np.arange(first, first + len(block)) * count // frames)[:, None, None], block.shape)
        is_found = np.isfinite(block)
        found, found_in = block[is_found], group[is_found]
        labelled += np.bincount(group[~np.isnan(block)], None, count)
        near += np.bincount(group[block <= error.within], None, count)
        sums += np.bincount(found_in, found, count)
        np.add.at(histograms, (found_in, np.searchsorted(steps, found).clip(max=len(steps) - 1)), 1)
    sizes = histograms.sum(axis=1)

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


def _numbered(blocks: Iterable[Array]) -> Iterator[tuple[int, Array]]:
    """Yield each block with the number of its first frame."""
    first = 0
    for block in blocks:
        yield first, block
        first += len(block)


def worst_frames(apart: Iterable[Array], parts: Sequence[str]) -> list[tuple[int, str]]:
    """Those with the most missed points, then those with the largest mean error, each with a description."""
    candidates = (each for first, block in _numbered(apart) for each in _worst_of(first, block, parts))
    return [(frame, description) for _, _, frame, description in heapq.nsmallest(WORST_IMAGES, candidates)]


def _worst_of(first: int, apart: Array, parts: Sequence[str]) -> Iterator[tuple[int, float, int, str]]:
    is_found = np.isfinite(apart)
    found, missed = np.where(is_found, apart, 0), np.isinf(apart).sum(axis=(1, 2))
    means = found.sum(axis=(1, 2)) / np.maximum(is_found.sum(axis=(1, 2)), 1)
    for frame in np.lexsort((-means, -missed))[:WORST_IMAGES]:
        words = [f"{missed[frame]} points missed"] if missed[frame] else []
        if means[frame]:
            farthest = parts[found[frame].max(axis=0).argmax()]
            words.append(f"mean {means[frame]:.1f} px, {farthest} {found[frame].max():.1f} px")
        if words:
            yield -missed[frame], -means[frame], first + int(frame), "; ".join(words)


def note_on_missed(error: PixelError) -> list[str]:
    if not error.missed:
        return []
    return [
        f"It gives no position for {error.missed} of {error.points} points. "
        "They are in neither the mean nor the median, and count as not within the distance."
    ]


def note_on_corrections(apart: Iterable[Array], by_people: Array) -> list[str]:
    """A few corrections would be lost among the predictions of a proofread file. `by_people` is [frames, animals]."""
    own = [block[by_people[first : first + len(block)]] for first, block in _numbered(apart)]
    is_mixed = sum(int((~np.isnan(x)).sum()) for x in own) < sum(int((~np.isnan(x)).sum()) for x in apart)
    if not is_mixed or not (found := np.concatenate([x[np.isfinite(x)] for x in own])).size:
        return []
    return [f"On the {found.size} points that people placed, its mean error is {found.mean():.2f} pixels."]
