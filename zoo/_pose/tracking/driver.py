"""`zoo.track_all`: a pipeline on many videos, in this process, on several, or on a cluster."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import ZooError, abridge, unknown
from zoo._core.libraries import quiet, require, usable_cores
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.scaling import Numbers
from zoo._media.video import Video
from zoo._media.video.finding import Recording, find_recordings
from zoo._options.groups import PathLike, TrackOptions
from zoo._options.parsing import listed_paths
from zoo._pose.pipeline.networks import Scaling
from zoo._pose.tracking import tasks
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.layouts import MARS_PARTS, Place, mars_view, name_of, place_for
from zoo._pose.tracking.outputs.results import is_result
from zoo._pose.tracking.progress import ProgressLog
from zoo._pose.tracking.reporting import untrained_notes
from zoo._pose.tracking.tasks import CannotLoad, Finished, Listener, VideoTask

_MOST_WORKERS = 256


@takes(TrackOptions)
def track_all(
    videos: PathLike | Iterable[PathLike],
    detectors: PathLike | Iterable[PathLike] | None = None,
    pose: PathLike | None = None,
    *,
    out: PathLike | None = None,
    view: str | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    piece_frames: int | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    bgr: bool = False,
    progress: Progress | None = None,
    **options: Unpack[TrackOptions],
) -> dict[str, Any]:
    """Track every video in these files, patterns and folders, and mirror their tree under `out`. Return a summary.

    The arguments are those of `zoo track`, and `scheduler` may also be a Dask cluster or client.

    A finished video is skipped, and an unfinished one goes on. If some fail or
    cannot be read whole, the rest is still tracked, and the ZooError has the summary as its `result`.
    """
    job = TrackingJob.parse(detectors, pose, options, Scaling.parse(mean, std, bgr))
    job = _shared_among(job, workers, scheduler, piece_frames)
    recordings = _recordings(listed_paths(videos), view)
    log = ProgressLog([each.path for each in recordings], progress or (lambda _: None))
    work = _plan(job, recordings, None if out is None else Path(out).expanduser(), log)
    with quiet():
        if work and (scheduler or (workers or 1) > 1):
            from zoo._pose.tracking import cluster

            with cluster.connected(scheduler) if scheduler else cluster.local(workers or 1) as client:
                cluster.run_on(client, work, log, piece_frames)
        else:
            _run_here(work, log)
    summary = log.summary()
    _check_whole(summary)
    return summary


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


def _shared_among(job: TrackingJob, workers: int | None, scheduler: Any, piece_frames: int | None) -> TrackingJob:
    if workers is not None and scheduler:
        raise ZooError("Give --workers for this machine or --scheduler for a cluster, not both.")
    if workers is not None and not 1 <= workers <= _MOST_WORKERS:
        raise ZooError(f"--workers must be from 1 to {_MOST_WORKERS}, not {workers}.")
    if piece_frames is not None and piece_frames < 1:
        raise ZooError(f"--piece-frames must be 1 or more, not {piece_frames}.")
    if scheduler or (workers or 1) > 1:
        require("distributed")
    if workers is None and not scheduler:
        return job
    # A cluster's worker runs a task on each of its cores.
    return dataclasses.replace(job, cores=job.settings.threads or (max(usable_cores() // workers, 1) if workers else 1))


def _recordings(names: Sequence[PathLike], view: str | None) -> list[Recording]:
    if view is not None and view.lower() not in MARS_PARTS:
        raise unknown("view", view, MARS_PARTS)
    if not names:
        raise ZooError("Name the videos to track, or their folders.")
    found = find_recordings(names, is_result)
    if view and not (found := [each for each in found if mars_view(each.path) == view.lower()]):
        raise ZooError(f"No video is named as MARS names its {view} view, such as NAME_{view.title()}.seq.")
    return found


def _plan(
    job: TrackingJob, recordings: Sequence[Recording], out: Path | None, log: ProgressLog
) -> dict[int, VideoTask]:
    """Give each video its place. One that has none, or that cannot be opened, is settled at once."""
    if out and out.suffix.lower() == ".json" and (len(recordings) > 1 or job.layout == "mars"):
        raise ZooError(f"--out {out} names one file, which suits one video in zoo's layout. Give a folder.")
    # Some file systems ignore case.
    namesakes = Counter((each.folder, name_of(each.path).lower()) for each in recordings)
    run_id, work, owners = uuid.uuid4().hex, {}, dict[str, Path]()
    for index, (path, folder) in enumerate(recordings):
        try:
            name = name_of(path)
            if namesakes[folder, name.lower()] > 1 and not path.is_dir():
                name += path.suffix.replace(".", "_")
            beside = out is None and job.layout == "mars"
            place = place_for(path, path / ".." if beside else (out or Path()) / folder, job.layout, name)
            place = place._replace(stem=Path(os.path.normpath(place.stem)) if beside else place.stem)
            if (owner := owners.setdefault(str(place.stem).lower(), path)) != path:
                raise ZooError(f"{path} and {owner} would have the same results, {place.stem}.json. Rename one.")
            files = {kind: f"{place.stem}.{kind}" for kind in ("json", *job.kinds)}
            log.expect(index, _expected_frames(path, job), files)
            work[index] = VideoTask(job, run_id, path.absolute(), Place(place.stem.absolute(), place.view))
        except (ZooError, OSError) as error:
            log.settle(index, error)
    return work


def _expected_frames(path: Path, job: TrackingJob) -> int:
    reader = Video(path, job.bit_depth).reader
    expected = reader.expected
    return expected and max(min(expected, job.stop or expected) - max(job.first, reader.first), 1)


def _run_here(work: dict[int, VideoTask], log: ProgressLog) -> None:
    with contextlib.ExitStack() as stack:
        stack.callback(tasks.forget)
        for number, (index, task) in enumerate(work.items()):
            if not number:  # Before the hours that a run may take.
                log.progress("Loading the models")
                for note in untrained_notes(tasks.pipeline_of(task.job, task.run_id)):
                    log.progress(note)
            try:
                result = tasks.begin(task, Listener(functools.partial(log.advance, index, 1), log.progress))
            except CannotLoad:
                raise
            except Exception as error:  # A decoder may raise anything on a damaged file, and the others go on.
                log.settle(index, error)
            else:
                assert isinstance(result, Finished)
                log.settle(index, result)
