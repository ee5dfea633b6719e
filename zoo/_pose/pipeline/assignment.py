"""Which of the animals that look alike is which: the pairing with the frame before in which they moved least."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.libraries import library
from zoo._core.records import Array

_LEAST_RADIUS = 0.125
"""Of the crop's side. One part, or a pose that has collapsed, has no extent."""
_SAME_ANIMAL = 0.35
"""Of the radius. Two crops whose poses are this near have shown one animal."""
_MOMENTUM = 0.5
_FRAMES_TO_FORGET = 5
_FAR = 1e9


class Sighting(NamedTuple):
    """An animal in one frame, in pixels."""

    centre: Array
    """Of its crop."""
    side: float
    points: Array
    scores: Array

    @property
    def radius(self) -> float:
        """The usual distance of its parts from its centre."""
        return max(_weighted_median(np.hypot(*(self.points - self.centre).T), self.scores), _LEAST_RADIUS * self.side)

    def pose_distance(self, other: Sighting) -> float:
        """The median, so that a few stray points count for nothing."""
        return _weighted_median(np.hypot(*(self.points - other.points).T), self.scores * other.scores)

    def distance(self, other: Sighting) -> float:
        """The parts tell two that lie side by side, head to tail. The centre stays when head and tail are confused."""
        return (math.dist(self.centre, other.centre) + self.pose_distance(other)) / 2


def _weighted_median(values: Array, weights: Array) -> float:
    order = values.argsort()
    below = (weights[order] + 1e-6).cumsum()
    return float(values[order[below.searchsorted(below[-1] / 2)]])


class Expected(NamedTuple):
    """What is known of an animal from the frames before."""

    last: Sighting
    velocity: Array
    missed: int
    """Frames since then."""

    def cost(self, seen: Sighting) -> float:
        way = _MOMENTUM * self.velocity
        ahead = self.last._replace(centre=self.last.centre + way, points=self.last.points + way)
        # An animal that walks over the spot where another was lost stays itself.
        return ahead.distance(seen) + self.last.radius * min(self.missed / _FRAMES_TO_FORGET, 1)


def distinct(sightings: Sequence[Sighting]) -> list[int]:
    """Return the numbers of those that do not repeat an earlier one."""
    kept: list[int] = []
    for number, each in enumerate(sightings):
        if all(each.pose_distance(sightings[other]) > _SAME_ANIMAL * each.radius for other in kept):
            kept.append(number)
    return kept


def assign(animals: Sequence[Expected | None], sightings: Sequence[Sighting]) -> dict[int, int]:
    """Return each animal's sighting, for the least cost in all. One never seen takes the first that is left."""
    costs = [[each.cost(seen) if each else _FAR + n for n, seen in enumerate(sightings)] for each in animals]
    rows, columns = library("scipy.optimize").linear_sum_assignment(np.reshape(costs, (len(animals), len(sightings))))
    return dict(zip(rows.tolist(), columns.tolist(), strict=True))
