"""The steps of a night's work, which run in this process or on a worker. Each can be repeated without harm."""

from __future__ import annotations

import copy
import dataclasses
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core.errors import NotInstalled, ZooError
from zoo._core.installed import not_installed
from zoo._core.records import Progress
from zoo._media.video import Video
from zoo._pose.pipeline.loading import LoadedPipeline
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.layouts import Place
from zoo._pose.tracking.outputs.results import Results
from zoo._pose.tracking.run import Run
from zoo._pose.tracking.stretch import Piece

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
    place: Place
    known: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The video's hashes, once one worker has read it whole."""


class Listener(NamedTuple):
    on_frame: Callable[[], None]
    progress: Progress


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


def _run_of(task: VideoTask, listener: Listener) -> Run:
    video = copy.copy(_opened(task.video, task.job.bit_depth, task.run_id))
    vars(video).update(task.known)
    if not task.known:  # Before the models are loaded, which takes longer.
        Results(task.place.stem, video, task.job.kinds, task.job.overwrite).check_replaceable()
    run = Run(task.job, pipeline_of(task.job, task.run_id), video, task.place)
    run.on_frame, run.progress = listener
    return run


def begin(
    task: VideoTask, listener: Listener, may_split: bool = False, piece_frames: int | None = None
) -> Finished | Split:
    """Finish the video, unless it is better shared among the workers."""
    run = _run_of(task, listener)
    assert run.results
    with run.results.locked(seconds=_LOCK_SECONDS):
        if run.reuse():
            return Finished(run.about, run.notes, was_there=True)
        journal = run.open_journal()
        if may_split and (pieces := run.plan(journal, piece_frames)):
            known = {"sha256": run.video.sha256, "outline": run.video.outline, "reading": run.video.reading}
            return Split(
                dataclasses.replace(task, job=dataclasses.replace(task.job, restart=False), known=known), pieces
            )
        for _ in run.recorded_rows(journal):
            pass
    return Finished(run.about, run.notes, was_there=False)


def track_piece(task: VideoTask, listener: Listener, piece: Piece) -> None:
    run = _run_of(task, listener)
    assert run.results
    with run.results.locked(piece.start, _LOCK_SECONDS):
        run.track_piece(piece)


def join(task: VideoTask, listener: Listener) -> Finished:
    """What a piece lacks is tracked here, so a piece that failed fails here too, in its turn."""
    run = _run_of(task, listener)
    assert run.results
    with run.results.locked(seconds=_LOCK_SECONDS):
        # Without its journal, a worker that was lost has written the files already.
        if run.results.journal.exists() or not run.reuse():
            for _ in run.recorded_rows(run.open_journal()):
                pass
    return Finished(run.about, run.notes, was_there=False)
