"""Keeping each animal's points off the others. A pose model that cannot see a tail tip takes the neighbour's.

An animal is a chain of points from its centre outwards, and a point is tied to it by the longest step on the best way
there. A point is in doubt if a neighbour has the same part on the same spot, or is tied to it much more closely. But
noses do touch, and one animal does sniff another's tail. So such a point moves only to a good peak elsewhere, or where
the neighbour's claim to that part is far better.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.records import Array
from zoo._pose.pipeline import centred_geometry
from zoo._pose.pipeline.kinds import Posed

_CLOSER = 1.5
_OWN_STEP = 1.5
"""In radii of the animal: a step that its own parts can be apart, as a fly's wing tip is from its thorax."""
_ONE_PEAK = 1.5
"""In cells: the same part of two animals this near is on one spot."""
_BETTER, _FAR_BETTER = 1.2, 1.8
"""Of a claim, which is a score over a tie."""
_SURE = 0.3
"""The score from which a point can be a link of the chain."""
_GOOD_PEAK = 0.5
"""Of the score of the point that it replaces."""


class _Chain:
    def __init__(self, animal: Posed, frame: Array) -> None:
        sighting = animal.sighting(frame)
        self.points, self.radius = animal.points @ (1, 1j), sighting.radius
        self._links = np.append(sighting.centre @ (1, 1j), self.points[animal.scores >= _SURE])
        apart = np.abs(self._links[:, None] - self._links)
        self._steps = apart[0]
        while ((shorter := np.maximum(self._steps[:, None], apart).min(axis=0)) < self._steps).any():
            self._steps = shorter
        self.claims = animal.scores / np.maximum(self.tie(self.points), 1)

    def tie(self, points: Array) -> Array:
        return np.asarray(np.maximum(np.abs(points[..., None] - self._links), self._steps).min(axis=-1))


class _Neighbourhood(NamedTuple):
    own: _Chain
    others: list[_Chain]

    def is_foreign(self, points: Array) -> Array:
        nearest = np.min([other.tie(points) for other in self.others], axis=0)
        return np.asarray(self.own.tie(points) > np.maximum(_CLOSER * nearest, _OWN_STEP * self.own.radius))


def kept_apart(animals: Sequence[Posed], frame: Array) -> list[Posed]:
    """`animals` are all that were found in the frame."""
    pairs = [
        (a, b)
        for (a, one), (b, other) in itertools.permutations(enumerate(animals), 2)
        if one.heatmaps is not None
        and (np.maximum(one.window, other.window)[:2] < np.minimum(one.window, other.window)[2:]).all()
    ]
    chains, kept = {a: _Chain(animals[a], frame) for a in {*itertools.chain(*pairs)}}, list(animals)
    for animal, own in itertools.groupby(pairs, lambda pair: pair[0]):
        around = _Neighbourhood(chains[animal], [chains[other] for _, other in own])
        kept[animal] = _mended(animals[animal], around, np.array(frame.shape[1::-1]))
    return kept


def _mended(animal: Posed, around: _Neighbourhood, frame_size: Array) -> Posed:
    assert animal.heatmaps is not None
    (low, high), (own, others) = animal.window.reshape(2, 2) * frame_size, around
    cell = (high - low) / animal.heatmaps.shape[:0:-1]
    spot = _ONE_PEAK * cell.max()
    rival_claims = np.max([other.claims * (np.abs(other.points - own.points) < spot) for other in others], axis=0)
    parts = np.flatnonzero(around.is_foreign(own.points) | (rival_claims > _BETTER * own.claims))
    if not parts.size:
        return animal
    maps, (rows, columns) = np.nan_to_num(animal.heatmaps[parts]), np.indices(animal.heatmaps.shape[1:]) + 0.5
    cells = low @ (1, 1j) + columns * cell[0] + 1j * rows * cell[1]
    is_free = centred_geometry.is_peak(maps) & ~around.is_foreign(cells)
    for chain in (own, *others):
        is_free &= np.abs(cells - chain.points[parts, None, None]) > spot
    shares, heights = centred_geometry.peaks(maps, is_free)
    moves = (heights > _GOOD_PEAK * animal.scores[parts]) | (rival_claims > _FAR_BETTER * own.claims)[parts]
    points, scores = animal.points.copy(), animal.scores.copy()
    points[parts[moves]] = (low + shares[moves] * (high - low) - centred_geometry.PIXEL_CENTRE).clip(0, frame_size - 1)
    scores[parts[moves]] = heights[moves]
    return animal._replace(points=points, scores=scores)
