"""Keeping each animal's points off the others.

A pose model that cannot see a tail tip takes the neighbour's. An animal is a chain of points from its centre outwards,
so a point is tied to each animal by the longest step on the best way there. One that is tied much more closely to
another animal is that one's, and the next best peak is taken in its place. Noses that touch stay as they are, since
the way through the other's body has long steps too.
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
_ONE_PEAK, _BETTER_CLAIM = 1.5, 1.2
"""In cells: the same part of two animals this near is one part. It goes to the one that is clearly surer and closer."""
_SURE = 0.3
"""The score from which a point can be a link of the chain."""


class _Chain(NamedTuple):
    links: Array
    """Complex points, the first of which is the centre."""
    steps: Array
    """The longest on the best way to each."""

    @classmethod
    def through(cls, links: Array) -> _Chain:
        apart = np.abs(links[:, None] - links)
        steps = apart[0]
        while ((shorter := np.maximum(steps[:, None], apart).min(axis=0)) < steps).any():
            steps = shorter
        return cls(links, steps)

    def tie(self, points: Array) -> Array:
        return np.asarray(np.maximum(np.abs(points[..., None] - self.links), self.steps).min(axis=-1))


def _cell(animal: Posed, frame: Array) -> float:
    """Its width in pixels."""
    assert animal.heatmaps is not None
    return float((animal.window[2] - animal.window[0]) * frame.shape[1] / animal.heatmaps.shape[2])


def kept_apart(animals: Sequence[Posed], frame: Array) -> list[Posed]:
    """`animals` are all that were found in the frame."""
    neighbours: list[list[int]] = [[] for _ in animals]
    for (a, one), (b, other) in itertools.permutations(enumerate(animals), 2):
        if (
            one.heatmaps is not None
            and (one.window[:2] < other.window[2:]).all()
            and (other.window[:2] < one.window[2:]).all()
        ):
            neighbours[a].append(b)
    if not any(neighbours):
        return list(animals)
    points = [each.points @ (1, 1j) for each in animals]
    sightings = [each.sighting(frame) for each in animals]
    centres = [each.centre @ (1, 1j) for each in sightings]

    def chains(is_link: Sequence[Array]) -> list[_Chain]:
        return [_Chain.through(np.append(c, own[kept])) for c, own, kept in zip(centres, points, is_link, strict=True)]

    def is_foreign(places: Array, animal: int, all_chains: Sequence[_Chain]) -> Array:
        others = [all_chains[other].tie(places) for other in neighbours[animal]]
        limit = np.maximum(_CLOSER * np.min(others, axis=0, initial=np.inf), _OWN_STEP * sightings[animal].radius)
        return np.asarray(all_chains[animal].tie(places) > limit)

    is_sure = [each.scores >= _SURE for each in animals]
    first = chains(is_sure)
    strays = [is_foreign(own, animal, first) for animal, own in enumerate(points)]
    claims = [x.scores / np.maximum(chain.tie(own), 1) for x, chain, own in zip(animals, first, points, strict=True)]
    for animal, each in enumerate(animals):
        for rival in neighbours[animal]:
            is_shared = np.abs(points[animal] - points[rival]) < _ONE_PEAK * _cell(each, frame)
            strays[animal] |= is_shared & (_BETTER_CLAIM * claims[animal] < claims[rival])
    if not np.any(strays):
        return list(animals)
    trusted, kept = chains([sure & ~stray for sure, stray in zip(is_sure, strays, strict=True)]), []
    size = np.array(frame.shape[1::-1])
    for animal, (each, stray) in enumerate(zip(animals, strays, strict=True)):
        if stray.any() and each.heatmaps is not None:
            maps, (low, high) = np.nan_to_num(each.heatmaps[stray]), each.window.reshape(2, 2) * size
            across, down = (
                low[n] + (high - low)[n] * (np.arange(k) + 0.5) / k for n, k in enumerate(maps.shape[:0:-1])
            )
            cells = across + 1j * down[:, None]
            is_free = ~is_foreign(cells, animal, trusted) & centred_geometry.is_peak(maps)
            is_free &= np.abs(cells - points[animal][stray, None, None]) > _ONE_PEAK * _cell(each, frame)
            found, scores = each.points.copy(), each.scores.copy()
            shares, scores[stray] = centred_geometry.peaks(maps, is_free)
            found[stray] = (low + shares * (high - low) - centred_geometry.PIXEL_CENTRE).clip(0, size - 1)
            each = each._replace(points=found, scores=scores)
        kept.append(each)
    return kept
