"""SLEAP's labels: the instances of a .slp, with the frames that they are of."""

from __future__ import annotations

import collections
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, blamed_on
from zoo._core.libraries import library
from zoo._core.records import Array
from zoo._media.images.reading import as_image
from zoo._media.video.single_frames import FrameSource, Still, VideoFrame, VideoSource
from zoo.validation.accuracy.labelled.images import ImageFinder, check_declared_size, places_of, steps_of
from zoo.validation.accuracy.labelled.poses import LabelledFrame, LabelledPoses, is_outside
from zoo.validation.accuracy.labelled.sleap_instances import SleapFile

_ANY_DEPTH = 16
"""Only the size is wanted, so a deep frame is not asked for its real depth."""
_Finder = Callable[[int, str], tuple[Still, tuple[int, int]]]
"""From a frame's number and origin to its image, with the width and the height."""


def read(path: Path, images: Path | None) -> tuple[str, LabelledPoses]:
    file, frames, outside = SleapFile(path), [], 0
    roots = search_roots(path, images)
    namesakes = collections.Counter(stored_name(video) for video in file.videos if isinstance(video.filename, str))
    for index, video in enumerate(file.videos):
        if isinstance(video.filename, list):
            find, name = _in_images(video, roots), PureWindowsPath(video.filename[0]).parent.name
        else:
            is_embedded = video.backend_metadata.get("filename") == "."
            found = path if is_embedded else _find_video(video, roots, namesakes[stored_name(video)] == 1, path)
            find, name = _in_file(video, found), f"video {index + 1}" if is_embedded else found.name
        for number, points, scores, _ in file.instances(video):
            origin = f"{path}, frame {number} of {name}"
            image, size = find(number, origin)
            is_beyond = is_outside(points, size)  # SLEAP lets a point lie there.
            outside, points[is_beyond] = outside + int(is_beyond.sum()), np.nan
            if not np.isnan(points).all():
                frames.append(LabelledFrame(image, size, points, origin, None if np.isnan(scores).all() else scores))
    notes = [f"{outside} points lie outside their frames, and count as not labelled."] if outside else []
    counts = [int((~np.isnan(frame.points).all(axis=(1, 2))).sum()) for frame in frames]
    if 0 < 10 * counts.count(most := len(file.animals)) < len(counts):
        notes.append(
            f"It has {most} animals, though only {counts.count(most)} of {len(counts)} frames show as many, the "
            f"first being {frames[counts.index(most)].image.name}. If those are strays, delete them in SLEAP."
        )
    if file.surplus:
        notes.append(f"{file.surplus} predictions beyond the usual {len(file.animals)} in a frame are left out.")
    return str(path), LabelledPoses(
        parts=file.parts,
        animals=file.animals,
        skeleton=file.skeleton,
        frames=tuple(frames),
        has_identities=file.has_identities,
        notes=tuple(notes),
        unlabelled=file.empty_frames,
    )


def search_roots(path: Path, images: Path | None) -> list[Path]:
    folder = path.absolute().parent
    return [images] if images else [folder, folder / "videos", folder.parent, folder.parent / "videos"]


def stored_name(video: Any) -> str:
    return PureWindowsPath(video.filename).name  # It splits at either kind of slash.


def _find_video(video: Any, roots: Sequence[Path], has_its_own_name: bool, labels: Path) -> Path:
    """At its stored path, or else at the longest end of that path that exists near the labels."""
    # Where two sessions each have a video.mp4, the name alone could be the other's.
    stored, least_steps = PureWindowsPath(video.filename), 1 if has_its_own_name else 2
    if found := next(filter(os.path.isfile, places_of(stored, roots, least_steps)), None):
        return found
    wanted = "/".join(steps_of(stored)[-least_steps:])
    raise ZooError(
        f"{labels} is of the video '{wanted}', which is neither at its stored path nor in {roots[0]}. "
        "Put it there, or export the labels from SLEAP as a package with their images (.pkg.slp)."
    )


def _declared_size(video: Any) -> tuple[int, ...]:
    shape = video.backend_metadata.get("shape")
    return (shape[2], shape[1]) if shape else ()


def _in_images(video: Any, roots: Sequence[Path]) -> _Finder:
    names = video.filename
    finder = ImageFinder(names, roots)

    def find(number: int, origin: str) -> tuple[Still, tuple[int, int]]:
        if number >= len(names):
            raise ZooError(f"{origin}: the file lists only {len(names)} images. Remove that frame's labels.")
        image = finder.find(names[number], origin)
        return image, check_declared_size(image, _declared_size(video) if number == 0 else (), origin)

    return find


def _in_file(video: Any, path: Path) -> _Finder:
    if "crop" in video.backend_metadata:
        raise ZooError(
            f"The labels are of a crop of {path} that is only noted in their file. Save the crop as a video."
        )
    dataset = video.backend_metadata.get("dataset")
    source: FrameSource = _Hdf5Source(path, dataset, video) if dataset else VideoSource(path)
    sizes: list[tuple[int, int]] = []

    def find(number: int, origin: str) -> tuple[Still, tuple[int, int]]:
        if dataset or not sizes:  # A package may lack any frame.
            height, width = source.pixels(number, _ANY_DEPTH).shape[:2]
            sizes[:] = [(width, height)]
        if (declared := _declared_size(video)) and declared != sizes[0]:
            raise ZooError(
                f"{origin}: the labels are for a video of {declared[0]}x{declared[1]}, and {path} is "
                f"{sizes[0][0]}x{sizes[0][1]}. Use the video that was labelled."
            )
        return VideoFrame(path / dataset.partition("/")[0] if dataset else path, number, source), sizes[0]

    return find


class _Hdf5Source:
    """The frames that a package holds, or a video that is an HDF5 dataset."""

    def __init__(self, path: Path, dataset: str, video: Any) -> None:
        self.path, metadata, source = path, video.backend_metadata, video.source_video
        self.copied_from = stored_name(source) if source and isinstance(source.filename, str) else None
        with blamed_on(f"Cannot read the frames in {path}"):
            self._backend = library("sleap_io.io.video_reading").HDF5Video(
                str(path),
                dataset=dataset,
                input_format=metadata.get("input_format") or "channels_last",
                keep_open=False,
            )

    def _stored(self, number: int) -> Array:
        if self._backend.has_embedded_images and not self._backend.has_frame(number):
            raise ZooError(
                f"{self.path} has labels for frame {number}, and not its image. Export the package with all "
                "labelled frames, or give the .slp that lies beside its videos."
            )
        with blamed_on(f"Cannot read frame {number} in {self.path}"):
            return np.asarray(self._backend.get_frame(number))

    def pixels(self, number: int, bit_depth: int | None) -> Array:
        name = f"Frame {number} in {self.path}"
        if (pixels := as_image(self._stored(number), bit_depth, name)) is None:
            raise ZooError(f"{name} is not an image of 8 or 16 bits.")
        return pixels

    def content_hash(self, number: int) -> str:
        return hashlib.sha256(self._stored(number).tobytes()).hexdigest()
