"""`zoo.track` and `zoo.track_all`: a pipeline on one video, a frame at a time, or on many."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.scaling import Numbers
from zoo._options.groups import PathLike, TrackOptions
from zoo._options.parsing import listed_paths
from zoo._options.per_command import TrackAllOptions
from zoo._pose.pipeline.networks import Scaling
from zoo._pose.tracking.driver import Sharing, Tracking, track_video, track_videos
from zoo._pose.tracking.job import TrackingJob


@takes(TrackOptions)
def track(
    video: PathLike,
    detectors: PathLike | Iterable[PathLike] | None = None,
    pose: PathLike | None = None,
    *,
    out: PathLike | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    bgr: bool = False,
    progress: Progress | None = None,
    **options: Unpack[TrackOptions],
) -> Tracking:
    """Track a pipeline's animals, or one for each detector, through a video file or a folder of frames.

    The arguments are those of `zoo track`, and `track_all` takes many videos. Nothing is written without `out`, unless
    the layout is MARS's. A run that was interrupted goes on where it stopped, and the iterator still starts at the
    first frame. Only `overwrite` replaces the results of another video, of other models, or of more frames.
    """
    job = TrackingJob.parse(detectors, pose, options, Scaling.parse(mean, std, bgr))
    folder = Path(out).expanduser() if out else None
    return track_video(job, Path(video).expanduser(), folder, progress or (lambda _: None))


@takes(TrackAllOptions)
def track_all(
    videos: PathLike | Iterable[PathLike],
    detectors: PathLike | Iterable[PathLike] | None = None,
    pose: PathLike | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[TrackAllOptions],
) -> dict[str, Any]:
    """Track every video in these files, patterns and folders, and mirror their tree under `out`. Return a summary.

    The arguments are those of `zoo track`, and `scheduler` may also be a Dask cluster or client.

    A finished video is skipped, and an unfinished one goes on. If some fail or cannot be read whole, the rest is still
    tracked, and the ZooError has the summary as its `result`.
    """
    scaling = Scaling.parse(options["mean"], options["std"], options["bgr"])
    job = TrackingJob.parse(detectors, pose, options, scaling)
    folder = None if options["out"] is None else Path(options["out"]).expanduser()
    sharing = Sharing(options["workers"], options["scheduler"], options["piece_frames"])
    return track_videos(job, listed_paths(videos), options["view"], folder, sharing, progress or (lambda _: None))
