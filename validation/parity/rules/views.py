"""Ways to look at an output, so that nothing hides behind its largest value."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.records import Array
from zoo._inference.postprocessing.findings import is_distribution

_SMALLEST_PROBABILITY = 1e-30
# Runtimes approximate a sigmoid. A smaller difference is theirs, not the model's.
SIGMOID_ACCURACY = 5e-7
_VANISHING = 1e-2
_TINY, _ZEROS_PER_TINY = 1e-4, 20
_SCALE_STEP = 30
_MOST_SLICES = 4096


class View(NamedTuple):
    part: str | None
    apply: Callable[[Array], Array]
    slack: float = 0.0
    """Differences below this do not count."""
    along: tuple[int, list[int]] | None = None
    """For some slices: their axis and their indices."""


WHOLE = View(None, lambda x: x)


def _softmax_axis(values: Sequence[Array]) -> int | None:
    first = values[0]
    axes = [axis for axis in (first.ndim - 1, 1) if 0 <= axis < first.ndim and first.shape[axis] > 1]
    return next((axis for axis in axes if all(is_distribution(x, axis, 1e-4) for x in values)), None)


def _in_unit_range(values: Sequence[Array]) -> bool:
    return all(x.min(initial=0) >= 0 and x.max(initial=0) <= 1 for x in values)


def _is_rectified(values: Sequence[Array]) -> bool:
    """A sigmoid comes to zero through ever smaller values. A ReLU stops there, and its small values have no logits."""
    zeros, tiny = (sum(np.count_nonzero(x <= bound) for x in values) for bound in (0, _TINY))
    return bool(zeros > _ZEROS_PER_TINY * (tiny - zeros))


def _logit(x: Array) -> Array:
    x = x.astype(np.float64).clip(SIGMOID_ACCURACY, 1 - SIGMOID_ACCURACY)
    return np.asarray(np.log(x / (1 - x)))


def _has_parts(values: Sequence[Array]) -> bool:
    return values[0].dtype.kind == "f" and all(x.size and np.isfinite(x).all() for x in values)


def views_of(values: Sequence[Array]) -> Iterator[View]:
    """`values` holds the reference's output in each run."""
    yield WHOLE
    if not _has_parts(values) or values[0].dtype == np.float16:
        return
    if _softmax_axis(values) is not None:
        yield View("logits", lambda x: np.log(x.astype(np.float64).clip(_SMALLEST_PROBABILITY)))
    elif _in_unit_range(values) and not _is_rectified(values):
        yield View("logits", _logit, SIGMOID_ACCURACY)
        yield from (view._replace(slack=SIGMOID_ACCURACY) for view in _parts(values))
    else:
        yield from _parts(values)


def coarse_views_of(values: Sequence[Array]) -> Iterator[View]:
    """For fp16 and int8, which cannot hold tiny probabilities, but must not lose scores that lie beside coordinates."""
    yield WHOLE
    if _has_parts(values) and not _in_unit_range(values):
        yield from _parts(values, most_levels=1)


def _parts(values: Sequence[Array], most_levels: int | None = None) -> Iterator[View]:
    """Group the slices along each axis by their scale, such as a detector's scores beside its pixel coordinates."""
    rank = values[0].ndim
    for axis in sorted({1, rank - 1} & set(range(rank))):
        if len({x.shape[axis] for x in values}) > 1 or not 1 < values[0].shape[axis] <= _MOST_SLICES:
            continue
        slices = [np.abs(np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)) for x in values]
        # The run with the widest range would otherwise set every scale.
        scales = np.max([x.max(axis=1) / (x.max() or 1) for x in slices], axis=0).astype(np.float64)
        # A channel that a ReLU has all but closed is small by cancellation, and its error is that of the whole.
        is_open = np.concatenate([x > 0 for x in slices], axis=1).mean(axis=1) > 0.5
        levels = np.where(is_open, np.floor(-np.log(scales.clip(1e-30)) / np.log(_SCALE_STEP)), 0).clip(0, most_levels)
        for level in np.unique(levels[levels > 0]):
            chosen = np.flatnonzero(levels == level)
            take = functools.partial(np.take, indices=chosen, axis=axis)
            yield View(f"axis {axis}, {_ranges(chosen)}", take, along=(axis, chosen.tolist()))


def _ranges(indices: Array) -> str:
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    shown = " ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:4])
    return f"{shown} ..." if len(runs) > 4 else shown


def is_saturated(values: Sequence[Array]) -> bool:
    """Whether in every run the output is pressed against the ends of its range, where most faults change nothing."""
    if values[0].dtype.kind != "f" or not all(x.size for x in values):
        return False
    if _softmax_axis(values) is not None:
        return all(((x <= _SMALLEST_PROBABILITY) | (x > 1 - 1e-6)).all() for x in values)
    low, high = min(x.min() for x in values), max(x.max() for x in values)
    ends = [end for end in (-1, 0, 1, 6) if min(abs(end - low), abs(end - high)) < 1e-6]
    if ends == [-1, 1]:  # Black times any gain is still zero.
        ends.append(0)
    margin = 1e-6 * min(max(abs(low), abs(high)), 1)  # An output that is small throughout is not saturated at zero.
    return bool(ends) and all(
        np.any([np.abs(x - end) <= margin for end in ends], axis=0).mean() > 0.999 for x in values
    )


def is_vanishing(values: Sequence[Array]) -> bool:
    """Whether it may be a sigmoid so close to zero that runtimes cannot agree on it."""
    return _in_unit_range(values) and max(x.max(initial=0) for x in values) < _VANISHING
