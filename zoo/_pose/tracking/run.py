"""One video: tracking it, perhaps in pieces, and writing its files."""

from __future__ import annotations

import bisect
import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError
from zoo._core.records import Progress
from zoo._media.video import Video
from zoo._media.video.reader import NeedsWholePass
from zoo._pose.pipeline.loading import LoadedPipeline
from zoo._pose.pipeline.networks import MARS_SCALING
from zoo._pose.tracking import reporting
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.joining import Joining
from zoo._pose.tracking.outputs import tables
from zoo._pose.tracking.outputs.journal import Flaws, Journal, OtherRun, unfinished_range
from zoo._pose.tracking.outputs.layouts import Place
from zoo._pose.tracking.outputs.results import Results, Writers
from zoo._pose.tracking.stretch import Piece, Stretch
from zoo._store.overwriting import SEAL_KEY, WouldOverwrite

_PIECE_FRAMES, _KEY_FRAMES_IN_A_PIECE = 512, 4
"""The frames since the last key frame are decoded for nothing, so a piece spans several."""
_IDENTITY = {
    "video_sha256": "of another video",
    "reading": "of another reading of this video",
    "red_first": "of another reading of this video",
    "models": "of other models, or of these before `zoo tune`",
    "pipeline": "of another pipeline",
    "scaling": "with another scaling",
    "detect_every": "with another --detect-every",
    "bit_depth": "with another --bit-depth",
}
"""What makes a result the same, apart from its frames, and how to say that it differs."""


class Run:
    def __init__(self, job: TrackingJob, pipeline: LoadedPipeline, video: Video, place: Place | None) -> None:
        reporting.check_view(pipeline, video, place)
        self._asked = None if (job.first, job.stop) == (0, None) else [job.first, job.stop]
        self._is_red_first = video.reader.is_colour_jpeg_seq and pipeline.has_mars_models
        self.job = dataclasses.replace(job, first=max(job.first, video.reader.first))
        self.pipeline, self.video, self.place = pipeline.red_first() if self._is_red_first else pipeline, video, place
        self.results = place and Results(place.stem, video, job.kinds, job.overwrite)
        self.on_frame: Callable[[], None] = lambda: None
        """Called for each frame that the networks have seen."""
        self.progress: Progress = lambda _: None
        self.notes = reporting.first_notes(pipeline, video)
        self.about: dict[str, Any] = {}
        """Once it is finished: what its .json says of itself."""

    @property
    def _results(self) -> Results:
        assert self.results
        return self.results

    def _identity(self) -> dict[str, Any]:
        job = self.job
        identity = {
            "video": self.video.outline,
            "video_sha256": self.video.sha256,
            "reading": self.video.reading,
            "models": self.pipeline.hashes,
            "scaling": None if str(job.scaling or MARS_SCALING) == str(MARS_SCALING) else str(job.scaling),
            "red_first": self._is_red_first or None,
            "detect_every": job.detect_every,
            "pipeline": job.pipeline.without_paths() if job.is_from_file else None,
            "bit_depth": job.bit_depth and int(job.bit_depth),
            "range": self._asked,
        }
        return {key: value for key, value in identity.items() if value is not None}

    def _same_result(self) -> dict[str, Any]:
        """What a .json must say to hold this very result. One without `first_frame` has an earlier geometry."""
        identity = self._identity() | {"first_frame": self.job.first}
        return {key: identity.get(key) for key in (*_IDENTITY, "range", "first_frame")}

    def _stretch(self, piece: Piece) -> Stretch:
        """Each gets a video of its own, in which it finds its own end and its own first warning."""
        return Stretch(self.job, self.pipeline, copy.copy(self.video), piece, self.on_frame)

    def unrecorded_rows(self) -> Iterator[tables.Row]:
        stretch, count, flaws = self._stretch(Piece(self.job.first, None, None)), 0, Flaws()
        for line in stretch.lines(None):
            count += 1
            flaws.add(line)
            yield line["row"]
        self._conclude(count, flaws, stretch.video.warning, stretch.video.problem)

    def _conclude(self, count: int, flaws: Flaws, warning: str | None, problem: str | None) -> None:
        if count == reporting.frames_in(flaws.unread):
            first, stop = self._asked or (0, None)
            asked = f" from {first} to {stop - 1}" if stop else f" from {first} on" if first else ""
            raise ZooError(problem or flaws.cause or f"{self.video.path} has no frames{asked}.")
        self.notes += filter(None, [warning, *reporting.flaw_notes(self.video, flaws), problem])
        self.about = {"truncated": problem is not None, "unread": flaws.unread, "damaged": flaws.damaged}

    def _misreading(self, about: dict[str, Any]) -> str | None:
        """Say what is wrong with a result of the releases that did not record `unread`."""
        if not about or "unread" in about:
            return None
        if about["truncated"]:
            return "stopped at the first spot that it took for damage"
        if self.video.reading is not None:
            return "gave this recording's frames other numbers, times or pixels"
        if self._is_red_first:
            return "gave MARS's models this recording with blue first"
        if about["frames"] != self.video.reader.expected:  # Only then is it worth decoding.
            frames = itertools.islice(copy.copy(self.video).read(), about.get("first_frame", 0) + about["frames"])
            if any(frame.pixels is None for frame in frames):
                return "numbered the frames on across a damaged spot"
        return None

    def _loss(self) -> str | None:
        """Say what the result that is there holds, and tracking again would not."""
        about = self._results.about
        if mistake := self._misreading(about):
            return f"results of an earlier zoo, which {mistake}"
        ours = self._same_result()
        if differences := [words for key, words in _IDENTITY.items() if about.get(key) != ours[key]]:
            return f"results {differences[0]}"
        first, stop = about.get("range") or (0, None)
        if not self._covers(first, about.get("first_frame", 0) + about["frames"]):
            return f"the results of frames {first}:{stop or ''}" if "range" in about else "the whole video's results"
        return None if SEAL_KEY in about else "results of zoo 0.1, which cannot show that nobody edited them"

    def _covers(self, first: int, stop: int | None) -> bool:
        reaches = self.job.stop is None or (stop is not None and stop <= self.job.stop)
        return reaches and self.job.first <= max(first, self.video.reader.first)

    def check_replaceable(self) -> None:
        self._results.check_replaceable(self._loss)
        journal = self._results.journal
        if not self.job.overwrite and (asked := unfinished_range(journal)) and not self._covers(*asked):
            raise WouldOverwrite(f"{journal} holds an unfinished run of more frames, which would be lost.")

    def reuse(self) -> bool:
        """Return whether the result is there already. Files that it lacks are then made from it."""
        results, about = self._results, self._results.about
        results.check_replaceable()
        if self.job.restart or any(about.get(key) != value for key, value in self._same_result().items()):
            return False
        if (self.job.overwrite and not results.is_whole) or self._misreading(about):
            return False
        if results.journal.exists():
            self._journal()  # Another run's is not discarded.
        self.about = {"unread": [], "damaged": []} | about
        self.notes = list(dict.fromkeys([*about["notes"], *filter(None, [self.video.reader.note])]))
        present = results.unchanged().keys() - set(about.get("outdated", ()))
        # The tables of version 1 have coordinates for an animal that was not found.
        is_stale = about.get("tables_version", about["format_version"]) == 1 and about["low_confidence"]["share"] > 0
        present -= {"csv", "dlc.csv"} if is_stale else set()
        if present >= set(self.job.kinds) and about["low_confidence"]["min_score"] == self.job.min_score:
            results.discard_unfinished()
        else:
            self._write(tables.stored_rows(results.files["json"]), is_new=False)
        return True

    def open_journal(self) -> Journal:
        self.check_replaceable()
        if self.job.restart:
            self._results.discard_unfinished()
        return self._journal()

    def _journal(self) -> Journal:
        try:
            return Journal(self._results.journal, self._identity(), self.job.restart)
        except (OtherRun, WouldOverwrite):
            if not self.job.overwrite:
                raise
        self._results.discard_unfinished()
        return Journal(self._results.journal, self._identity(), restart=True)

    def plan(self, journal: Journal, length: int | None) -> list[Piece]:
        """Return the pieces that workers can track at the same time. None for a video that is not worth splitting."""
        job = self.job
        if not job.can_split or 0 < self.video.reader.expected <= (length or _PIECE_FRAMES):
            return []
        anchors, count = self.video.reader.index()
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
        pieces = [piece for piece in pieces if piece.start >= job.first + journal.count]
        return pieces if len(pieces) > 1 else []

    def _piece_journal(self, start: int, restart: bool = False) -> Journal:
        return Journal(self._results.piece(start), self._identity(), restart)

    def track_piece(self, piece: Piece) -> None:
        try:
            journal = self._piece_journal(piece.start)
        except OtherRun:  # As from a worker that chose another artifact of a build.
            journal = self._piece_journal(piece.start, restart=True)
        if journal.end is None:
            stretch = self._stretch(piece._replace(start=piece.start + journal.count))
            with journal.appending() as append, contextlib.suppress(NeedsWholePass):  # Joining goes on from there.
                for line in stretch.lines(journal.state):
                    append(line)
                append({"end": {"mark": stretch.next_mark, "problem": stretch.video.problem, "anchor": piece.anchor}})

    def recorded_rows(self, journal: Journal) -> Iterator[tables.Row]:
        """Go on from the journal's end to the video's, with the pieces that fit, and then write the files."""
        resumed = journal.count
        with journal.appending() as append:
            lines = Joining(self.job, self._results, journal, self._stretch, self._piece_journal)
            for line in lines:
                append({key: value for key, value in line.items() if key != "mark"})
                yield line["row"]
        if journal.count == reporting.frames_in(journal.flaws.unread):
            self._results.discard_unfinished()
        self._conclude(journal.count, journal.flaws, journal.warning, lines.problem)
        self._write(journal.rows, is_new=True)
        if resumed:
            self.notes.append(f"Resumed after {resumed} frames.")

    def _write(self, rows: tables.Rows, is_new: bool) -> None:
        """The files hold nothing of how the work was shared or interrupted."""
        results, outdated = self._results, self._results.outdated(self._same_result())
        names, edges = reporting.names_and_edges(self.pipeline, self.place)
        summary = reporting.summary(rows, self.job.min_score)
        self.about = self._identity() | {
            "video": self.video.path.resolve().name,
            "first_frame": self.job.first,
            **summary,
            "started": self.video.reader.started,
            **names._asdict(),
            **{key: self.about[key] for key in ("truncated", "unread", "damaged")},
            "notes": list(self.notes),
            "outdated": list(outdated),
        }

        def draw(path: Path) -> None:
            self.progress(f"Drawing {results.files['mp4'].name}")
            reporting.write_annotated(rows, path, copy.copy(self.video), self.job, names, edges)

        writers: Writers = {
            "csv": lambda path: tables.write_csv(rows, path, names),
            "dlc.csv": lambda path: tables.write_deeplabcut(rows, path, names),
            "mat": lambda path: tables.write_mat(rows, path),
            "mp4": draw,
        }
        if is_new:
            results.write(rows, self.about, writers, self._loss)
        else:
            results.amend(summary | {"outdated": list(outdated), "tables_version": tables.RESULT_VERSION}, writers)
        for kind, path in outdated.items():
            remedy = {"mp4": " Give --annotate to draw it again.", "dlc.csv": " Give --deeplabcut to write it again."}
            self.notes.append(f"{path} shows an earlier run.{remedy.get(kind, '')}")
