"""The frames of a recording: a video file, a Norpix .seq, a TIFF of many pages or a folder of pictures."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.files import check_not_a_stub, content_hash, total_size
from zoo._core.records import Array
from zoo._inference.video import norpix, stills
from zoo._inference.video.containers import Container
from zoo._inference.video.reader import Anchor, CutShort, Frame, Reader


def _reader_for(path: Path) -> Reader:
    if path.is_dir():
        return stills.Folder(path)
    if not path.exists():
        raise ZooError(f"{path} does not exist.")
    head = check_not_a_stub(path)
    if head.startswith(norpix.MARK):
        return norpix.Seq(path)
    if path.suffix.lower() == ".seq":  # FFmpeg would find the JPEG pictures in it, and make up a frame rate.
        raise ZooError(f"{path} does not start as a Norpix file does. Its header may be damaged.")
    return stills.Stack(path) if head.startswith(stills.TIFF_MARKS) else Container(path)


class Video:
    """Reading stops at the first frame that cannot be had, and `problem` then says why."""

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

    def _warn(self, text: str) -> None:
        self.warning = self.warning or text

    def timed(self, start: int = 0, anchor: Anchor | None = None) -> Iterator[tuple[float | None, Array]]:
        """Yield each frame from `start` on with its time. Those between the anchor and `start` are passed over."""
        return ((frame.time, pixels) for frame, pixels in self._read(self.reader.read(anchor), start))

    def frames(self, start: int = 0) -> Iterator[Array]:
        return (pixels for _, pixels in self.timed(start))

    def sampled(self, count: int) -> Iterator[tuple[int, Array]]:
        """Yield up to about `count` evenly spaced frames, with their numbers."""
        return ((frame.number, pixels) for frame, pixels in self._read(self.reader.spread(count), 0))

    def _read(self, frames: Iterator[Frame], start: int) -> Iterator[tuple[Frame, Array]]:
        count = 0
        try:
            for frame in frames:
                count = frame.number
                if count >= start:
                    yield frame, frame.pixels(self.bit_depth, self._warn)
                count += 1
        except CutShort as error:
            self.problem = f"{self.path} is truncated or damaged: {error}. The {count} frames before that can be read."
