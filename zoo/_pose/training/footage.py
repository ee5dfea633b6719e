"""Unlabelled videos and images, and the choice of well-spread frames among them."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError
from zoo._core.files import content_hash, file_hash
from zoo._core.records import Array, Progress
from zoo._media.images.image_files import find_inputs, natural_order
from zoo._media.images.reading import read_image
from zoo._media.video import Video
from zoo._media.video.finding import is_video_file
from zoo._pose.tracking.outputs.results import is_result
from zoo._pose.training.folder import MODEL_LABELLED, UNFINISHED

_THUMBNAIL = (32, 24)


class CandidateFrame(NamedTuple):
    source: int
    number: int
    """Of the frame in its video, or of the image in its folder."""
    jpeg: bytes
    """Thousands of frames fit in memory only when compressed."""
    thumbnail: Array


class Footage:
    """A source is a video, or the images of one folder."""

    def __init__(self, paths: Sequence[Path], bit_depth: int | None, not_these: Collection[str], out: Path) -> None:
        """`not_these` are the hashes of images to leave out. What lies in `out` is this run's own."""
        self._bit_depth, self.notes = bit_depth, list[str]()
        videos, folders = [], defaultdict(list)
        for path in paths:
            if path.is_dir():
                inside = sorted(path.rglob("[!.]*"), key=natural_order)
                own = [file for file in inside if is_video_file(file) and not is_result(file)]
                images = [file for file in find_inputs([path]).files if _is_image(file) and file.is_file()]
                if not own and not images:
                    raise ZooError(f"The folder {path} holds no videos and no images for --teacher to label.")
            elif path.suffix.lower() in (".csv", ".json", ".h5", ".yaml", ".slp"):
                raise ZooError(f"With --teacher the data is videos or images, not {path}. Labels can be the --test.")
            else:
                own, images = ([], [path]) if _is_image(path) and path.is_file() else ([path], [])
            videos += own
            for image in images:
                if any(image.resolve().is_relative_to(out.resolve() / name) for name in (MODEL_LABELLED, UNFINISHED)):
                    continue
                if not not_these or file_hash(image) not in not_these:
                    folders[image.parent].append(image)
        self._sources: list[Video | list[Path]] = [Video(path, bit_depth) for path in dict.fromkeys(videos)]
        self._sources += folders.values()
        self.names = [path.stem for path in dict.fromkeys(videos)] + [path.resolve().name for path in folders]

    def identity(self) -> list[str]:
        return [source.sha256 if isinstance(source, Video) else content_hash(source) for source in self._sources]

    def candidates(self, count: int, progress: Progress) -> list[CandidateFrame]:
        """About `count` frames, evenly spaced in time, with an equal share for each source."""
        found, each = [], max(count // max(len(self._sources), 1), 1)
        for index, source in enumerate(self._sources):
            progress(f"Looking through {self.names[index]}")
            for number, pixels in self._frames(source, each):
                image, content = Image.fromarray(pixels), io.BytesIO()
                image.save(content, "JPEG", quality=95, subsampling=0)
                small = np.asarray(image.resize(_THUMBNAIL, Image.Resampling.BOX).convert("L"), np.float32).ravel()
                found.append(CandidateFrame(index, number, content.getvalue(), small - small.mean()))
            if isinstance(source, Video):
                self.notes += filter(None, [source.warning, source.problem])
        return found

    def _frames(self, source: Video | list[Path], count: int) -> Iterator[tuple[int, Array]]:
        if isinstance(source, Video):
            return source.sampled(count)
        numbers = range(0, len(source), ceil_div(len(source), count))
        return ((number, read_image(source[number], self._bit_depth)) for number in numbers)


def _is_image(path: Path) -> bool:
    suffixes = Image.registered_extensions()
    return path.suffix.lower() in suffixes and not is_video_file(path)


def most_different_first(candidates: Sequence[CandidateFrame]) -> Iterator[CandidateFrame]:
    """Each is the farthest from all before it, so an hour of sleep counts for little and any start is well spread.

    It ends where only copies are left.
    """
    thumbnails = np.array([candidate.thumbnail for candidate in candidates])
    nearest = np.full(len(candidates), np.inf)
    while nearest.any():
        yield candidates[chosen := int(nearest.argmax())]
        nearest = np.minimum(nearest, np.square(thumbnails - thumbnails[chosen]).sum(axis=1))
