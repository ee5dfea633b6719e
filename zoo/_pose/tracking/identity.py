"""Where it is not known which animal is which, and where there are more animals than the pipeline has."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zoo._core.errors import abridge
from zoo._pose.pipeline.assignment import Sighting

# Lengths are in radii of an animal.
_MARGIN, _MARGIN_A_FRAME = 2.0, 1.0
"""By how much more the animals would have had to move, had they been exchanged. It grows while one is not seen."""
_ON_EACH_OTHER, _TOUCHING, _JUMP = 1.2, 2.5, 2.0
_STEP_IN_A_CROWD = 0.8
_SLACK = 2
"""Frames before and after a doubtful step."""
_GAP_ALIKE, _GAP_NAMED = 5, 100
"""Stretches fewer frames apart are one. Names that jump over and soon jump back were exchanged in between."""
_CROWD_MEMORY = 30
_FRAMES_TO_COUNT = 5
"""In which a further animal must be seen in a row. A reflection or a hand may look like one for a moment."""


@dataclass
class _Pair:
    """What has happened since two animals were last seen together."""

    frame: int | None = None
    sightings: tuple[Sighting, Sighting] | None = None
    met: int | None = None
    """The first frame since in which they may have met."""


@dataclass
class IdentityWatch:
    """It takes each frame's line in order, so its findings do not depend on how the work was shared."""

    names: Sequence[str]
    kinds: Sequence[int]
    """Animals of one kind look alike."""
    _pairs: dict[tuple[int, ...], _Pair] = field(default_factory=dict)
    _last: dict[int, Sighting] = field(default_factory=dict)
    _seen_in: dict[int, int] = field(default_factory=dict)
    """The frame of each last sighting."""
    _doubts: dict[tuple[int, ...], list[list[int]]] = field(default_factory=dict)
    _crowded: list[list[int]] = field(default_factory=list)
    _crowded_until: int = -1
    _radius: float = 0.0
    _frames: range = range(0)

    def add(self, line: dict[str, Any]) -> None:
        row, frame = line["row"], line["row"]["frame"]
        self._frames = range(self._frames.start if self._frames else frame, frame + 1)
        if row.get("more_animals"):
            _extend(self._crowded, frame, frame + 1, 0)
            if frame + 1 - self._crowded[-1][0] >= _FRAMES_TO_COUNT:
                self._crowded_until = frame + _CROWD_MEMORY
        seen = {
            animal: Sighting(np.array(track["place"][:2]), track["place"][2], np.array(points).T, np.array(scores))
            for animal, (track, points, scores) in enumerate(
                zip(line["state"], row["keypoints"], row["scores"], strict=True)
            )
            if row.get("found") and row["found"][animal] and track.get("place")
        }
        # A further animal is not seen while it touches a tracked one, and that is when a track passes to it.
        is_crowded = frame <= self._crowded_until
        steps = {}
        for animal, each in seen.items() if is_crowded or len(self.names) > 1 else ():
            self._radius += (0.05 if self._radius else 1) * (each.radius - self._radius)
            steps[animal] = math.dist(each.centre, self._last.get(animal, each).centre) / self._radius
            if is_crowded and steps[animal] > _STEP_IN_A_CROWD:
                self._doubt((animal,), frame - 1, frame)
        for animals in itertools.combinations(range(len(self.names)), 2):
            self._watch(animals, frame, seen, any(steps.get(animal, 0) > _JUMP for animal in animals))
        self._last |= seen
        self._seen_in |= dict.fromkeys(seen, frame)

    def _watch(self, animals: tuple[int, int], frame: int, seen: dict[int, Sighting], has_jumped: bool) -> None:
        pair, (a, b), radius = self._pairs.setdefault(animals, _Pair()), animals, self._radius
        one, other = (seen.get(animal) or self._last.get(animal) for animal in animals)
        apart = math.dist(one.centre, other.centre) if one and other else math.inf
        is_touching, are_alike = apart < _TOUCHING * radius, self.kinds[a] == self.kinds[b]
        if a not in seen or b not in seen:
            # Two that lie on each other are seen as one, and one may come out just as the other hides.
            are_unseen = (one or other) and a not in seen and b not in seen
            if pair.met is None and (is_touching or has_jumped or are_unseen):
                pair.met = frame - 1
            return
        self._pairs[animals] = _Pair(frame, (seen[a], seen[b]))
        since = frame - 1 if pair.met is None else pair.met
        if pair.frame is None or pair.sightings is None:
            if are_alike and (a in self._last or b in self._last) and (is_touching or pair.met is not None):
                self._doubt(animals, since, frame)
            return
        unseen = frame - pair.frame - 1
        moved = sum(math.dist(before.centre, seen[x].centre) for before, x in zip(pair.sightings, animals, strict=True))
        if not is_touching and pair.met is None and (unseen or 4 * moved < apart):
            return
        kept = pair.sightings[0].distance(seen[a]) + pair.sightings[1].distance(seen[b])
        exchanged = pair.sightings[0].distance(seen[b]) + pair.sightings[1].distance(seen[a])
        if are_alike:
            margin = (_MARGIN + _MARGIN_A_FRAME * unseen) * radius
            is_doubtful = exchanged < max(kept + margin, 1.5 * kept) or apart < _ON_EACH_OTHER * radius
        else:  # Their looks decide in each frame, so only a contradiction counts.
            is_doubtful = exchanged < min(kept - _MARGIN * radius, _JUMP * radius)
        if is_doubtful:
            self._doubt(animals, since, frame)

    def _doubt(self, animals: tuple[int, ...], first: int, last: int) -> None:
        is_named = len({self.kinds[animal] for animal in animals}) > 1
        start, stop = max(first - _SLACK, self._frames.start), last + 1 + _SLACK
        _extend(self._doubts.setdefault(animals, []), start, stop, _GAP_NAMED if is_named else _GAP_ALIKE)

    def findings(self) -> dict[str, Any]:
        """Return the entries of the result. Frames are ranges [A, B], without B."""
        end = self._frames.stop
        for (a, b), pair in self._pairs.items():
            if pair.met is None or self.kinds[a] != self.kinds[b] or not {a, b} <= self._seen_in.keys():
                continue
            if max(self._seen_in[a], self._seen_in[b]) > pair.met:  # One is seen to the end, and may be either.
                self._doubt((a, b), pair.met, end)
        stretches = sorted(
            (start, min(stop, end), animals) for animals, own in self._doubts.items() for start, stop in own
        )
        least = min(_FRAMES_TO_COUNT, len(self._frames) // 2 + 1)
        return {
            "possible_swaps": [
                {"frames": [start, stop], "animals": [self.names[animal] for animal in animals]}
                for start, stop, animals in stretches
            ],
            "more_animals": [[start, stop] for start, stop in self._crowded if stop - start >= least],
        }

    def notes(self, video_name: str) -> Iterator[str]:
        findings = self.findings()
        if swaps := findings["possible_swaps"]:
            merged: list[list[int]] = []
            for each in swaps:
                _extend(merged, each["frames"][0], each["frames"][1], 0)
            yield (
                f"In {video_name}, animals may have been exchanged in {len(swaps)} "
                f"{'stretch' if len(swaps) == 1 else 'stretches'}: {_listed(merged, 12)}. "
                "Check who is who after each: --annotate shows them, and --slp writes a file to correct in SLEAP."
            )
        if crowded := findings["more_animals"]:
            yield (
                f"{video_name} shows more animals than the pipeline's {len(self.names)} in {_listed(crowded, 5)}, so a "
                "track may pass to another animal there. Add one to the pipeline file, or train with all labelled."
            )
        if self._seen_in and (absent := [name for n, name in enumerate(self.names) if n not in self._seen_in]):
            yield f"Never found in {video_name}: {abridge(absent)}."


def _extend(ranges: list[list[int]], start: int, stop: int, gap: int) -> None:
    while ranges and start <= ranges[-1][1] + gap:
        earlier = ranges.pop()
        start, stop = min(start, earlier[0]), max(stop, earlier[1])
    ranges.append([start, stop])


def _listed(ranges: Sequence[Sequence[int]], most: int) -> str:
    names = [f"{start} to {stop - 1}" for start, stop in ranges]
    return f"{sum(stop - start for start, stop in ranges)} frames ({abridge(names, most)})"
