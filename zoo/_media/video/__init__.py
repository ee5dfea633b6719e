"""The frames of a recording: a video file, a Norpix .seq, a TIFF of many pages or a folder of images."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from zoo._core.errors import ZooError
from zoo._core.files import check_not_a_stub, content_hash, total_size
from zoo._core.records import Array
from zoo._media.video import norpix, stills
from zoo._media.video.containers import Container
from zoo._media.video.reader import Anchor, CutShort, Frame, Reader, Unreadable


def _reader_for(path: Path) -> Reader:
    if path.is_dir():
        return stills.FrameFolder(path)
    if not path.exists():
        raise ZooError(f"{path} does not exist.")
    head = check_not_a_stub(path)
    if head.startswith(norpix.MARK):
        return norpix.Seq(path)
    if path.suffix.lower() == ".seq":  # FFmpeg would find the JPEG images in it, and make up a frame rate.
        raise ZooError(f"{path} does not start as a Norpix file does. Its header may be damaged.")
    return stills.Stack(path) if head.startswith(stills.TIFF_MARKS) else Container(path)


class Decoded(NamedTuple):
    number: int
    time: float | None = None
    pixels: Array | None = None
    """None for a frame that is missing or cannot be read."""
    is_damaged: bool = False
    cause: str | None = None
    """Why a frame that is there cannot be read."""


class Video:
    """Reading goes on past damage. If the recording ends early, `problem` says why."""

    def __init__(self, path: Path, bit_depth: int | None = None) -> None:
        self.path, self.bit_depth, self.reader = path, bit_depth, _reader_for(path)
        self.problem: str | None = None
        self.warning: str | None = None
        """About the first frame that may not have been read as it is meant."""

    @functools.cached_property
    def sha256(self) -> str:
        """Of the whole content: recordings of one empty cage can agree in their size and in their first frames."""
        return content_hash(self.reader.files)

    @functools.cached_property
    def outline(self) -> list[int | str]:
        """The number of files, their size and a hash of their start: all that the earliest journals record."""
        files = self.reader.files
        with files[0].open("rb") as file:
            return [len(files), total_size(files), hashlib.sha256(file.read(2**22)).hexdigest()]

    @functools.cached_property
    def reading(self) -> int | None:
        return self.reader.reading

    def _warn(self, text: str) -> None:
        self.warning = self.warning or text

    def read(self, start: int = 0, anchor: Anchor | None = None) -> Iterator[Decoded]:
        """Yield a frame for each number from `start` on. Those between the anchor and `start` are passed over."""
        number = max(start, self.reader.first)
        for frame in self._until_the_end(self.reader.read(anchor)):
            if frame.number >= number:
                yield from map(Decoded, range(number, frame.number))
                yield self._decoded(frame)
                number = frame.number + 1

    def timed(self, start: int = 0, anchor: Anchor | None = None) -> Iterator[tuple[float | None, Array]]:
        """Yield the frames that can be read, each with its time."""
        return ((frame.time, frame.pixels) for frame in self.read(start, anchor) if frame.pixels is not None)

    def frames(self, start: int = 0) -> Iterator[Array]:
        return (pixels for _, pixels in self.timed(start))

    def sampled(self, count: int) -> Iterator[tuple[int, Array]]:
        """Yield up to about `count` evenly spaced frames that are sound, with their numbers."""
        for frame in map(self._decoded, self._until_the_end(self.reader.spread(count))):
            if frame.pixels is None or frame.is_damaged:
                self._warn(f"Damaged frames of {self.path.name} are left out, the first at {frame.number}.")
            else:
                yield frame.number, frame.pixels

    def _decoded(self, frame: Frame) -> Decoded:
        try:
            pixels = frame.pixels(self.bit_depth)
        except Unreadable as error:
            return Decoded(frame.number, cause=str(error) or None)
        for warning in frame.warnings:
            self._warn(warning)
        return Decoded(frame.number, frame.time, pixels, frame.is_damaged)

    def _until_the_end(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        count = 0
        try:
            for frame in frames:
                count = frame.number + 1
                yield frame
        except CutShort as error:
            self.problem = f"{self.path.name} is truncated or damaged: {error}. The frames from {count} on are missing."
