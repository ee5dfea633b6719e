"""`zoo.track`: a pipeline on one video, a frame at a time."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import ZooError, abridge
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.scaling import Numbers
from zoo._media.video import Video
from zoo._media.video.finding import find_recordings
from zoo._options.groups import PathLike, TrackOptions
from zoo._pose.pipeline.networks import Scaling
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.layouts import place_for
from zoo._pose.tracking.outputs.results import Results, is_result
from zoo._pose.tracking.outputs.tables import blanked
from zoo._pose.tracking.reporting import names_and_edges
from zoo._pose.tracking.run import Run

_REPORT_SECONDS = 2


class Tracking:
    """Made by `zoo.track`: an iterator of one result for each frame.

    A result holds `frame` and its `time` in seconds. For each animal it has `keypoints` [x or y][part] in pixels,
    `scores`, the normalised `bbox`, `bscores`, whether its detector ran (`detected`), and whether that `found` it.
    One that was not found has NaN for its points, scores and box, except in MARS's layout. A frame that cannot be read
    has a result too, in which no animal is found.
    """

    def __init__(self, run: Run) -> None:
        names, _ = names_and_edges(run.pipeline, run.place)
        self.animals, self.parts = list(names.animals), list(names.parts)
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
        self._rows, self._is_for_mars = self._all_rows(run), run.job.layout == "mars"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self

    def __next__(self) -> dict[str, Any]:
        return next(self._rows) if self._is_for_mars else blanked(next(self._rows), math.nan)

    def close(self) -> None:
        """Stop early. With `out`, a later call goes on from here."""
        self._rows.close()

    def _all_rows(self, run: Run) -> Generator[dict[str, Any]]:
        if run.results is None:
            yield from _reported(run.unrecorded_rows(), run)
        else:
            with run.results.locked():
                journal = run.open_journal()
                yield from journal.rows()
                yield from _reported(run.recorded_rows(journal), run)
            self.files = run.results.files
        self.truncated, self.unread, self.damaged = (run.about[key] for key in ("truncated", "unread", "damaged"))


def _reported(rows: Iterator[dict[str, Any]], run: Run) -> Iterator[dict[str, Any]]:
    began = reported = time.monotonic()
    total = f" of {declared}" if (declared := run.job.stop or run.video.reader.declared) else ""
    for count, row in enumerate(rows, 1):
        if (now := time.monotonic()) > reported + _REPORT_SECONDS:
            reported = now
            run.progress(f"Frame {row['frame'] + 1}{total}, {count / (now - began):.1f} a second")
        yield row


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
    job, path = TrackingJob.parse(detectors, pose, options, Scaling.parse(mean, std, bgr)), Path(video).expanduser()
    if out is None and job.layout == "mars":
        out = path.absolute().parent
    if out is None and job.kinds != ("csv",):
        raise ZooError("An annotated video and DeepLabCut's table need `out`.")
    if path.is_dir() and path not in (inside := [each.path for each in find_recordings([path], is_result)]):
        raise ZooError(
            f"{path} is a folder of videos ({abridge([each.name for each in inside], 3)}). Use zoo.track_all."
        )
    frames, progress = Video(path, job.bit_depth), progress or (lambda _: None)
    place = place_for(path, Path(out).expanduser(), job.layout) if out else None
    if place:
        progress(f"Reading {path.name}")
        Results(place.stem, frames, job.kinds, job.overwrite).check_replaceable()
    run = Run(job, job.open(progress), frames, place)
    run.progress = progress
    if place:
        run.check_replaceable()
    return Tracking(run)
