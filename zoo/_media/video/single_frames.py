"""A frame of a recording, where an image file could stand: labels name either."""

from __future__ import annotations

import bisect
import functools
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeAlias

from zoo._core.errors import ZooError
from zoo._core.files import file_hash
from zoo._core.records import Array
from zoo._media.images.reading import read_image
from zoo._media.video import Video
from zoo._media.video.reader import Anchor, CutShort, Frame, NeedsWholePass, Unreadable


class FrameSource(Protocol):
    path: Path
    copied_from: str | None
    """The name of the video, where it holds copies of that one's frames."""

    def pixels(self, number: int, bit_depth: int | None) -> Array: ...

    def content_hash(self, number: int) -> str: ...


@dataclass(frozen=True)
class VideoFrame:
    """It has the attributes of a path that say which image is meant."""

    parent: Path
    """The recording: a file, or one of those in a file."""
    number: int
    source: FrameSource = field(compare=False, repr=False)

    @property
    def name(self) -> str:
        return f"frame {self.number}"

    def resolve(self) -> VideoFrame:
        return VideoFrame(self.parent.resolve(), self.number, self.source)

    def __str__(self) -> str:
        return f"{self.parent}, {self.name}"


Still: TypeAlias = Path | VideoFrame


def read_still(still: Still, bit_depth: int | None) -> Array:
    return read_image(still, bit_depth) if isinstance(still, Path) else still.source.pixels(still.number, bit_depth)


def file_of(still: Still) -> Path:
    return still if isinstance(still, Path) else still.source.path


def still_hash(still: Still) -> str:
    return file_hash(still) if isinstance(still, Path) else still.source.content_hash(still.number)


class VideoSource:
    """Frames that are asked for in their order cost one pass. Threads may share it."""

    # Each open decoder holds many frames, and a project may have hundreds of videos, so only one stays open.
    _turn = threading.Lock()
    _open: VideoSource | None = None

    def __init__(self, path: Path) -> None:
        self.path, self._video = path, Video(path)
        self._frames: Iterator[Frame] | None = None
        self._next = 0
        self.copied_from: str | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return VideoSource, (self.path,)  # An open decoder cannot be sent to a worker.

    @functools.cached_property
    def _anchors(self) -> list[Anchor]:
        return self._video.reader.index()[0]

    def content_hash(self, number: int) -> str:
        return f"{self._video.sha256} {number}"

    def pixels(self, number: int, bit_depth: int | None) -> Array:
        with self._turn:
            if (other := VideoSource._open) is not None and other is not self:
                other._frames = None
            VideoSource._open = self
            try:
                return self._frame(number).pixels(bit_depth)
            except (CutShort, NeedsWholePass, Unreadable) as error:
                self._frames = None
                raise ZooError(
                    f"{self.path} is damaged at or before frame {number}, so other programs may number its "
                    "frames otherwise. Use a sound copy."
                ) from error

    def _frame(self, number: int) -> Frame:
        before = bisect.bisect_right(self._anchors, number, key=lambda anchor: anchor.number)
        anchor = self._anchors[before - 1] if before > 1 else None
        start = anchor.number if anchor else 0
        if self._frames is None or not start <= self._next <= number:
            self._frames, self._next = self._video.reader.read(anchor), start
        for frame in self._frames:
            if frame.number != self._next or frame.is_damaged:
                raise Unreadable
            self._next += 1
            if frame.number == number:
                return frame
        self._frames = None
        raise ZooError(f"{self.path} has {self._next} frames, and no frame {number}. Use the labelled video.")
