"""Which of a model's parts and animals stands for which of the labels'."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zoo._core.errors import ZooError, abridge
from zoo._core.records import Array
from zoo.validation.accuracy.pixel_error import distances
from zoo.validation.labelled.poses import spelling_key

_FAR = 1e6  # Stands for a missed point when poses are paired, so that a pose that is there is preferred.


def part_order(
    model: str, names: Sequence[str], count: int | None, labelled: Sequence[str], wanted: Sequence[str], place: str
) -> tuple[list[int], list[str]]:
    """Return the model's number for each wanted part, with notes. `place` says where its parts get their names."""
    if not names:
        if count not in (None, len(labelled)):
            raise ZooError(
                f"{model} has {count} parts without names, and the labels have {len(labelled)}: "
                f"{abridge(labelled, 20)}. Name the model's parts, in its order, {place}."
            )
        note = f"Its parts have no names, so they are taken to be in the labels' order: {abridge(labelled, 20)}."
        return [labelled.index(part) for part in wanted], [note]
    keys = [spelling_key(name) for name in names]
    if lacking := [part for part in wanted if keys.count(spelling_key(part)) != 1]:
        shared = [part for part in wanted if part not in lacking]
        leave_out = f', or measure the others with --only "{",".join(shared)}"' if shared else ""
        raise ZooError(
            f"{model} has no single part named {abridge(lacking, 20)}. Its parts are {abridge(names, 30)}. "
            f"Give them the labels' names {place}{leave_out}."
        )
    return [keys.index(spelling_key(part)) for part in wanted], []


def _costs(predicted: Array, labelled: Array) -> Array:
    """The mean distance of each labelled animal to each predicted one. Infinite for an animal without labels."""
    apart = np.minimum(distances(predicted[None], labelled[:, None]), _FAR)
    counts = (~np.isnan(apart)).sum(axis=2)
    return np.where(counts > 0, np.nansum(apart, axis=2) / np.maximum(counts, 1), np.inf)


def _nearest_first(costs: Array) -> dict[int, int]:
    pairs: dict[int, int] = {}
    for flat in np.argsort(costs, axis=None, kind="stable"):
        row, column = divmod(int(flat), costs.shape[1])
        if np.isfinite(costs[row, column]) and row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs


def _arranged(predicted: Array, labelled: Array, pairs: dict[int, int]) -> Array:
    arranged = np.full(labelled.shape, np.nan)
    arranged[list(pairs)] = predicted[list(pairs.values())]
    return arranged


def by_nearness(predicted: Array, labelled: Array) -> Array:
    """Put one frame's poses in the places of the labelled animals that they are nearest to, each at most once."""
    return _arranged(predicted, labelled, _nearest_first(_costs(predicted, labelled)))


def by_identity(
    predicted: Array, labelled: Array, ours: Sequence[str], theirs: Sequence[str]
) -> tuple[Array, list[str]]:
    """Pair the animals once for all frames, so that a swap counts as an error. Both are [frames, animals, ...]."""
    keys, notes = [spelling_key(name) for name in ours], []
    pairs = {place: keys.index(spelling_key(name)) for place, name in enumerate(theirs) if spelling_key(name) in keys}
    if len(pairs) < min(len(ours), len(theirs)):
        in_one_row = (x.swapaxes(0, 1).reshape(x.shape[1], -1, 2) for x in (predicted, labelled))
        costs = _costs(*in_one_row)
        costs[list(pairs)] = costs[:, list(pairs.values())] = np.inf
        guessed = _nearest_first(costs)
        pairs |= guessed
        if max(len(ours), len(theirs)) > 1:
            named = ", ".join(f"{ours[column]} as {theirs[row]}" for row, column in sorted(guessed.items()))
            notes.append(f"Its animals have other names, and are paired by nearness over all frames: {named}.")
    swapped = 0
    if min(len(ours), len(theirs)) > 1:
        for poses, labels in zip(predicted, labelled, strict=True):
            costs = _costs(poses, labels)
            nearest = _nearest_first(costs).items()
            swapped += any(row in pairs and 2 * costs[row, column] < costs[row, pairs[row]] for row, column in nearest)
    if swapped:
        notes.append(f"In {swapped} of {len(labelled)} frames an animal is taken for another, which counts as error.")
    arranged = _arranged(predicted.swapaxes(0, 1), labelled.swapaxes(0, 1), pairs)
    return arranged.swapaxes(0, 1), notes
