"""Which of a model's parts and animals stands for which of the labels'."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from zoo._core.errors import ZooError, abridge
from zoo._core.records import Array
from zoo.validation.accuracy.labelled.poses import spelling_key
from zoo.validation.accuracy.pixel_error import distances

_FAR = 1e6  # Stands for a missed point when poses are paired, so that a pose that is there is preferred.


def part_order(
    model: str, names: Sequence[str], count: int | None, labelled: Sequence[str], wanted: Sequence[str], place: str
) -> list[int]:
    """Return the model's number for each wanted part. `place` says where its parts get their names."""
    if not names:
        if count in (None, 1) and len(labelled) == 1:
            return [0]
        raise ZooError(
            f"{model} does not name its parts, so zoo cannot tell which are {abridge(labelled, 20)}. "
            f"Name them, in its order, {place}."
        )
    keys = [spelling_key(name) for name in names]
    if lacking := [part for part in wanted if keys.count(spelling_key(part)) != 1]:
        shared = [part for part in wanted if part not in lacking]
        leave_out = f', or measure the others with --only "{",".join(shared)}"' if shared else ""
        raise ZooError(
            f"{model} has no single part named {abridge(lacking, 20)}. Its parts are {abridge(names, 30)}. "
            f"Give them the labels' names {place}{leave_out}."
        )
    return [keys.index(spelling_key(part)) for part in wanted]


def animal_pairs(model: str, ours: Sequence[str], theirs: Sequence[str]) -> dict[int, int]:
    """Return our animal for each of theirs that has one. It holds for all frames, so a swap counts as an error."""
    if len(ours) == len(theirs) == 1:
        return {0: 0}
    keys = [spelling_key(name) for name in ours]
    pairs = {place: keys.index(spelling_key(name)) for place, name in enumerate(theirs) if spelling_key(name) in keys}
    if len(pairs) < min(len(ours), len(theirs)):
        example = ",".join(f"{name}=NAME" for name in ours)
        raise ZooError(
            f"{model} has the animals {abridge(ours, 20)}, and is compared with {abridge(theirs, 20)}. "
            f'Say which is which with --animals "{example}".'
        )
    return pairs


def arranged(predicted: Array, labelled: Array, pairs: Mapping[int, int]) -> Array:
    """Put poses [..., animals, parts, (x, y)] in the places of the labelled animals that they are paired with."""
    placed = np.full(labelled.shape, np.nan)
    placed[..., list(pairs), :, :] = predicted[..., list(pairs.values()), :, :]
    return placed


def _costs(predicted: Array, labelled: Array) -> Array:
    """[frames, labelled, predicted]: the mean distance of two animals. Infinite for one without labels."""
    apart = np.minimum(distances(predicted[:, None], labelled[:, :, None]), _FAR)
    counts = (~np.isnan(apart)).sum(axis=3)
    return np.where(counts > 0, np.nansum(apart, axis=3) / np.maximum(counts, 1), np.inf)


def _nearest_first(costs: Array) -> Array:
    """[frames, labelled]: the predicted animal of each, or -1."""
    costs, frames, nearest = costs.copy(), np.arange(len(costs)), np.full(costs.shape[:2], -1)
    for _ in range(min(costs.shape[1:])):
        rows, columns = np.divmod(costs.reshape(len(costs), -1).argmin(axis=1), costs.shape[2])
        is_paired = np.isfinite(costs[frames, rows, columns])
        nearest[frames[is_paired], rows[is_paired]] = columns[is_paired]
        costs[frames, rows] = costs[frames, :, columns] = np.inf
    return nearest


def by_nearness(predicted: Array, labelled: Array) -> Array:
    """Pair one frame's poses, which have no names, with the labelled animals that they are nearest to."""
    (nearest,) = _nearest_first(_costs(predicted[None], labelled[None])).tolist()
    return arranged(predicted, labelled, {row: column for row, column in enumerate(nearest) if column >= 0})


def swapped_frames(predicted: Array, labelled: Array, pairs: Mapping[int, int]) -> int:
    """Count the frames in which a labelled animal is much nearer to another pose than to its own."""
    if len(pairs) < 2:
        return 0
    costs, rows = _costs(predicted, labelled), list(pairs)
    nearest = _nearest_first(costs)
    least = np.where(nearest >= 0, np.take_along_axis(costs, nearest[..., None], axis=2)[..., 0], np.inf)
    return int((2 * least[:, rows] < costs[:, rows, list(pairs.values())]).any(axis=1).sum())


def note_on_swaps(swapped: int, frames: int) -> list[str]:
    note = f"In {swapped} of {frames} frames an animal is taken for another, which counts as error."
    return [note] if swapped else []
