"""`zoo.track`: a pipeline on a video."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from PIL import Image

from zoo._commands.arguments import settings_of
from zoo._commands.choosing import leaves_the_choice
from zoo._commands.loading.pipeline import LoadedPipeline, open_pipeline
from zoo._commands.options import (
    InferenceOptions,
    PathLike,
)
from zoo._core.errors import ZooError
from zoo._core.libraries import library
from zoo._core.options import takes
from zoo._core.records import Array, Progress
from zoo._inference.drawing import Canvas
from zoo._inference.pictures.bit_depth import check_bit_depth
from zoo._inference.tracking.tracker import Mouse, Tracker
from zoo._inference.video import Video, write_video
from zoo._store.pipeline_file import Pipeline, mars_pipeline, read_pipeline
from zoo._store.tracks.journal import Journal
from zoo._store.tracks.results import Results

_QUICK_BATCH = 8
"""On a GPU, and for small networks, starting a run costs much of what the run does."""
_REPORT_SECONDS = 2


class Tracking:
    """Made by `zoo.track`: an iterator of one result for each frame.

    A result holds `frame`, and for each mouse `keypoints` [x or y][part] in pixels, `scores`, the normalised `bbox`,
    `bscores`, and whether it was `detected` in that frame.
    """

    def __init__(self, video: Video, pipeline: LoadedPipeline, results: Results | None, **options: Any) -> None:
        self._video, self._pipeline, self._pose, self._options = video, pipeline, pipeline.pose, options
        self.animals, self.parts = pipeline.animals, pipeline.parts
        """Their names, in the order of each result."""
        self.files: dict[str, Path] = {}
        """What was written, once the last frame has been taken."""
        self.notes = [
            f"{n.path} is untrained: its answers mean nothing." for n in pipeline.networks if not n.is_trained
        ]
        if video.skipped:
            self.notes.append(video.skipped)
        self.truncated = False
        """Whether the video ended early. The notes say why."""
        self._rows = self._recorded(results) if results else self._tracked(0, None, None)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self

    def __next__(self) -> dict[str, Any]:
        return next(self._rows)

    def close(self) -> None:
        """Stop early. With `out`, a later call goes on from here."""
        self._rows.close()  # type: ignore[attr-defined]

    def _tracked(
        self, start: int, state: list[dict[str, Any]] | None, journal: Journal | None
    ) -> Iterator[dict[str, Any]]:
        settings, every, progress = self._pose.runner.settings, self._options["detect_every"], self._options["progress"]
        mice = [Mouse(**saved) for saved in state or [{}] * len(self.animals)]
        is_quick = settings.device != "cpu" or self._pipeline.description.pose.geometry == "centred"
        batch = self._options["batch"] or (_QUICK_BATCH if is_quick else 1)
        lanes, number, began = max(settings.streams, 2), start, time.monotonic()
        reported = began
        with contextlib.ExitStack() as stack:
            stack.callback((pool := ThreadPoolExecutor(lanes)).shutdown, cancel_futures=True)
            tracker, frames = Tracker(self._pipeline.finders, self._pose, pool, lanes, mice), self._video.frames(start)
            for row, after in tracker.following(frames, every) if every > 1 else tracker.every_frame(frames, batch):
                row, number = {"frame": number, **row}, number + 1
                if journal:
                    journal.append(row, after)
                if (now := time.monotonic()) > reported + _REPORT_SECONDS:
                    reported, total = now, f" of {self._video.declared}" if self._video.declared else ""
                    progress(f"Frame {number}{total}, {(number - start) / (now - began):.1f} a second")
                yield row
        if not number:
            raise ZooError(self._video.problem or f"{self._video.path} has no frames.")
        self.truncated = self._video.problem is not None
        self.notes += filter(None, [self._video.warning, self._video.problem])

    def _identity(self) -> dict[str, Any]:
        identity = {
            "video": self._video.outline,
            "video_sha256": self._video.sha256,
            "models": self._pipeline.hashes(),
            "detect_every": self._options["detect_every"],
        }
        if self._options["from_file"]:
            identity["pipeline"] = self._pipeline.description.without_paths()
        if self._video.bit_depth is not None:
            identity["bit_depth"] = int(self._video.bit_depth)
        return identity

    def _recorded(self, results: Results) -> Iterator[dict[str, Any]]:
        with results.locked():
            results.check_replaceable()  # Another run may have ended since `track` was called.
            identity = self._identity()
            journal = Journal(results.journal, identity, self._options["restart"])
            if journal.count:
                self.notes.append(f"Resumed after {journal.count} frames.")
            yield from journal.rows()
            yield from self._tracked(journal.count, journal.state, journal)
            if earlier := results.earlier_annotation:
                self.notes.append(f"{earlier} shows an earlier run. Give --annotate to draw it again.")

            def draw(path: Path) -> None:
                self._options["progress"](f"Drawing {results.files['mp4'].name}")
                write_video(map(self._annotated, journal.rows(), self._video.frames()), path, self._video.rate)

            about = {"video": self._video.path.resolve().name, "truncated": self.truncated, "notes": self.notes}
            writers = {"csv": lambda path: journal.write_csv(path, self.parts), "mp4": draw}
            results.write(journal, identity | about, writers)
        self.files = results.files

    def _annotated(self, row: dict[str, Any], frame: Array) -> Image.Image:
        canvas = Canvas(frame)
        for animal, (box, points) in enumerate(zip(row["bbox"], row["keypoints"], strict=True)):
            canvas.box(np.multiply(box, frame.shape[1::-1] * 2).tolist(), self.animals[animal], animal)
            canvas.pose(dict(enumerate(zip(*points, strict=True))), self._pipeline.edges, animal)
        return canvas.image


def _described(pipeline: PathLike | None, detectors: PathLike | Iterable[PathLike], pose: PathLike | None) -> Pipeline:
    given = [detectors] if isinstance(detectors, str | os.PathLike) else detectors
    paths = [Path(path).expanduser() for path in given]
    if pipeline is None:
        if not paths or pose is None:
            raise ZooError("Tracking needs a --pipeline, or else a --detector for each animal and a --pose model.")
        return mars_pipeline(paths, Path(pose).expanduser())
    if paths:
        raise ZooError("A pipeline names its own detectors. Leave --detector out, or change them in the pipeline file.")
    described = read_pipeline(Path(pipeline).expanduser())
    return described if pose is None else described.with_pose_model(Path(pose).expanduser())


@takes(InferenceOptions)
def track(
    video: PathLike,
    detectors: PathLike | Iterable[PathLike] | None = None,
    pose: PathLike | None = None,
    *,
    pipeline: PathLike | None = None,
    detect_every: int = 1,
    out: PathLike | None = None,
    annotate: bool = False,
    restart: bool = False,
    batch: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[InferenceOptions],
) -> Tracking:
    """Track a pipeline's animals, or one for each detector, through a video file or a folder of frames.

    The arguments are those of `zoo track`. Nothing is written without `out`. With it, a run that was interrupted goes
    on where it stopped, and the iterator still starts at frame 0. Another video's results are never replaced.
    """
    described = _described(pipeline, detectors or (), pose)
    if detect_every < 1 or (batch is not None and batch < 1):
        raise ZooError("--detect-every and --batch must be 1 or more.")
    if detect_every > 1 and pipeline is not None and not described.has_identities:
        raise ZooError("Animals that look alike are kept apart by detecting in every frame. Leave out --detect-every.")
    if annotate:
        library("av")
        if out is None:
            raise ZooError("An annotated video needs `out`.")
    check_bit_depth(options["bit_depth"])
    settings = settings_of(options)
    frames = Video(Path(video).expanduser(), options["bit_depth"])
    progress = progress or (lambda _: None)
    results = Results(Path(out).expanduser(), frames, annotate) if out else None
    if results:
        progress(f"Reading {frames.path.name}")
        results.check_replaceable()
    # Following one animal leaves nothing to run beside it.
    parallel = detect_every == 1 or len(described.animals) > 1
    return Tracking(
        frames,
        open_pipeline(described, settings, leaves_the_choice(options), parallel, progress),
        results,
        from_file=pipeline is not None,
        detect_every=detect_every,
        restart=restart,
        batch=batch,
        progress=progress,
    )
