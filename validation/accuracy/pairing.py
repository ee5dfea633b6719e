"""Which of a model's parts and animals stands for which of the labels'."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from zoo._core.errors import ZooError, abridge
from zoo._core.records import Array
from zoo.validation.accuracy.labelled.poses import spelling_key
from zoo.validation.accuracy.pixel_error import distances

_FAR = 1e6  # Stands for a missed animal when poses are paired, so that a pose that is there is preferred.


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
    apart = distances(predicted[:, None], labelled[:, :, None])
    shared = np.isfinite(apart)
    means = np.where(shared, apart, 0).sum(axis=3) / np.maximum(shared.sum(axis=3), 1)
    return np.where(shared.any(axis=3), means, np.where(np.isnan(apart).all(axis=3), np.inf, _FAR))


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
    """Pair poses that have no names with the labelled animals that they are nearest to, in one frame or in each."""
    if labelled.ndim == 3:
        return np.asarray(by_nearness(predicted[None], labelled[None])[0])
    padded = np.concatenate([predicted, np.full((len(labelled), 1, *labelled.shape[2:]), np.nan)], axis=1)
    return np.asarray(padded[np.arange(len(labelled))[:, None], _nearest_first(_costs(predicted, labelled))])


def clear_partners(predicted: Array, labelled: Array) -> Array:
    """[frames, labelled]: the pose that is twice as near to each animal as any rival. -1 where none is."""
    costs = _costs(predicted, labelled)
    nearest, least = costs.argmin(axis=2), costs.min(axis=2)
    is_rival = costs < 2 * least[..., None]
    is_disputed = np.take_along_axis(costs, np.repeat(nearest[:, None], costs.shape[1], 1), 2) < 2 * least[:, None]
    extent = np.hypot(*(np.fmax.reduce(labelled, axis=2) - np.fmin.reduce(labelled, axis=2)).transpose(2, 0, 1))
    # Where the other animal has no label, the nearest pose may be that one's. One point has no extent to tell by.
    has_all = np.isfinite(extent).all(axis=1, keepdims=True)
    is_on_it = least < np.where((extent > 0) & ~has_all, extent / 3, _FAR)
    return np.where(is_on_it & (is_rival.sum(axis=2) <= 1) & (is_disputed.sum(axis=1) <= 1), nearest, -1)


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
