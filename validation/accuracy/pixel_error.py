"""The distance in pixels between predicted and labelled keypoints."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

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


def pixel_error(apart: Iterable[Array], parts: Sequence[str], within: float = WITHIN_PIXELS) -> PixelError:
    """Sum up `distances` that come in blocks of the shape [..., parts]. They are gone through several times."""
    by_part = {part: _summary(apart, index, within) for index, part in enumerate(parts)}
    return PixelError(**_summary(apart, slice(None), within).model_dump(), within=within, parts=by_part)


def _summary(apart: Iterable[Array], part: int | slice, within: float) -> PartError:
    points = count = near = 0
    total = 0.0
    for block in apart:
        values = block[..., part]
        points += int(np.sum(~np.isnan(values)))
        count += int(np.sum(np.isfinite(values)))
        near += int(np.sum(values <= within))
        total += float(values[np.isfinite(values)].sum())

    def found() -> Iterator[Array]:
        return (values[np.isfinite(values)] for values in (block[..., part] for block in apart))

    middle = [_ranked(found, rank) for rank in {(count - 1) // 2, count // 2} if count]
    return PartError(
        points=points,
        missed=points - count,
        mean=total / count if count else None,
        median=sum(middle) / len(middle) if count else None,
        share_within=near / points if points else None,
    )


def _ranked(blocks: Callable[[], Iterator[Array]], rank: int) -> float:
    """Return the value of this rank, from 0, without holding all values: a radix selection.

    Floats that are not negative sort as their bits do, and each pass settles 16 of those.
    """
    leading = 0
    for shift in (48, 32, 16, 0):
        counts = np.zeros(2**16, np.int64)
        for values in blocks():
            bits = values.astype(np.float64).view(np.int64) >> shift
            np.add.at(counts, bits[bits >> 16 == leading] & 0xFFFF, 1)
        digit = int(np.searchsorted(counts.cumsum(), rank, side="right"))
        leading, rank = leading << 16 | digit, rank - int(counts[:digit].sum())
    return float(np.int64(leading).view(np.float64))
