"""Joining the pieces of a video, so that the result is the same as from one pass.

A worker tracks a piece as if the video began there, after seeking to it. Joining the pieces checks both assumptions.
A piece counts only if its first frame is the one that follows the frames before it. And its first frames are tracked
again while an animal that was seen earlier has not been found in it, since that animal's box stays where it last was.
From a spot that a decoder finds damaged, the rest is tracked in one pass.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from zoo._core.counting import ceil_div
from zoo._media.video.reader import Anchor, NeedsWholePass
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.journal import Journal, Line, OtherRun
from zoo._pose.tracking.outputs.results import Results
from zoo._pose.tracking.piece_tracker import Piece, PieceTracker


@dataclass
class PieceJoiner:
    """Yields the lines that a journal still lacks. The caller appends each before it takes the next."""

    job: TrackingJob
    results: Results
    journal: Journal
    tracker_of: Callable[[Piece], PieceTracker]
    open_piece: Callable[[int], Journal]
    problem: str | None = None
    """After the last line: why the video ended early."""
    _anchor: Anchor | None = None
    """The last one that has proved right."""
    _next_mark: str | None = None
    """Of the frame that comes next, where that is known."""
    _has_ended: bool = False

    @property
    def _position(self) -> int:
        return self.job.first + self.journal.count

    def __iter__(self) -> Iterator[Line]:
        try:
            yield from self._joined()
        except NeedsWholePass:
            self._anchor = None
            yield from self._track(None)

    def _joined(self) -> Iterator[Line]:
        for start in self.results.pieces():
            if start > self._position or (start == self._position and self.journal.count and not self._next_mark):
                yield from self._track(start)
            if self._has_ended:
                return
            if start == self._position:
                yield from self._adopt(start)
            self.results.piece(start).unlink(missing_ok=True)
        if not self._has_ended:
            yield from self._track(None)

    def _track(self, stop: int | None) -> Iterator[Line]:
        tracker = self.tracker_of(Piece(self._position, stop, self._anchor))
        yield from tracker.lines(self.journal.state)
        self._reached(tracker.next_mark, tracker.video.problem)

    def _reached(self, mark: str | None, problem: str | None) -> None:
        self._next_mark, self._has_ended, self.problem = mark, mark is None, None if mark else problem

    def _adopt(self, start: int) -> Iterator[Line]:
        try:
            piece = self.open_piece(start)
        except OtherRun:
            return
        if not piece.count or (self.journal.count and next(piece.lines())["mark"] != self._next_mark):
            return
        if piece.end and piece.end["anchor"]:
            self._anchor = Anchor(*piece.end["anchor"])
        was_seen = [bool(track["box_score"]) for track in self.journal.state or []]

        def lacks_an_animal(line: Line) -> bool:
            return any(seen and not track["box_score"] for seen, track in zip(was_seen, line["state"], strict=False))

        batch = self.job.batch
        stale = sum(1 for _ in itertools.takewhile(lacks_an_animal, piece.lines()))
        if stale := min(ceil_div(stale, batch) * batch, piece.count):
            yield from self._track(start + stale)
        yield from itertools.islice(piece.lines(), stale, None)
        if piece.end and not piece.end["problem"]:  # An early end is looked at again: reading may go on past it.
            self._reached(piece.end["mark"], None)
        elif stale < piece.count:
            self._next_mark = None
