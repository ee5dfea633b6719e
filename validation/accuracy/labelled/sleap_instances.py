"""A SLEAP file's instances, read by sleap-io, as arrays in which each animal has a place."""

from __future__ import annotations

import collections
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError, abridge, blamed_on
from zoo._core.libraries import library
from zoo._core.records import Array
from zoo.validation.accuracy.labelled.poses import ONE_ANIMAL, check_parts, neutral_names

SUFFIX = ".slp"
UNTRACKED = -1
_USUAL_SHARE = 0.05
"""Of the frames. A model that finds one animal more in fewer than these has made it up."""
_FAR = 1e9


class Instances(NamedTuple):
    """Those of one frame."""

    number: int
    points: Array
    """[animals, parts, (x, y)], with NaN for what is absent or not visible."""
    scores: Array
    """[animals, parts]: a model's, and NaN where a person placed the animal."""
    tracks: Array
    """[animals]: the number of each one's track."""


class SleapFile:
    def __init__(self, path: Path) -> None:
        self._sleap_io = library("sleap_io")
        # Opening the videos would follow their stored paths, which may be URLs or a network's shares.
        with blamed_on(f"Cannot read {path} as a SLEAP file"):
            labels = self._sleap_io.load_slp(str(path.absolute()), open_videos=False)
        self.path, self.provenance = path, labels.provenance
        self._frames: dict[Any, dict[int, list[Any]]] = collections.defaultdict(dict)
        self.empty_frames = 0
        for frame in labels.labeled_frames:
            if instances := self._current(frame):
                self._frames[frame.video].setdefault(int(frame.frame_idx), []).extend(instances)
            self.empty_frames += not instances
        frames = [instances for video in self._frames.values() for instances in video.values()]
        if not frames:
            raise ZooError(f"No point is labelled in {path}. Label some frames first.")
        self.videos = [video for video in labels.videos if video in self._frames]
        """sleap-io's, of those that have instances."""
        self._read_skeleton(list({id(each.skeleton): each.skeleton for each in itertools.chain(*frames)}.values()))
        self._count = self._animal_count(frames)
        self.surplus = sum(max(len(instances) - self._count, 0) for instances in frames)
        """How many predictions are left out, in frames that have more than the usual number."""
        used = {each.track for each in itertools.chain(*frames)}
        self._tracks = {track: number for number, track in enumerate(each for each in labels.tracks if each in used)}
        names = tuple(track.name for track in self._tracks)
        self.has_names = len(set(names)) == len(names) == self._count > 1
        """Whether each animal is one track from end to end."""
        # A track says which animal is which, and not whether they look different. Numbers say nothing.
        is_named = self.has_names and not any(re.fullmatch(r"(track_|animal )\d+", name) for name in names)
        self.has_identities = True if self._count == 1 else None if is_named else False
        self.animals = names if self.has_names else neutral_names(self._count) if self._count > 1 else (ONE_ANIMAL,)

    def _animal_count(self, frames: Sequence[list[Any]]) -> int:
        """A model also finds stray legs, and one animal twice. Those go to the end of their frame, and do not count."""
        usual, counts, by_people = np.median([_visible_parts(instances[0]) for instances in frames]), [], 1
        mode = statistics.mode(map(len, frames))
        for instances in frames:
            whole: list[Any] = []
            for each in instances:
                is_doubtful = self._is_predicted(each) and 2 * _visible_parts(each) < usual
                # Most frames have the same number, and only a further one needs this slower look.
                if len(instances) > mode and self._is_predicted(each):
                    is_doubtful = is_doubtful or any(_lies_on(each, other) for other in whole)
                whole += [] if is_doubtful else [each]
            instances.sort(key=lambda each: all(each is not other for other in whole))
            counts.append(len(whole))
            by_people = max(by_people, sum(not self._is_predicted(each) for each in instances))
        return max(sorted(counts, reverse=True)[int(_USUAL_SHARE * len(counts))], by_people)

    def _is_predicted(self, instance: Any) -> bool:
        return isinstance(instance, self._sleap_io.PredictedInstance)

    def _current(self, frame: Any) -> list[Any]:
        """SLEAP keeps a prediction beside the instance that corrects it."""
        by_people = [each for each in frame.user_instances if _visible_parts(each)]
        corrected, tracks = {id(each.from_predicted) for each in by_people}, {each.track for each in by_people} - {None}
        others = [each for each in frame.predicted_instances if id(each) not in corrected and each.track not in tracks]
        others = [each for each in others if _visible_parts(each) and not any(_lies_on(each, x) for x in by_people)]
        return by_people + sorted(others, key=lambda each: (each.track is None, -each.score))

    def _read_skeleton(self, skeletons: Sequence[Any]) -> None:
        first = skeletons[0]
        self.parts = tuple(map(str, first.node_names))
        self.skeleton = tuple((str(start), str(end)) for start, end in first.edge_names)
        check_parts(self.parts, str(self.path))
        for other in skeletons[1:]:
            if other.node_names != first.node_names:
                raise ZooError(
                    f"{self.path} has two skeletons: {abridge(self.parts, 20)}; and {abridge(other.node_names, 20)}. "
                    "Save the labels of each in a file of their own."
                )

    def instances(self, video: Any) -> Iterator[Instances]:
        """In the order of the frames. A track keeps its place, and a new one takes the nearest that is free."""
        last = np.full((self._count, 2), np.nan)
        places = dict(zip(self._tracks, range(self._count), strict=True)) if self.has_names else {}
        for number, listed in sorted(self._frames[video].items()):
            poses = [(each, each.numpy()) for each in listed[: self._count]]
            points = np.full((self._count, len(self.parts), 2), np.nan)
            scores, tracks = np.full(points.shape[:2], np.nan), np.full(self._count, UNTRACKED)
            free = list(range(self._count))
            for each, pose in sorted(poses, key=lambda pair: pair[0].track not in places):
                centre, place, track = np.nanmean(pose, axis=0), places.get(each.track), each.track
                if place not in free:
                    place = free[int(np.nan_to_num(np.hypot(*(last[free] - centre).T), nan=_FAR).argmin())]
                    track = None if self.has_names else track
                if track is not None:
                    places[track], tracks[place] = place, self._tracks[track]
                free.remove(place)
                points[place], last[place] = pose, centre
                if self._is_predicted(each):
                    scores[place] = np.nan_to_num(each.points["score"], nan=1)
            points[~np.isfinite(points).all(axis=2)] = np.nan
            yield Instances(number, points, scores, tracks)


def _visible_parts(instance: Any) -> int:
    """Older files call a point visible that has no position."""
    return int((instance.points["visible"] & np.isfinite(instance.points["xy"]).all(axis=1)).sum())


def _lies_on(predicted: Any, labelled: Any) -> bool:
    """A person may also label an animal anew, and leave its prediction there."""
    pose = labelled.numpy()
    apart = np.hypot(*(predicted.numpy() - pose).T)
    extent = np.hypot(*(np.nanmax(pose, axis=0) - np.nanmin(pose, axis=0)))
    return bool(np.isfinite(apart).any() and np.nanmedian(apart) < extent / 5)
