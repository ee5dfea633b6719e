"""Frames to poses. Detection and pose overlap, so that no core waits for a stage."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from zoo._core.records import Array
from zoo._pose.pipeline import mars_geometry
from zoo._pose.pipeline.assignment import Expected, Sighting, assign
from zoo._pose.pipeline.detectors import Detection, Detector
from zoo._pose.pipeline.kinds import AnimalSlot, Posed, kinds_of, place_of
from zoo._pose.pipeline.ownership import kept_apart
from zoo._pose.pipeline.pose_models import Parts, PoseModel

Item = TypeVar("Item")
_LEAD_FRAMES = 4
_DROP = 0.5
"""Of an animal's mean keypoint score when it was last detected: below that, it is detected again."""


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
    has_company: bool = False
    """Where the detector runs only now and then: it last saw more animals than it serves."""
    place: Sequence[float] | None = None
    """The centre and the side of its last crop, in pixels."""
    pose: Sequence[Sequence[float]] | None = None
    """For an animal that looks like another: its parts' x, y and score when it was last found."""
    velocity: Sequence[float] = (0.0, 0.0)
    missed: int = 0
    """Frames since then."""

    def detected(self, found: Detection) -> Array:
        if found:
            self.box, self.box_score = found[0].tolist(), found[1]
        self.age, self.is_missed = 0, found is None
        return np.array(self.box)

    def expected(self) -> Expected | None:
        if self.place is None or self.pose is None:
            return None
        pose = np.array(self.pose)
        last = Sighting(np.array(self.place[:2]), self.place[2], pose[:, :2], pose[:, 2])
        return Expected(last, np.array(self.velocity), self.missed)

    def remember(self, seen: Sighting | None) -> None:
        if seen is None:
            self.velocity, self.missed = (0.0, 0.0), self.missed + 1
            return
        if self.place is not None and not self.missed:
            self.velocity = (seen.centre - self.place[:2]).tolist()
        self.pose, self.missed = np.column_stack([seen.points, seen.scores]).tolist(), 0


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

    def _row(self, animals: Sequence[Posed], state: Sequence[Any], more_animals: bool) -> dict[str, Any]:
        scores = [self.pose.score_after_a_miss(m["box_score"]) if m["is_missed"] else m["box_score"] for m in state]
        return {
            "keypoints": [each.points.T.tolist() for each in animals],
            "scores": [each.scores.tolist() for each in animals],
            "bbox": [each.window.clip(0, 1).tolist() for each in animals],
            "bscores": scores,
            "detected": [track["age"] == 0 for track in state],
            "found": [not track["is_missed"] for track in state],
            "more_animals": more_animals,
        }

    def every_frame(self, frames: Iterator[Array], batch: int) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
        """Yield each frame's results, with the state after it. Only the pairing waits for the frame before."""
        kinds = kinds_of(self.slots)
        served = collections.Counter(slot.detector for kind in kinds if not kind.takes_all for slot in kind.slots)

        def detecting() -> Iterator[tuple[list[Array], dict[Detector, Future[Any]]]]:
            detectors = dict.fromkeys(slot.detector for slot in self.slots)
            while chunk := list(itertools.islice(frames, batch)):
                yield chunk, {detector: self.pool.submit(detector.detect, chunk) for detector in detectors}

        def posing() -> Iterator[tuple[list[Array], list[bool], list[Future[list[list[Posed]]]]]]:
            for chunk, detections in _prefetch(detecting(), self.threads):
                results = {detector: future.result() for detector, future in detections.items()}
                more = [any(len(results[x][n]) > served[x] for x in served) for n in range(len(chunk))]
                yield chunk, more, [self.pool.submit(kind.poses, self.pose, chunk, results) for kind in kinds]

        for chunk, more, futures in _prefetch(posing(), 1):
            for frame, has_more, *by_kind in zip(chunk, more, *(future.result() for future in futures), strict=True):
                posed: dict[int, Posed] = {}
                for kind, candidates in zip(kinds, by_kind, strict=True):
                    posed |= self._paired(kind.animals, candidates, frame)
                    has_more = has_more or len(candidates) > len(kind.animals)
                posed = dict(zip(posed, kept_apart(list(posed.values()), frame), strict=True))
                animals = [self._advance(animal, posed.get(animal), frame) for animal in range(len(self.slots))]
                state = [dict(vars(track)) for track in self.tracks]
                yield self._row(animals, state, has_more), state

    def _paired(self, animals: Sequence[int], candidates: Sequence[Posed], frame: Array) -> dict[int, Posed]:
        if len(animals) == 1:
            return dict(zip(animals, candidates, strict=False))
        seen = [each.sighting(frame) for each in candidates]
        taken = assign([self.tracks[animal].expected() for animal in animals], seen)
        for number, animal in enumerate(animals):
            self.tracks[animal].remember(seen[taken[number]] if number in taken else None)
        return {animals[number]: candidates[candidate] for number, candidate in taken.items()}

    def _advance(self, animal: int, posed: Posed | None, frame: Array) -> Posed:
        track = self.tracks[animal]
        box = track.detected(posed.found if posed else None)
        if posed is None:
            return self.slots[animal].missed(self.pose, box, frame)
        track.place = place_of(posed.window, frame)
        return posed

    def following(self, frames: Iterator[Array], every: int) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
        """Each crop depends on the frame before, so here each animal has a thread, and none waits for another."""

        def step(track: Track, slot: AnimalSlot, frame: Array) -> tuple[Posed, dict[str, Any]]:
            window, pose = self._follow(track, slot, frame, every)
            track.place = place_of(window, frame)
            return Posed(None, window, *pose), dict(vars(track))

        with contextlib.ExitStack() as stack:
            own_threads = [InlineExecutor() if self.threads == 1 else ThreadPoolExecutor(1) for _ in self.tracks]
            for thread in own_threads:
                stack.callback(thread.shutdown, cancel_futures=True)
            threads = list(zip(own_threads, self.tracks, self.slots, strict=True))
            steps = ([own.submit(step, track, slot, frame) for own, track, slot in threads] for frame in frames)
            for futures in _prefetch(steps, _LEAD_FRAMES):
                animals, state = zip(*(future.result() for future in futures), strict=True)
                yield self._row(animals, state, any(track["has_company"] for track in state)), list(state)

    def _follow(self, track: Track, slot: AnimalSlot, frame: Array, every: int) -> tuple[Array, Parts]:
        def estimate(box: Array) -> Parts:
            (parts,) = self.pose.estimate([(frame, box)], slot.maps)
            track.centre = (parts.points.mean(axis=0) / frame.shape[1::-1]).tolist()
            return parts

        if track.age is not None and track.age + 1 < every and track.box_score and not track.is_missed:
            box = self.pose.window(
                mars_geometry.moved(np.array(track.box), np.subtract(track.centre, track.anchor)), frame
            )
            pose = estimate(box)
            if pose.scores.mean() >= _DROP * track.anchor_score:
                track.age += 1
                return box, pose
        (found,) = slot.detector.detect([frame])
        track.has_company = len(found) > sum(each.detector is slot.detector for each in self.slots)
        box = self.pose.window(track.detected(found[slot.row]), frame)
        pose = estimate(box)
        track.anchor, track.anchor_score = track.centre, float(pose.scores.mean())
        return box, pose
