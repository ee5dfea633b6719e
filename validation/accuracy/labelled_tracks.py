"""Labels, and SLEAP's predictions, as the tracks of one video: only some frames have any."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, abridge
from zoo._core.files import file_hash
from zoo._core.records import Array
from zoo._media.video import Video
from zoo.validation.accuracy.labelled import LabelledPoses
from zoo.validation.accuracy.labelled.images import ImageFinder
from zoo.validation.accuracy.labelled.sleap import search_roots
from zoo.validation.accuracy.labelled.sleap_instances import UNTRACKED, SleapFile
from zoo.validation.accuracy.spool import BLOCK_ROWS, Spool
from zoo.validation.accuracy.swaps import overlaps
from zoo.validation.accuracy.tracks import Tracks

_MOST_FRAMES = 10**8


def read_sleap_tracks(path: Path, video_name: str | None) -> Tracks:
    """Its video need not be there. Of several, `video_name` chooses."""
    file = SleapFile(path)
    names = [_name_of(video) for video in file.videos]
    video = file.videos[0 if len(names) == 1 else _chosen(path, names, video_name)]
    instances, own = list(file.instances(video)), file.provenance.get("zoo", {})
    numbers = [each.number for each in instances]
    if isinstance(video.filename, list):
        numbers = _numbers_of_images(path, video.filename, numbers)
    breaks, last = list[tuple[int, int]](), dict[int, tuple[int, int]]()
    for number, each in zip(numbers, instances, strict=True):
        for place in np.flatnonzero(each.tracks != UNTRACKED).tolist():
            if place in last and last[place][1] != each.tracks[place]:
                breaks.append((last[place][0], number + 1))
            last[place] = number, each.tracks[place]
    # A stretch that zoo listed is unsure until a person has joined the tracks across it.
    breaks += [span for each in own.get("possible_swaps") or () if overlaps(span := tuple(each["frames"]), breaks)]
    is_tracked = np.array([each.tracks != UNTRACKED for each in instances])
    shape = video.backend_metadata.get("shape") or (0,)
    first, stop = own.get("frames") or (0, max(numbers[-1] + 1, shape[0] or 0))
    stop = max(stop, numbers[-1] + 1)
    first = min(first, numbers[0])
    return Tracks(
        path,
        file_hash(path),
        _dense(dict(zip(numbers, (each.points for each in instances), strict=True)), range(first, stop), path),
        file.parts,
        file.animals,
        own.get("video_sha256"),
        first,
        video=_name_of(video),
        has_identities=file.has_identities,
        breaks=breaks,
        labelled=np.array(numbers),
        is_tracked=is_tracked if len(file.animals) > 1 else None,
        by_people=np.array([np.isnan(each.scores).all(axis=1) for each in instances]),
        model_labelled=sum(not np.isnan(each.scores).all() for each in instances),
    )


def tracks_of_labels(path: Path, labels: LabelledPoses, video_name: str | None) -> Tracks:
    """DeepLabCut names a folder of labelled frames after its video, and each image after its frame's number."""
    folders = list(dict.fromkeys(frame.image.parent for frame in labels.frames))
    folder = folders[_chosen(path, [each.name for each in folders], video_name)]
    poses: dict[int, Array] = {}
    for frame in (frame for frame in labels.frames if frame.image.parent == folder):
        match = re.fullmatch(r"\D*(\d+)\.\w+", frame.image.name)
        if not match or poses.setdefault(int(match[1]), frame.points) is not frame.points:
            raise ZooError(
                f"{frame.origin}: the name {frame.image.name} does not say which frame of the video it is, as "
                "img0123.png does. Evaluate the pipeline on these labels instead."
            )
    numbers = sorted(poses)
    return Tracks(
        path,
        hashlib.sha256(repr([(number, poses[number].tolist()) for number in numbers]).encode()).hexdigest(),
        _dense(poses, range(numbers[-1] + 1), path),
        labels.parts,
        labels.animals,
        video=folder.name,
        has_identities=labels.has_identities,
        labelled=np.array(numbers),
        is_tracked=np.full((len(numbers), len(labels.animals)), labels.has_identities is True),
    )


def _name_of(video: Any) -> str:
    stored = (video.source_video or video).filename  # A package remembers what its frames were taken from.
    return PureWindowsPath(stored[0]).parent.name if isinstance(stored, list) else PureWindowsPath(stored).name


def _chosen(path: Path, names: Sequence[str], wanted: str | None) -> int:
    spellings = (wanted, Path(wanted).stem) if wanted else ()
    if len(fitting := [index for index, name in enumerate(names) if name in spellings]) == 1:
        return fitting[0]
    ours = f"The result is of {wanted}." if wanted else "The result does not name its video."
    raise ZooError(f"{path} is of {abridge(names)}. {ours} Give the labels of that video alone, under its name.")


def _numbers_of_images(path: Path, names: Sequence[str], places: Sequence[int]) -> list[int]:
    """SLEAP counts the images that it lists, and a result of zoo's has the numbers in their names."""
    folder = ImageFinder(names, search_roots(path, None)).find(names[0], str(path)).parent
    reader = Video(folder).reader
    numbers = {file.name: frame.number for file, frame in zip(reader.files, reader.read(None), strict=False)}
    found = [numbers.get(PureWindowsPath(names[place]).name, -1) for place in places if place < len(names)]
    if len(found) < len(places) or min(found) < 0 or found != sorted(set(found)):
        raise ZooError(f"The images that {path} lists are not the frames of {folder}, in their order.")
    return found


def _dense(poses: Mapping[int, Array], frames: range, path: Path) -> Spool:
    if len(frames) > _MOST_FRAMES:
        raise ZooError(f"{path} names frame {frames.stop - 1:,}, and the limit is {_MOST_FRAMES:,} frames.")
    nothing = np.full_like(next(iter(poses.values())), np.nan)

    def blocks() -> Iterator[Array]:
        for start in range(0, len(frames), BLOCK_ROWS):
            yield np.array([poses.get(number, nothing) for number in frames[start : start + BLOCK_ROWS]])

    return Spool(blocks())
