"""What a run says about its results: names, notes, a summary and the annotated video."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from zoo._core.errors import ZooError, abridge
from zoo._core.records import Array
from zoo._inference.drawing import Canvas
from zoo._media.video import Video
from zoo._media.video.writing import write_video
from zoo._pose.pipeline.loading import LoadedPipeline
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.journal import Flaws
from zoo._pose.tracking.outputs.layouts import MARS_PARTS, MARS_TOP_EDGES, MARS_TOP_PARTS, Place
from zoo._pose.tracking.outputs.tables import Names, Row, Rows

Edges = Sequence[tuple[int, int]]


def untrained_notes(pipeline: LoadedPipeline) -> list[str]:
    return [f"{n.path} is untrained: its answers mean nothing." for n in pipeline.networks if not n.is_trained]


def first_notes(pipeline: LoadedPipeline, video: Video) -> list[str]:
    return [*untrained_notes(pipeline), *pipeline.notes, *filter(None, [video.reader.note])]


def check_view(pipeline: LoadedPipeline, video: Video, place: Place | None) -> None:
    view, count = place and place.view, len(pipeline.parts)
    if view and count != MARS_PARTS[view] and count in MARS_PARTS.values():
        raise ZooError(
            f"{video.path} is a {view} view, for which MARS has {MARS_PARTS[view]} parts, and this pose model gives "
            f"the other view's {count}. --view keeps to the videos of one view."
        )


def frames_in(ranges: Sequence[Sequence[int]]) -> int:
    return sum(stop - start for start, stop in ranges)


def flaw_notes(video: Video, flaws: Flaws) -> list[str]:
    def listed(ranges: Sequence[Sequence[int]]) -> str:
        names = [str(start) if stop == start + 1 else f"{start} to {stop - 1}" for start, stop in ranges]
        return f"{frames_in(ranges)} of the frames of {video.path.name} ({abridge(names)})"

    notes = []
    if flaws.unread:
        notes.append(
            f"{listed(flaws.unread)} are missing or unreadable, and have no poses. {flaws.cause or ''}".strip()
        )
    if flaws.damaged:
        notes.append(f"{listed(flaws.damaged)} were decoded from damaged data, so their poses may be wrong.")
    return notes


def names_and_edges(pipeline: LoadedPipeline, place: Place | None) -> tuple[Names, Edges]:
    """A top view's seven parts are MARS's, unless the pipeline names them."""
    is_unnamed = not (pipeline.description.parts or pipeline.pose.labels)
    if place and place.view == "top" and is_unnamed and len(pipeline.parts) == len(MARS_TOP_PARTS):
        return Names(pipeline.animals, MARS_TOP_PARTS), MARS_TOP_EDGES
    return Names(pipeline.animals, pipeline.parts), pipeline.edges


def summary(rows: Rows, min_score: float) -> dict[str, Any]:
    """A frame is of low confidence if an animal was not found in it, or the mean of its parts' scores is low."""
    count = low = 0
    for row in rows():
        count += 1
        low += not all(row["found"]) or any(sum(scores) < min_score * len(scores) for scores in row["scores"])
    return {"frames": count, "low_confidence": {"min_score": min_score, "share": low / count}}


def write_annotated(rows: Rows, path: Path, video: Video, job: TrackingJob, names: Names, edges: Edges) -> None:
    def annotated(row: Row, frame: Array) -> Image.Image:
        canvas = Canvas(np.ascontiguousarray(frame))
        for animal in np.flatnonzero(row["found"]).tolist():
            box, points, scores = (row[key][animal] for key in ("bbox", "keypoints", "scores"))
            canvas.box(np.multiply(box, frame.shape[1::-1] * 2).tolist(), names.animals[animal], animal)
            sure = {
                part: point for part, point in enumerate(zip(*points, strict=True)) if scores[part] >= job.min_score
            }
            canvas.pose(sure, edges, animal)
        return canvas.image

    pairs = zip(rows(), video.read(job.first), strict=False)
    drawn, timed = itertools.tee((row, frame.pixels) for row, frame in pairs if frame.pixels is not None)
    rate = video.reader.rate
    times = (float(row["frame"] / rate) if row["time"] is None else row["time"] for row, _ in timed)
    write_video(itertools.starmap(annotated, drawn), path, rate, times)
