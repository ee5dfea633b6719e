"""The steps of tracking a video, which run in this process or on a worker. Each can be repeated without harm."""

from __future__ import annotations

import copy
import dataclasses
import functools
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core.errors import NotInstalled, ZooError
from zoo._core.installed import not_installed
from zoo._media.video import Video
from zoo._pose.pipeline.loading import LoadedPipeline
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.layouts import Destination
from zoo._pose.tracking.outputs.results import Results
from zoo._pose.tracking.piece_tracker import Piece, split_into_pieces
from zoo._pose.tracking.run import Listener, SavedRun

_LOCK_SECONDS = 5
_loading = threading.Lock()


class CannotLoad(ZooError):
    """The models are at fault, so no other video would fare better."""


@dataclass(frozen=True)
class VideoTask:
    job: TrackingJob
    run_id: str
    """Tells this command from an earlier one, whose models a worker may still hold."""
    video: Path
    destination: Destination
    known: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The video's hashes, once one worker has read it whole."""


class Split(NamedTuple):
    task: VideoTask
    pieces: list[Piece]


class Finished(NamedTuple):
    about: dict[str, Any]
    notes: list[str]
    was_there: bool


@functools.lru_cache(maxsize=1)
def _loaded(job: TrackingJob, _run_id: str) -> LoadedPipeline:
    try:
        return job.open()
    except ModuleNotFoundError as error:
        raise CannotLoad(str(not_installed(error.name or ""))) from error
    except ZooError as error:
        raise CannotLoad(str(error)) from error


def pipeline_of(job: TrackingJob, run_id: str) -> LoadedPipeline:
    """Loaded once in each process."""
    with _loading:
        return _loaded(dataclasses.replace(job, restart=False), run_id)


def forget() -> None:
    _loaded.cache_clear()
    _opened.cache_clear()


@functools.lru_cache(maxsize=2)
def _opened(path: Path, bit_depth: int | None, _run_id: str) -> Video:
    """Listing a folder of frames can take as long as a piece of it."""
    try:
        return Video(path, bit_depth)
    except NotInstalled as error:
        raise CannotLoad(str(error)) from error


def _run_of(task: VideoTask, listener: Listener) -> SavedRun:
    video = copy.copy(_opened(task.video, task.job.bit_depth, task.run_id))
    vars(video).update(task.known)
    if not task.known:  # Before the models are loaded, which takes longer.
        Results(task.destination.stem, video, task.job.kinds, task.job.overwrite).check_replaceable()
    return SavedRun(task.job, pipeline_of(task.job, task.run_id), video, listener, task.destination)


def begin(
    task: VideoTask, listener: Listener, may_split: bool = False, piece_frames: int | None = None
) -> Finished | Split:
    """Finish the video, unless it is better shared among the workers."""
    run = _run_of(task, listener)
    with run.results.locked(seconds=_LOCK_SECONDS):
        if run.reuse():
            return Finished(run.about, run.notes, was_there=True)
        journal = run.open_journal()
        if may_split and (pieces := split_into_pieces(run.job, run.video, journal.count, piece_frames)):
            known = {"sha256": run.video.sha256, "outline": run.video.outline, "reading": run.video.reading}
            job = dataclasses.replace(task.job, restart=False)
            return Split(dataclasses.replace(task, job=job, known=known), pieces)
        run.finish(journal)
    return Finished(run.about, run.notes, was_there=False)


def track_piece(task: VideoTask, listener: Listener, piece: Piece) -> None:
    run = _run_of(task, listener)
    with run.results.locked(piece.start, _LOCK_SECONDS):
        run.track_piece(piece)


def join(task: VideoTask, listener: Listener) -> Finished:
    """What a piece lacks is tracked here, so a piece that failed fails here too, in its turn."""
    run = _run_of(task, listener)
    with run.results.locked(seconds=_LOCK_SECONDS):
        # Without its journal, a worker that was lost has written the files already.
        if run.results.journal.exists() or not run.reuse():
            run.finish(run.open_journal())
    return Finished(run.about, run.notes, was_there=False)
