"""From a job and its videos to their results: one video a frame at a time, or many through an executor."""

from __future__ import annotations

import contextlib
import math
import os
import uuid
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError, abridge, unknown
from zoo._core.libraries import quiet, require
from zoo._core.records import Progress
from zoo._media.video import Video
from zoo._media.video.finding import Recording, find_recordings
from zoo._pose.tracking import tasks
from zoo._pose.tracking.executors.base import Executor, InProcess, Step
from zoo._pose.tracking.executors.dask_cluster import DaskCluster
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.kinds import OUTPUTS
from zoo._pose.tracking.outputs.layouts import MARS_PARTS, Destination, destination_for, mars_view, name_of
from zoo._pose.tracking.outputs.results import Results, is_result
from zoo._pose.tracking.outputs.tables import blanked
from zoo._pose.tracking.progress import ProgressLog
from zoo._pose.tracking.run import FINDINGS, Run, SavedRun
from zoo._pose.tracking.tasks import Split, VideoTask

_MOST_WORKERS = 256


class Tracking:
    """Made by `zoo.track`: an iterator of one result for each frame.

    A result holds `frame` and its `time` in seconds. For each animal it has `keypoints` [x or y][part] in pixels,
    `scores`, the normalised `bbox`, `bscores`, whether its detector ran (`detected`), and whether that `found` it.
    `more_animals` says whether the frame seems to show more than the pipeline has.
    One that was not found has NaN for its points, scores and box, except in MARS's layout. A frame that cannot be read
    has a result too, in which no animal is found.
    """

    def __init__(self, run: Run, files: dict[str, Path]) -> None:
        self.animals, self.parts = list(run.names.animals), list(run.names.parts)
        """Their names, in the order of each result."""
        self.files: dict[str, Path] = {}
        """What was written, once the last frame has been taken."""
        self.notes = run.notes
        self.truncated = False
        """Whether the video ended early. The notes say why."""
        self.unread: list[list[int]] = []
        """The ranges [A, B], without B, of the frames that are missing or cannot be read."""
        self.damaged: list[list[int]] = []
        """Those of the frames that were decoded from damaged data."""
        self.possible_swaps: list[dict[str, Any]] = []
        """The stretches in which `animals` may have been exchanged, each with its `frames`."""
        self.more_animals: list[list[int]] = []
        """The ranges of the frames that show more animals than the pipeline has."""
        self._rows = self._all_rows(run, files)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self

    def __next__(self) -> dict[str, Any]:
        return next(self._rows)

    def close(self) -> None:
        """Stop early. With `out`, a later call goes on from here."""
        self._rows.close()

    def _all_rows(self, run: Run, files: dict[str, Path]) -> Generator[dict[str, Any]]:
        with contextlib.closing(run.rows()) as rows:
            for row in rows:
                yield row if run.job.layout == "mars" else blanked(row, math.nan)
        self.files = files
        vars(self).update({key: run.about[key] for key in FINDINGS})


def track_video(job: TrackingJob, path: Path, out: Path | None, progress: Progress) -> Tracking:
    if out is None and job.layout == "mars":
        out = path.absolute().parent
    if out is None and (options := [option for kind in job.kinds if (option := OUTPUTS[kind].option)]):
        raise ZooError(f"`{options[0]}` writes a file, so it needs `out`.")
    if path.is_dir() and path not in (inside := [each.path for each in find_recordings([path], is_result)]):
        raise ZooError(
            f"{path} is a folder of videos ({abridge([each.name for each in inside], 3)}). Use zoo.track_all."
        )
    video, log = Video(path, job.bit_depth), ProgressLog([path], progress)
    log.expect(0, _expected_frames(video, job), {})
    if out is None:
        return Tracking(Run(job, job.open(progress), video, log.listener(0)), {})
    progress(f"Reading {path.name}")
    destination = destination_for(path, out, job.layout)
    Results(destination.stem, video, job.kinds, job.overwrite).check_replaceable()  # Before the models are loaded.
    run = SavedRun(job, job.open(progress), video, log.listener(0), destination)
    run.check_replaceable()
    return Tracking(run, run.results.files)


@dataclass(frozen=True)
class Sharing:
    """How the work is shared. Without a scheduler or several workers, it is done in this process."""

    workers: int | None
    scheduler: Any
    piece_frames: int | None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler:
            raise ZooError("Give --workers for this machine or --scheduler for a cluster, not both.")
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise ZooError(f"--workers must be from 1 to {_MOST_WORKERS}, not {self.workers}.")
        if self.piece_frames is not None and self.piece_frames < 1:
            raise ZooError(f"--piece-frames must be 1 or more, not {self.piece_frames}.")
        if self.scheduler:
            require("distributed")

    def executor(self, run_id: str, log: ProgressLog) -> Executor:
        if self.scheduler:
            return DaskCluster(self.scheduler, run_id, log)
        if self.workers and self.workers > 1:
            from zoo._pose.tracking.executors.local_processes import LocalProcesses

            return LocalProcesses(self.workers, log)
        return InProcess(log)


def track_videos(
    job: TrackingJob, paths: Sequence[Path], view: str | None, out: Path | None, sharing: Sharing, progress: Progress
) -> dict[str, Any]:
    """Track every video in these files, patterns and folders. Return the summary, or raise it with what went wrong."""
    if sharing.workers or sharing.scheduler:
        job = job.shared_among(sharing.workers)
    recordings, run_id = _recordings(paths, view), uuid.uuid4().hex
    log = ProgressLog([each.path for each in recordings], progress)
    if work := _plan(job, run_id, recordings, out, log):
        with quiet(), contextlib.closing(sharing.executor(run_id, log)) as executor:
            _run_steps(executor, work, sharing.piece_frames, log)
    summary = log.summary()
    _check_whole(summary)
    return summary


def _run_steps(executor: Executor, work: dict[int, VideoTask], piece_frames: int | None, log: ProgressLog) -> None:
    """Begin each video. If that splits it, track its pieces, and after the last one join them."""
    may_split, unfinished_pieces = not isinstance(executor, InProcess), Counter[int]()
    for index, task in work.items():
        executor.submit(Step(index, tasks.begin, task, (may_split, piece_frames)))
    for step, outcome in executor.completed():
        if step.function is tasks.track_piece:
            unfinished_pieces[step.index] -= 1
            if not unfinished_pieces[step.index]:
                executor.submit(Step(step.index, tasks.join, step.task))
        elif isinstance(outcome, Split):
            unfinished_pieces[step.index] = len(outcome.pieces)
            for piece in outcome.pieces:
                executor.submit(Step(step.index, tasks.track_piece, outcome.task, (piece,)))
        else:
            assert outcome is not None
            log.settle(step.index, outcome)


def _recordings(paths: Sequence[Path], view: str | None) -> list[Recording]:
    if view is not None and view.lower() not in MARS_PARTS:
        raise unknown("view", view, MARS_PARTS)
    if not paths:
        raise ZooError("Name the videos to track, or their folders.")
    found = find_recordings(paths, is_result)
    if view and not (found := [each for each in found if mars_view(each.path) == view.lower()]):
        raise ZooError(f"No video is named as MARS names its {view} view, such as NAME_{view.title()}.seq.")
    return found


def _plan(
    job: TrackingJob, run_id: str, recordings: Sequence[Recording], out: Path | None, log: ProgressLog
) -> dict[int, VideoTask]:
    """Give each video its destination. One that has none, or that cannot be opened, is settled at once."""
    if out and out.suffix.lower() == ".json" and (len(recordings) > 1 or job.layout == "mars"):
        raise ZooError(f"--out {out} names one file, which suits one video in zoo's layout. Give a folder.")
    # Some file systems ignore case.
    namesakes = Counter((each.folder, name_of(each.path).lower()) for each in recordings)
    work, owners = {}, dict[str, Path]()
    for index, (path, folder) in enumerate(recordings):
        try:
            name = name_of(path)
            if namesakes[folder, name.lower()] > 1 and not path.is_dir():
                name += path.suffix.replace(".", "_")
            is_beside = out is None and job.layout == "mars"
            parent = Path(os.path.normpath(path / "..")) if is_beside else (out or Path()) / folder
            stem, view = destination_for(path, parent, job.layout, name)
            if (owner := owners.setdefault(str(stem).lower(), path)) != path:
                raise ZooError(f"{path} and {owner} would have the same results, {stem}.json. Rename one.")
            files = {kind: f"{stem}.{kind}" for kind in ("json", *job.kinds)}
            log.expect(index, _expected_frames(Video(path, job.bit_depth), job), files)
            work[index] = VideoTask(job, run_id, path.absolute(), Destination(stem.absolute(), view))
        except (ZooError, OSError) as error:
            log.settle(index, error)
    return work


def _expected_frames(video: Video, job: TrackingJob) -> int:
    expected = video.reader.expected
    return expected and max(min(expected, job.stop or expected) - max(job.first, video.reader.first), 1)


def _check_whole(summary: dict[str, Any]) -> None:
    videos, said = summary["videos"], []
    if failed := [entry["video"] for entry in videos if entry["status"] == "failed"]:
        if len(videos) == 1:
            raise ZooError(videos[0]["error"])
        said.append(f"{len(failed)} of {len(videos)} videos could not be tracked: {abridge(failed)}.")
    if flawed := [entry["video"] for entry in videos if any(map(entry.get, ("truncated", "unread", "damaged")))]:
        said.append(
            f"Frames are missing or damaged in {abridge(flawed)}. The results hold the rest. "
            "If there is a sound copy, track that into another --out."
        )
    if said:
        raise ZooError(" ".join(said), summary)
