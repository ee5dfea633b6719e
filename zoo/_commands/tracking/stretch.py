"""Tracking a stretch of consecutive frames."""

from __future__ import annotations

import collections
import contextlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zoo._commands.loading.pipeline import LoadedPipeline
from zoo._commands.tracking.job import Job
from zoo._core.records import Array
from zoo._inference.tracking.tracker import Inline, Mouse, Tracker
from zoo._inference.video import Video
from zoo._inference.video.reader import Anchor
from zoo._store.tracks.journal import Line


class Piece(NamedTuple):
    """Frames `start` up to `stop`, which are read from `anchor` on."""

    start: int
    stop: int | None
    anchor: Anchor | None


@dataclass
class Stretch:
    job: Job
    pipeline: LoadedPipeline
    video: Video
    piece: Piece
    on_frame: Callable[[], None]
    next_mark: str | None = None
    """After the last line: the mark of the frame after the piece, if the job goes on."""

    def lines(self, state: Sequence[dict[str, Any]] | None) -> Iterator[Line]:
        """`state` is that after the frame before. The first line has its frame's `mark`."""
        job, settings = self.job, self.pipeline.pose.runner.settings
        mice = [Mouse(**saved) for saved in state or [{}] * len(self.pipeline.animals)]
        # A GPU needs a second thread, which prepares the next frames meanwhile.
        lanes = 1 if job.cores == 1 and settings.device == "cpu" else max(settings.streams, 2)
        extras: collections.deque[tuple[float | None, Line]] = collections.deque()
        with contextlib.ExitStack() as stack:
            pool = Inline() if lanes == 1 else ThreadPoolExecutor(lanes)
            stack.callback(pool.shutdown, cancel_futures=True)
            tracker, frames = (
                Tracker(self.pipeline.finders, self.pipeline.pose, pool, lanes, mice),
                self._frames(extras),
            )
            every = job.detect_every
            results = tracker.following(frames, every) if every > 1 else tracker.every_frame(frames, job.batch)
            for number, (row, after) in enumerate(results, self.piece.start):
                time, extra = extras.popleft()
                self.on_frame()
                yield {"row": {"frame": number, "time": time, **row}, "state": after, **extra}

    def _frames(self, extras: collections.deque[tuple[float | None, Line]]) -> Iterator[Array]:
        if self.piece.start == self.job.stop:
            return
        has_warned = False
        for number, (time, pixels) in enumerate(
            self.video.timed(self.piece.start, self.piece.anchor), self.piece.start
        ):
            if number == self.piece.stop:
                self.next_mark = _mark(time, pixels)
                return
            extra = {"mark": _mark(time, pixels)} if number == self.piece.start else {}
            if self.video.warning and not has_warned:
                has_warned, extra["warning"] = True, self.video.warning
            extras.append((time, extra))
            yield pixels
            if number + 1 == self.job.stop:  # What follows is not asked for, and may be damaged.
                return


def _mark(time: float | None, pixels: Array) -> str:
    """Two readers that give a frame the same mark have reached the same place."""
    return f"{time} {zlib.crc32(np.ascontiguousarray(pixels).data)}"
