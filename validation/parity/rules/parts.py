"""The parts of an output, each with its own scale, so that nothing hides behind the largest value."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from zoo._core.records import Array
from zoo._inference.postprocessing.findings import is_distribution
from zoo.validation.diagnosis.distance import relative_error

FP32_TOLERANCE = 1e-4
SIGMOID_ACCURACY = 5e-7
"""Runtimes approximate a sigmoid, a tanh and an erf. Among values of about 1, a smaller difference is theirs."""
_SMALLEST_PROBABILITY = 1e-30
_TINY, _ZEROS_PER_TINY = 1e-4, 20
_SCALE_STEP = 30
_MOST_SLICES = 4096


class Part(NamedTuple):
    name: str | None = None
    """None for the whole."""
    axis: int = 0
    slices: list[int] | None = None
    before: Literal["softmax", "sigmoid"] | None = None
    """For logits: the function that is undone."""
    slack: float = 0.0
    """Differences below this do not count."""

    def of(self, x: Array) -> Array:
        x = np.asarray(x if self.slices is None else x.take(self.slices, self.axis))
        if self.before == "sigmoid":
            x = x.astype(np.float64).clip(SIGMOID_ACCURACY, 1 - SIGMOID_ACCURACY)
            return np.asarray(np.log(x / (1 - x)))
        return np.log(x.astype(np.float64).clip(_SMALLEST_PROBABILITY)) if self.before else x

    def error(self, ours: Array, theirs: Array) -> float:
        """max|a - b| / max|b|. Near an even chance a logit is small and its error is not: its scale is at least 1."""
        if ours.shape != theirs.shape:
            return np.inf
        if self.slack:
            ours = np.where(np.abs(ours - theirs) < self.slack, theirs, ours)
        ours, theirs = self.of(ours), self.of(theirs)
        if self.before:
            return float(np.abs(ours - theirs).max(initial=0) / np.abs(theirs).max(initial=1))
        return relative_error(ours, theirs)

    def bound(self, theirs: Array, limit: float) -> Array:
        """Return how far each value may be off for `error` to stay within the limit."""
        values = np.nan_to_num(np.abs(self.of(theirs).astype(np.float64)), posinf=0)
        most = 0.98 * limit * values.max(initial=1 if self.before else 0)
        if self.before:  # A logit moves by the difference over the function's slope.
            slope = theirs * (1 - theirs) if self.before == "sigmoid" else theirs.clip(_SMALLEST_PROBABILITY)
            return np.asarray(np.maximum(slope * (1 - np.exp(-most)), 0.98 * self.slack))
        bound = np.full(theirs.shape, np.inf)
        chosen = bound if self.slices is None else bound.swapaxes(0, self.axis)
        chosen[self.slices or ...] = max(most, 0.98 * self.slack)
        return bound


def holds_integers(values: Sequence[Array]) -> bool:
    """Labels, counts and pixels often come as floats. From 2**23 on, every float is a whole number."""
    return all(x.dtype.kind != "f" or ((x == np.rint(x)) & (np.abs(x) < np.float32(2**23))).all() for x in values)


def softmax_axis(values: Sequence[Array]) -> int | None:
    first = values[0]
    axes = [axis for axis in (first.ndim - 1, 1) if 0 <= axis < first.ndim and first.shape[axis] > 1]
    return next((axis for axis in axes if all(is_distribution(x, axis, 1e-4) for x in values)), None)


def in_unit_range(values: Iterable[Array]) -> bool:
    return all(x.min(initial=0) >= 0 and x.max(initial=0) <= 1 for x in values)


def _is_rectified(values: Sequence[Array]) -> bool:
    """A sigmoid comes to zero through ever smaller values. A ReLU stops there, and its small values have no logits."""
    zeros, tiny = (sum(np.count_nonzero(x <= bound) for x in values) for bound in (0, _TINY))
    return bool(zeros > _ZEROS_PER_TINY * (tiny - zeros))


def parts_of(values: Sequence[Array]) -> Iterator[Part]:
    """Yield the whole first. `values` holds the source's output in each run."""
    values = [x for x in values if x.size]
    if not values or values[0].dtype.kind != "f":
        yield Part()
    elif softmax_axis(values) is not None:
        yield from (Part(), Part("logits", before="softmax"))
    else:
        for part in itertools.chain([Part()], slices_by_scale(values)):
            scale = 1 if in_unit_range(map(part.of, values)) else max(np.abs(x).max() for x in values[:4])
            yield part._replace(slack=SIGMOID_ACCURACY * min(float(scale), 1))
        if in_unit_range(values) and not _is_rectified(values):
            yield Part("logits", before="sigmoid", slack=SIGMOID_ACCURACY)


def slices_by_scale(values: Sequence[Array], most_levels: int | None = None) -> Iterator[Part]:
    """Group the slices that are much smaller than the rest, such as a detector's scores beside pixel coordinates."""
    values = [x for x in values if x.any()]
    for axis in sorted({1, values[0].ndim - 1} & set(range(values[0].ndim))) if values else ():
        if len({x.shape[axis] for x in values}) > 1 or not 1 < values[0].shape[axis] <= _MOST_SLICES:
            continue
        others = tuple(other for other in range(values[0].ndim) if other != axis)
        peaks = (np.nan_to_num(np.abs(x).max(others), posinf=0) for x in values)
        # The run with the widest range would otherwise set every scale.
        scales = np.max([x / (x.max() or 1) for x in peaks], axis=0).astype(np.float64)
        if scales.min() * _SCALE_STEP > 1:
            continue
        # A channel that a ReLU has all but closed is small by cancellation, and its error is that of the whole.
        # Rows of padding are zero in every slice, and do not count.
        is_open = sum(np.count_nonzero(x, others) - np.count_nonzero(x.any(axis)) / 2 for x in values) > 0
        levels = np.where(is_open, np.floor(-np.log(scales.clip(1e-30)) / np.log(_SCALE_STEP)), 0).clip(0, most_levels)
        for level in np.unique(levels[levels > 0]):
            yield part_along(axis, np.flatnonzero(levels == level))


def part_along(axis: int, indices: Array) -> Part:
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    shown = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:4]] + ["..."] * (len(runs) > 4)
    return Part(f"axis {axis}, {' '.join(shown)}", axis, indices.tolist())


def is_saturated(values: Sequence[Array]) -> bool:
    """Whether in every run the output is pressed against the ends of its range, where most faults change nothing."""
    if values[0].dtype.kind != "f" or not all(x.size for x in values):
        return False
    if softmax_axis(values) is not None:
        return all(((x <= _SMALLEST_PROBABILITY) | (x > 1 - 1e-6)).all() for x in values)
    low, high = min(x.min() for x in values), max(x.max() for x in values)
    ends = [end for end in (-1, 0, 1, 6) if low - 1e-6 < end < high + 1e-6]
    margin = 1e-6 * min(max(abs(low), abs(high)), 1)  # An output that is small throughout is not saturated at zero.
    is_at_an_end = (np.any([np.abs(x - end) <= margin for end in ends], axis=0) for x in values)
    is_mask = low == 0 and holds_integers(values)
    return bool(ends) and not is_mask and all(places.mean() > 0.999 for places in is_at_an_end)
