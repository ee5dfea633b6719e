"""One video: tracking it, perhaps in pieces, and writing its files."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

from zoo._core.errors import ZooError
from zoo._core.options import flag
from zoo._core.records import Progress
from zoo._media.video import Video
from zoo._media.video.reader import NeedsWholePass
from zoo._pose.pipeline.loading import LoadedPipeline
from zoo._pose.pipeline.networks import MARS_SCALING
from zoo._pose.tracking.identity import IdentityWatch
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.journal import Flaws, Journal, OtherRun, frames_in, unfinished_range
from zoo._pose.tracking.outputs.kinds import OUTPUTS
from zoo._pose.tracking.outputs.layouts import MARS_PARTS, MARS_TOP_EDGES, MARS_TOP_PARTS, Destination
from zoo._pose.tracking.outputs.results import Results
from zoo._pose.tracking.outputs.tables import RESULT_VERSION, Names, Row, Rows, TrackedVideo, stored_rows
from zoo._pose.tracking.piece_joiner import PieceJoiner
from zoo._pose.tracking.piece_tracker import Piece, PieceTracker
from zoo._store.overwriting import SEAL_KEY, WouldOverwrite

_IDENTITY = {
    "video_sha256": "of another video",
    "reading": "of another reading of this video",
    "red_first": "of another reading of this video",
    "models": "of other models, or of these before `zoo tune`",
    "pipeline": "of another pipeline",
    "look_alikes": "of an earlier zoo, which did not note where animals that look alike may have been exchanged",
    "scaling": "with another scaling",
    "detect_every": "with another --detect-every",
    "bit_depth": "with another --bit-depth",
}
"""What makes a result the same, apart from its frames, and how to say that it differs."""
FINDINGS = ("truncated", "unread", "damaged", "possible_swaps", "more_animals")
"""What a result says of its frames. The last two are None in that of a release which did not look for them."""


class Listener(NamedTuple):
    on_frame: Callable[[], None]
    """Called for each frame that the networks have seen."""
    progress: Progress


class Run:
    """Tracks a video, and writes nothing."""

    def __init__(self, job: TrackingJob, pipeline: LoadedPipeline, video: Video, listener: Listener) -> None:
        self._asked = None if (job.first, job.stop) == (0, None) else [job.first, job.stop]
        self._is_red_first = video.reader.is_colour_jpeg_seq and pipeline.has_mars_models
        self.job = dataclasses.replace(job, first=max(job.first, video.reader.first))
        self.pipeline = pipeline.red_first() if self._is_red_first else pipeline
        self.video, self._listener = video, listener
        self.names = Names(pipeline.animals, pipeline.parts)
        self.notes = [*pipeline.untrained_notes, *pipeline.notes, *filter(None, [video.reader.note])]
        self._watch = IdentityWatch(pipeline.animals, pipeline.description.kinds)
        self.about: dict[str, Any] = {}
        """Once it is finished: what its .json says of itself."""

    def rows(self) -> Generator[Row]:
        """Yield each frame's result, from the first."""
        tracker, count, flaws = self._tracker(Piece(self.job.first, None, None)), 0, Flaws()
        for line in tracker.lines(None):
            count += 1
            flaws.add(line)
            self._watch.add(line)
            yield line["row"]
        self._conclude(count, flaws, tracker.video.warning, tracker.video.problem)

    def _tracker(self, piece: Piece) -> PieceTracker:
        """Each gets a video of its own, in which it finds its own end and its own first warning."""
        return PieceTracker(self.job, self.pipeline, copy.copy(self.video), piece, self._listener.on_frame)

    def _conclude(self, count: int, flaws: Flaws, warning: str | None, problem: str | None) -> None:
        if count == frames_in(flaws.unread):
            first, stop = self._asked or (0, None)
            asked = f" from {first} to {stop - 1}" if stop else f" from {first} on" if first else ""
            raise ZooError(problem or flaws.cause or f"{self.video.path} has no frames{asked}.")
        self.notes += filter(None, [warning, *flaws.notes(self.video.path.name), problem])
        findings = self._watch.findings()
        self.notes += self._watch.notes(self.video.path.name)
        self.about = {"truncated": problem is not None, "unread": flaws.unread, "damaged": flaws.damaged, **findings}


class SavedRun(Run):
    """Keeps a journal, from which it can go on, and in the end writes the video's files."""

    def __init__(
        self, job: TrackingJob, pipeline: LoadedPipeline, video: Video, listener: Listener, destination: Destination
    ) -> None:
        super().__init__(job, pipeline, video, listener)
        self.results = Results(destination.stem, video, job.kinds, job.overwrite)
        self._edges: Sequence[tuple[int, int]] = pipeline.edges
        view, count = destination.view, len(pipeline.parts)
        if view and count != MARS_PARTS[view] and count in MARS_PARTS.values():
            raise ZooError(
                f"{video.path} is a {view} view, for which MARS has {MARS_PARTS[view]} parts, and this pose model "
                f"gives the other view's {count}. --view keeps to the videos of one view."
            )
        # A top view's seven parts are MARS's, unless the pipeline names them.
        if view == "top" and count == len(MARS_TOP_PARTS) and not (pipeline.description.parts or pipeline.pose.labels):
            self.names, self._edges = Names(pipeline.animals, MARS_TOP_PARTS), MARS_TOP_EDGES

    def rows(self) -> Generator[Row]:
        with self.results.locked():
            journal = self.open_journal()
            yield from journal.rows()
            yield from self._remaining_rows(journal)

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
            "look_alikes": (job.is_from_file and not job.pipeline.has_identities) or None,
            "bit_depth": job.bit_depth and int(job.bit_depth),
            "range": self._asked,
        }
        return {key: value for key, value in identity.items() if value is not None}

    def _same_result(self) -> dict[str, Any]:
        """What a .json must say to hold this very result. One without `first_frame` has an earlier geometry."""
        identity = self._identity() | {"first_frame": self.job.first}
        return {key: identity.get(key) for key in (*_IDENTITY, "range", "first_frame")}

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
        about = self.results.about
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
        self.results.check_replaceable(self._loss)
        journal = self.results.journal
        if not self.job.overwrite and (asked := unfinished_range(journal)) and not self._covers(*asked):
            raise WouldOverwrite(f"{journal} holds an unfinished run of more frames, which would be lost.")

    def reuse(self) -> bool:
        """Return whether the result is there already. Files that it lacks are then made from it."""
        results, about = self.results, self.results.about
        results.check_replaceable()
        if self.job.restart or any(about.get(key) != value for key, value in self._same_result().items()):
            return False
        if (self.job.overwrite and not results.is_whole) or self._misreading(about):
            return False
        if results.journal.exists():
            self._journal()  # Another run's is not discarded.
        self.about = {"unread": [], "damaged": [], "possible_swaps": None, "more_animals": None} | about
        self.notes = list(dict.fromkeys([*about["notes"], *filter(None, [self.video.reader.note])]))
        present = results.unchanged().keys() - set(about.get("outdated", ()))
        # The tables of version 1 have coordinates for an animal that was not found.
        is_stale = about.get("tables_version", about["format_version"]) == 1 and about["low_confidence"]["share"] > 0
        present -= {"csv", "dlc.csv"} if is_stale else set()
        if present >= set(self.job.kinds) and about["low_confidence"]["min_score"] == self.job.min_score:
            results.discard_unfinished()
        else:
            self._write(stored_rows(results.files["json"]), is_new=False)
        return True

    def open_journal(self) -> Journal:
        self.check_replaceable()
        if self.job.restart:
            self.results.discard_unfinished()
        return self._journal()

    def _journal(self) -> Journal:
        try:
            return Journal(self.results.journal, self._identity(), self.job.restart)
        except (OtherRun, WouldOverwrite):
            if not self.job.overwrite:
                raise
        self.results.discard_unfinished()
        return Journal(self.results.journal, self._identity(), restart=True)

    def _piece_journal(self, start: int, restart: bool = False) -> Journal:
        return Journal(self.results.piece(start), self._identity(), restart)

    def track_piece(self, piece: Piece) -> None:
        try:
            journal = self._piece_journal(piece.start)
        except OtherRun:  # As from a worker that chose another artifact of a build.
            journal = self._piece_journal(piece.start, restart=True)
        if journal.end is None:
            tracker = self._tracker(piece._replace(start=piece.start + journal.count))
            with journal.appending() as append, contextlib.suppress(NeedsWholePass):  # The join goes on from there.
                for line in tracker.lines(journal.state):
                    append(line)
                append({"end": {"mark": tracker.next_mark, "problem": tracker.video.problem, "anchor": piece.anchor}})

    def finish(self, journal: Journal) -> None:
        for _ in self._remaining_rows(journal):
            pass

    def _remaining_rows(self, journal: Journal) -> Iterator[Row]:
        """Go on from the journal's end to the video's, with the pieces that fit, and then write the files."""
        resumed = journal.count
        for line in journal.lines():
            self._watch.add(line)
        with journal.appending() as append:
            lines = PieceJoiner(self.job, self.results, journal, self._tracker, self._piece_journal)
            for line in lines:
                append({key: value for key, value in line.items() if key != "mark"})
                self._watch.add(line)
                yield line["row"]
        if journal.count == frames_in(journal.flaws.unread):
            self.results.discard_unfinished()
        self._conclude(journal.count, journal.flaws, journal.warning, lines.problem)
        self._write(journal.rows, is_new=True)
        if resumed:
            self.notes.append(f"Resumed after {resumed} frames.")

    def _write(self, rows: Rows, is_new: bool) -> None:
        """The files hold nothing of how the work was shared or interrupted."""
        results, outdated = self.results, self.results.outdated(self._same_result())
        summary = _confidence_summary(rows, self.job.min_score)
        self.about = self._identity() | {
            "video": self.video.path.resolve().name,
            "first_frame": self.job.first,
            **summary,
            "started": self.video.reader.started,
            **self.names._asdict(),
            **{key: self.about[key] for key in FINDINGS},
            "notes": list(self.notes),
            "outdated": list(outdated),
        }
        video, progress = copy.copy(self.video), self._listener.progress
        swaps, job = self.about["possible_swaps"] or [], self.job
        tracked = TrackedVideo(rows, self.names, self._edges, video, job.first, job.min_score, swaps, progress)
        if is_new:
            results.write(tracked, self.about, self._loss)
        else:
            results.amend(tracked, summary | {"outdated": list(outdated), "tables_version": RESULT_VERSION})
        for kind, path in outdated.items():
            option = OUTPUTS[kind].option if kind in OUTPUTS else None  # A later zoo may have more kinds.
            remedy = f" Give {flag(option)} to write it again." if option else ""
            self.notes.append(f"{path} shows an earlier run.{remedy}")


def _confidence_summary(rows: Rows, min_score: float) -> dict[str, Any]:
    """A frame is of low confidence if an animal was not found in it, or the mean of its parts' scores is low."""
    count = low = 0
    for row in rows():
        count += 1
        low += not all(row["found"]) or any(sum(scores) < min_score * len(scores) for scores in row["scores"])
    return {"frames": count, "low_confidence": {"min_score": min_score, "share": low / count}}
