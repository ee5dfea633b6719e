"""A copy of the video with each animal's box, skeleton and confident parts drawn on it."""

from __future__ import annotations

import itertools
from pathlib import Path

import numpy as np
from PIL import Image

from zoo._core.records import Array
from zoo._inference.results.drawing import Canvas
from zoo._media.video.writing import write_video
from zoo._pose.tracking.outputs.tables import Row, TrackedVideo


def write_annotated_video(tracked: TrackedVideo, path: Path) -> None:
    tracked.progress(f"Drawing the poses on {tracked.video.path.name}")
    pairs = zip(tracked.rows(), tracked.video.read(tracked.first_frame), strict=False)
    drawn, timed = itertools.tee((row, frame.pixels) for row, frame in pairs if frame.pixels is not None)
    rate = tracked.video.reader.rate
    times = (float(row["frame"] / rate) if row["time"] is None else row["time"] for row, _ in timed)
    unsure = {(name, n) for x in tracked.possible_swaps for name in x["animals"] for n in range(*x["frames"])}
    write_video((_annotated(pixels, row, tracked, unsure) for row, pixels in drawn), path, rate, times)


def _annotated(frame: Array, row: Row, tracked: TrackedVideo, unsure: set[tuple[str, int]]) -> Image.Image:
    canvas = Canvas(np.ascontiguousarray(frame))
    for animal in np.flatnonzero(row["found"]).tolist():
        box, (xs, ys), scores = (row[key][animal] for key in ("bbox", "keypoints", "scores"))
        name = tracked.names.animals[animal]
        is_unsure = (name, row["frame"]) in unsure
        canvas.box(np.multiply(box, frame.shape[1::-1] * 2).tolist(), f"{name}?" if is_unsure else name, animal)
        confident = {part: (xs[part], ys[part]) for part, score in enumerate(scores) if score >= tracked.min_score}
        canvas.pose(confident, tracked.edges, animal)
    return canvas.image
