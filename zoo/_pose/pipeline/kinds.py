"""The animals of a pipeline by kind, and the poses of each kind in a frame. No frame depends on another here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.records import Array
from zoo._pose.pipeline.assignment import Sighting, distinct
from zoo._pose.pipeline.detectors import Detection, Detector, MarsDetector
from zoo._pose.pipeline.pose_models import PoseModel


class AnimalSlot(NamedTuple):
    """Where an animal is in the networks' outputs."""

    detector: Detector
    row: int
    """Its number among the animals that this detector serves."""
    kind: int
    """Animals of one kind are detected in the same way, so the detector cannot say which is which."""
    maps: slice
    """The pose model's channels that hold its parts."""

    def missed(self, pose: PoseModel, last_box: Array, frame: Array) -> Posed:
        """An animal that was not found keeps its box."""
        window = pose.window(last_box, frame)
        return Posed(None, window, *pose.after_a_miss(frame, window, self.maps))


class Posed(NamedTuple):
    """What was made of one animal in one frame."""

    found: Detection
    window: Array
    points: Array
    scores: Array
    heatmaps: Array | None

    def sighting(self, frame: Array) -> Sighting:
        *centre, side = place_of(self.window, frame)
        return Sighting(np.array(centre), side, self.points, self.scores)


def place_of(window: Array, frame: Array) -> list[float]:
    """Return its centre and its longer side, in pixels."""
    left, top, right, bottom = (window * (frame.shape[1::-1] * 2)).tolist()
    return [(left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top)]


class Kind(NamedTuple):
    """Animals that are detected in the same way. Mostly that is one."""

    animals: list[int]
    slots: list[AnimalSlot]
    takes_all: bool
    """They are several, and all that their detector finds is one of them."""

    def poses(
        self, pose: PoseModel, frames: Sequence[Array], detections: Mapping[Detector, list[list[Detection]]]
    ) -> list[list[Posed]]:
        """For each frame, the animals that were found, the surest first.

        Among look-alikes these may be more than there are places, so that each can keep to its own.
        """
        wanted = []
        for number, found in enumerate(detections[self.slots[0].detector]):
            own = found if self.takes_all else [found[slot.row] for slot in self.slots]
            for each in sorted(filter(None, own), key=lambda each: -each[1]):
                wanted.append((number, each, pose.window(each[0], frames[number])))
        places = [(frames[number], window) for number, _, window in wanted]
        posed: list[list[Posed]] = [[] for _ in frames]
        estimates = pose.estimate(places, self.slots[0].maps) if places else []
        for (number, detection, window), parts in zip(wanted, estimates, strict=True):
            posed[number].append(Posed(detection, window, *parts))
        if len(self.slots) == 1:
            return posed
        return [
            [own[n] for n in distinct([x.sighting(frame) for x in own])]
            for own, frame in zip(posed, frames, strict=True)
        ]


def kinds_of(slots: Sequence[AnimalSlot]) -> list[Kind]:
    groups: dict[int, list[int]] = {}
    for animal, slot in enumerate(slots):
        # MARS's detector gives one box, and as in MARS each animal that names it gets that.
        groups.setdefault(animal if isinstance(slot.detector, MarsDetector) else slot.kind, []).append(animal)
    return [
        Kind(
            own, [slots[x] for x in own], sum(slot.detector is slots[own[0]].detector for slot in slots) == len(own) > 1
        )
        for own in groups.values()
    ]
