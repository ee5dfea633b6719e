"""A result as SLEAP's predictions, to proofread there. No track runs across a stretch of possible swaps."""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.libraries import library
from zoo._media.video import Video
from zoo._pose.tracking.outputs.tables import TrackedVideo


def write_slp(tracked: TrackedVideo, path: Path) -> None:
    sleap_io, frames, number = library("sleap_io"), [], tracked.first_frame
    video, place_of = _described(sleap_io, tracked.video)
    count = len(next(iter(tracked.rows()))["scores"][0])
    parts = [*tracked.names.parts, *map(str, range(len(tracked.names.parts), count))]
    skeleton = sleap_io.Skeleton(parts, [(parts[start], parts[end]) for start, end in tracked.edges], name="zoo")
    swaps = list(tracked.possible_swaps)
    names = [_track_names(animal, swaps, tracked.first_frame) for animal in tracked.names.animals]
    tracks: dict[str, Any] = collections.defaultdict(sleap_io.Track)
    for row in tracked.rows():
        number, instances = row["frame"], []
        for animal, name in enumerate(map(next, names)):
            if row["found"][animal]:
                tracks[name].name = name
                points, scores = np.array(row["keypoints"][animal]).T, np.array(row["scores"][animal])
                instance = sleap_io.PredictedInstance.from_numpy(points, skeleton, scores, scores.mean(), tracks[name])
                # An unsure point is hidden, as SLEAP's own are. An instance that showed none could not be seen.
                instance.points["visible"] = scores >= min(tracked.min_score, scores.max())
                instances.append(instance)
        if instances:
            frames.append(sleap_io.LabeledFrame(video, place_of(number), instances))
    starts = sorted({place_of(each["frames"][0]) for each in swaps})  # "Next Suggestion" goes from one to the next.
    about = {"frames": [tracked.first_frame, number + 1], "video_sha256": tracked.video.sha256, "possible_swaps": swaps}
    labels = sleap_io.Labels(
        frames,
        videos=[video],
        skeletons=[skeleton],
        tracks=list(tracks.values()),
        suggestions=[sleap_io.SuggestionFrame(video, start) for start in starts],
        provenance={"zoo": about},
    )
    sleap_io.save_slp(labels, str(path), verbose=False)


def _track_names(animal: str, swaps: list[dict[str, Any]], frame: int) -> Iterator[str]:
    """Yield one for each frame. A stretch has a track of its own, since the swap may be anywhere in it."""
    name = animal
    for start, stop in (each["frames"] for each in swaps if animal in each["animals"]):
        if stop > frame:
            yield from itertools.repeat(name, start - frame)
            yield from itertools.repeat(f"{animal}, unsure from {max(start, frame)}", stop - max(start, frame))
            name, frame = f"{animal} from {stop}", stop
    yield from itertools.repeat(name)


def _described(sleap_io: Any, video: Video) -> tuple[Any, Callable[[int], int]]:
    """Return it without opening it again, and what SLEAP calls each frame: in a folder, its place among the images."""
    if (pixels := next(video.frames(), None)) is None:
        raise ZooError(f"{video.path} has no frame that can be read.")
    is_grey, reader = bool((pixels == pixels[..., :1]).all()), video.reader
    files, is_folder = [file.absolute().as_posix() for file in reader.files], video.path.is_dir()
    count = len(files) if is_folder else reader.declared or reader.index()[1]
    stored = {"filename": files[0], "shape": [count, *pixels.shape[:2], 1 if is_grey else 3], "grayscale": is_grey}
    if is_folder:
        stored |= {"type": "ImageVideo", "filenames": files}
    else:
        stored |= {"type": "MediaVideo", "bgr": True, "dataset": "", "input_format": "", "fps": float(reader.rate)}
    described = sleap_io.Video(files if is_folder else files[0], backend_metadata=stored, open_backend=False)
    if not is_folder:
        return described, int
    numbers = [frame.number for frame in itertools.islice(reader.read(None), count)]
    return described, functools.partial(bisect.bisect_left, numbers)
