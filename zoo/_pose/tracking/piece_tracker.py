"""Splitting a video into pieces of consecutive frames, and tracking one."""

from __future__ import annotations

import bisect
import collections
import contextlib
import functools
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zoo._core.counting import ceil_div
from zoo._core.records import Array
from zoo._media.video import Decoded, Video
from zoo._media.video.reader import Anchor
from zoo._pose.pipeline.loading import LoadedPipeline
from zoo._pose.pipeline.tracker import InlineExecutor, Track, Tracker
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.journal import Line

_PIECE_FRAMES, _KEY_FRAMES_IN_A_PIECE = 512, 4
"""The frames since the last key frame are decoded for nothing, so a piece spans several."""


class Piece(NamedTuple):
    """Frames `start` up to `stop`, which are read from `anchor` on."""

    start: int
    stop: int | None
    anchor: Anchor | None


def split_into_pieces(job: TrackingJob, video: Video, done: int, length: int | None) -> list[Piece]:
    """Return the pieces after the frames that are `done`. There are none if the video is not worth splitting."""
    if not job.can_split or 0 < video.reader.expected <= (length or _PIECE_FRAMES):
        return []
    anchors, count = video.reader.index()
    if not anchors:
        return []
    length = length or _PIECE_FRAMES * ceil_div(_KEY_FRAMES_IN_A_PIECE * count, len(anchors) * _PIECE_FRAMES)
    starts = range(job.first, min(count, job.stop or count), ceil_div(length, job.batch) * job.batch)
    pieces = []
    for start, stop in itertools.pairwise([*starts, None]):
        assert start is not None
        before = bisect.bisect_right(anchors, start, key=lambda anchor: anchor.number)
        # The first is read from the video's start, and vouches for the second, and so on.
        pieces.append(Piece(start, stop, anchors[before - 1] if before and start > job.first else None))
    pieces = [piece for piece in pieces if piece.start >= job.first + done]
    return pieces if len(pieces) > 1 else []


@dataclass
class PieceTracker:
    job: TrackingJob
    pipeline: LoadedPipeline
    video: Video
    piece: Piece
    on_frame: Callable[[], None]
    next_mark: str | None = None
    """After the last line: the mark of the frame after the piece, if the job goes on."""

    def lines(self, state: Sequence[dict[str, Any]] | None) -> Iterator[Line]:
        """`state` is that after the frame before. The first line has its frame's `mark`."""
        job, settings = self.job, self.pipeline.pose.runner.settings
        tracks = [Track(**saved) for saved in state or [{}] * len(self.pipeline.animals)]
        # A GPU needs a second thread, which prepares the next frames meanwhile.
        threads = 1 if job.cores == 1 and settings.device == "cpu" else max(settings.streams, 2)
        pending: collections.deque[tuple[Decoded, Line]] = collections.deque()
        after = [dict(vars(track)) for track in tracks]

        def unread() -> Iterator[Line]:
            while pending and pending[0][0].pixels is None:
                frame, extra = pending.popleft()
                yield {"row": {"frame": frame.number, "time": None, **self._empty_row}, "state": after, **extra}

        with contextlib.ExitStack() as stack:
            pool = InlineExecutor() if threads == 1 else ThreadPoolExecutor(threads)
            stack.callback(pool.shutdown, cancel_futures=True)
            tracker = Tracker(self.pipeline.slots, self.pipeline.pose, pool, threads, tracks)
            frames, every = self._frames(pending), job.detect_every
            results = tracker.following(frames, every) if every > 1 else tracker.every_frame(frames, job.batch)
            for row, state_after in results:
                yield from unread()
                (frame, extra), after = pending.popleft(), state_after
                self.on_frame()
                yield {"row": {"frame": frame.number, "time": frame.time, **row}, "state": after, **extra}
            yield from unread()

    @functools.cached_property
    def _empty_row(self) -> dict[str, Any]:
        """An unread frame keeps its place, with no animal found. Only a run tells the parts of some pose models."""
        animals, parts = self.pipeline.estimate([np.zeros((64, 64, 3), np.uint8)]).scores.shape[1:]
        shapes = {"keypoints": (2, parts), "scores": (parts,), "bbox": (4,), "bscores": ()}
        row = {key: np.zeros((animals, *shape)).tolist() for key, shape in shapes.items()}
        return row | {"detected": [False] * animals, "found": [False] * animals, "more_animals": False}

    def _frames(self, pending: collections.deque[tuple[Decoded, Line]]) -> Iterator[Array]:
        if self.job.stop is not None and self.piece.start >= self.job.stop:
            return
        has_warned = False
        for frame in self.video.read(self.piece.start, self.piece.anchor):
            if frame.number == self.piece.stop:
                self.next_mark = _mark(frame)
                return
            extra = {"mark": _mark(frame)} if frame.number == self.piece.start else {}
            if self.video.warning and not has_warned:
                has_warned, extra["warning"] = True, self.video.warning
            if frame.pixels is None or frame.is_damaged:
                extra["flaw"] = "unread" if frame.pixels is None else "damaged"
            if frame.cause:
                extra["cause"] = frame.cause
            pending.append((frame, extra))
            if frame.pixels is not None:
                yield frame.pixels
            if frame.number + 1 == self.job.stop:  # What follows is not asked for, and may be damaged.
                return


def _mark(frame: Decoded) -> str:
    """Two readers that give a frame the same mark have reached the same place."""
    return f"{frame.time} {None if frame.pixels is None else zlib.crc32(np.ascontiguousarray(frame.pixels).data)}"
