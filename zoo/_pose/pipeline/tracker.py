"""Frames to poses. Detection and pose overlap, so that no core waits for a stage."""

from __future__ import annotations

import collections
import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from zoo._core.records import Array
from zoo._pose.pipeline import mars_geometry
from zoo._pose.pipeline.detectors import Detection, Detector
from zoo._pose.pipeline.pose_models import PoseModel

Item = TypeVar("Item")
_LEAD_FRAMES = 4
_DROP = 0.5
"""Of an animal's mean keypoint score when it was last detected: below that, it is detected again."""


class AnimalSlot(NamedTuple):
    """Where an animal is in the networks' outputs."""

    detector: Detector
    row: int
    """Its number among the animals that this detector serves."""
    kind: int
    """Animals of one kind are detected in the same way, so the detector cannot say which is which."""
    maps: slice
    """The pose model's channels that hold its parts."""


def _found_by(
    slots: Sequence[AnimalSlot], detections: Mapping[Detector, list[list[Detection]]]
) -> Iterator[Sequence[Detection]]:
    """Yield for each frame what was found of each animal."""
    return zip(*([found[each.row] for found in detections[each.detector]] for each in slots), strict=True)


@dataclass
class Track:
    """All that one frame passes to the next. Plain lists, so that it can be stored for resuming."""

    box: Sequence[float] = mars_geometry.FIRST_BOX
    """The last one detected, before stretching."""
    box_score: float = 0.0
    is_missed: bool = False
    """The detector found nothing when it last ran."""
    anchor: Sequence[float] = (0.0, 0.0)
    """The keypoints' normalised centre when it was."""
    anchor_score: float = 0.0
    centre: Sequence[float] = (0.0, 0.0)
    age: int | None = None
    """Frames since the detector ran."""

    def detected(self, found: Detection) -> Array:
        if found:
            self.box, self.box_score = found[0].tolist(), found[1]
        self.age, self.is_missed = 0, found is None
        return np.array(self.box)


def _match_to_tracks(
    found: Sequence[Detection], slots: Sequence[AnimalSlot], tracks: Sequence[Track]
) -> list[Detection]:
    """Among animals of one kind, each takes the box nearest to its last one, the nearest pairs first."""

    def distance(animal: int, box: int) -> float:
        if (each := found[box]) is None or tuple(tracks[animal].box) == mars_geometry.FIRST_BOX:
            return math.inf
        return math.dist(each[0].tolist(), tracks[animal].box)

    pairs = [(a, b) for a, b in itertools.product(range(len(tracks)), repeat=2) if slots[a].kind == slots[b].kind]
    taken: dict[int, int] = {}
    for animal, box in sorted(pairs, key=lambda pair: distance(*pair)):
        if animal not in taken and box not in taken.values():
            taken[animal] = box
    return [found[taken[animal]] for animal in range(len(tracks))]


def _prefetch(futures: Iterator[Item], count: int) -> Iterator[Item]:
    """Keep this many under way."""
    pending = collections.deque(itertools.islice(futures, count))
    for future in futures:
        pending.append(future)
        yield pending.popleft()
    yield from pending


class InlineExecutor(Executor):
    """Runs each call at once, so that a worker with one core uses no second thread."""

    def submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*arguments, **keywords))
        return future


@dataclass
class Tracker:
    slots: Sequence[AnimalSlot]
    pose: PoseModel
    pool: Executor
    threads: int
    tracks: list[Track]

    def _row(
        self, boxes: Sequence[Array], poses: Sequence[tuple[Array, Array]], state: Sequence[Any]
    ) -> dict[str, Any]:
        scores = [self.pose.score_after_a_miss(m["box_score"]) if m["is_missed"] else m["box_score"] for m in state]
        return {
            "keypoints": [points.T.tolist() for points, _ in poses],
            "scores": [scores.tolist() for _, scores in poses],
            "bbox": [box.clip(0, 1).tolist() for box in boxes],
            "bscores": scores,
            "detected": [track["age"] == 0 for track in state],
            "found": [not track["is_missed"] for track in state],
        }

    def every_frame(self, frames: Iterator[Array], batch: int) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
        """Yield each frame's results, with the state after it."""

        def detecting() -> Iterator[tuple[list[Array], dict[Detector, Future[Any]]]]:
            detectors = dict.fromkeys(slot.detector for slot in self.slots)
            while chunk := list(itertools.islice(frames, batch)):
                yield chunk, {detector: self.pool.submit(detector.detect, chunk) for detector in detectors}

        def posing() -> Iterator[tuple[list[list[Array]], list[list[dict[str, Any]]], list[Future[Any]]]]:
            maps = [slot.maps for slot in self.slots]
            for chunk, detections in _prefetch(detecting(), self.threads):
                boxes, states = [], []
                results = {detector: future.result() for detector, future in detections.items()}
                for frame, found in zip(chunk, _found_by(self.slots, results), strict=True):
                    found = _match_to_tracks(found, self.slots, self.tracks)
                    own = [track.detected(each) for track, each in zip(self.tracks, found, strict=True)]
                    boxes.append([self.pose.window(box, frame) for box in own])
                    states.append([dict(vars(track)) for track in self.tracks])
                by_animal = [list(zip(chunk, own, strict=True)) for own in zip(*boxes, strict=True)]
                yield (
                    boxes,
                    states,
                    [self.pool.submit(self.pose.estimate, *each) for each in zip(by_animal, maps, strict=True)],
                )

        for boxes, states, poses in _prefetch(posing(), 1):
            for own, state, found in zip(boxes, states, zip(*(p.result() for p in poses), strict=True), strict=True):
                yield self._row(own, found, state), state

    def following(self, frames: Iterator[Array], every: int) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
        """Each crop depends on the frame before, so here each animal has a thread, and none waits for another."""

        def step(track: Track, slot: AnimalSlot, frame: Array) -> tuple[Array, tuple[Array, Array], dict[str, Any]]:
            return *self._follow(track, slot, frame, every), dict(vars(track))

        with contextlib.ExitStack() as stack:
            own_threads = [InlineExecutor() if self.threads == 1 else ThreadPoolExecutor(1) for _ in self.tracks]
            for thread in own_threads:
                stack.callback(thread.shutdown, cancel_futures=True)
            threads = list(zip(own_threads, self.tracks, self.slots, strict=True))
            steps = ([own.submit(step, track, slot, frame) for own, track, slot in threads] for frame in frames)
            for futures in _prefetch(steps, _LEAD_FRAMES):
                boxes, poses, state = zip(*(future.result() for future in futures), strict=True)
                yield self._row(boxes, poses, state), list(state)

    def _follow(self, track: Track, slot: AnimalSlot, frame: Array, every: int) -> tuple[Array, tuple[Array, Array]]:
        def estimate(box: Array) -> tuple[Array, Array]:
            ((points, scores),) = self.pose.estimate([(frame, box)], slot.maps)
            track.centre = (points.mean(axis=0) / frame.shape[1::-1]).tolist()
            return points, scores

        if track.age is not None and track.age + 1 < every and track.box_score and not track.is_missed:
            box = self.pose.window(
                mars_geometry.moved(np.array(track.box), np.subtract(track.centre, track.anchor)), frame
            )
            pose = estimate(box)
            if pose[1].mean() >= _DROP * track.anchor_score:
                track.age += 1
                return box, pose
        box = self.pose.window(track.detected(slot.detector.detect([frame])[0][slot.row]), frame)
        pose = estimate(box)
        track.anchor, track.anchor_score = track.centre, float(pose[1].mean())
        return box, pose
