"""Letting a pipeline label frames. The result is a DeepLabCut project, which can be looked at and corrected."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from zoo._core.errors import ZooError
from zoo._core.libraries import library
from zoo._core.records import Array, Progress
from zoo._core.text import escape_formula
from zoo._pose.pipeline.loading import LoadedPipeline
from zoo._pose.training.folder import MODEL_LABELLED
from zoo._pose.training.footage import CandidateFrame, Footage, most_different_first

_CANDIDATES, _LEAST_FRAMES, _MOST_FRAMES = 2400, 40, 1000
_AT_ONCE = 4
_SURE_SHARE, _LEAST_SCORE = 0.5, 0.05
"""A point is kept if its score is this share of what is usual for its part, and at least the second."""


def label(
    teacher: LoadedPipeline, footage: Footage, folder: Path, has_time: Callable[[], bool], progress: Progress
) -> None:
    """Write the project into `folder`. A slow teacher labels fewer frames."""
    if untrained := [network.path for network in teacher.networks if not network.is_trained]:
        raise ZooError(f"{untrained[0]} is untrained, so the teacher has nothing to teach. Build it with --weights.")
    waiting = most_different_first(footage.candidates(_CANDIDATES, progress))
    chosen, estimates = list[CandidateFrame](), []
    while len(chosen) < _LEAST_FRAMES or (len(chosen) < _MOST_FRAMES and has_time()):
        if not (chunk := [candidate for _, candidate in zip(range(_AT_ONCE), waiting, strict=False)]):
            break
        estimates.append(teacher.estimate([np.asarray(Image.open(io.BytesIO(each.jpeg))) for each in chunk]))
        chosen += chunk
        if len(chosen) % 100 == 0 or len(chosen) == _AT_ONCE:
            progress(f"The teacher has labelled {len(chosen)} frames")
    if not chosen:
        raise ZooError("The data holds no frame for --teacher to label, other than those of --test.")
    points, scores, _, box_scores = (np.concatenate(each) for each in zip(*estimates, strict=True))
    is_sure = scores >= np.maximum(_SURE_SHARE * np.median(scores, axis=(0, 1)), _LEAST_SCORE)
    # An animal that is there and unlabelled would be taught as background, so such a frame goes whole.
    is_usable = ((box_scores > 0) & (is_sure.mean(axis=2) >= 0.5)).all(axis=1)
    if is_usable.sum() < len(chosen) / 4:
        raise ZooError(
            f"The teacher is sure of every animal in only {is_usable.sum()} of {len(chosen)} frames. "
            "See with `zoo track --annotate` whether it suits these videos."
        )
    points[~is_sure] = np.nan
    frames = sorted(((chosen[i], points[i]) for i in np.flatnonzero(is_usable)), key=lambda frame: frame[0][:2])
    _write_project(teacher, footage.names, frames, folder)


def _write_project(
    teacher: LoadedPipeline, sources: Sequence[str], frames: Sequence[tuple[CandidateFrame, Array]], folder: Path
) -> None:
    columns = [
        (MODEL_LABELLED, animal, part, xy) for animal in teacher.animals for part in teacher.parts for xy in "xy"
    ]
    headings = zip(("scorer", "individuals", "bodyparts", "coords"), zip(*columns, strict=True), strict=True)
    header = [[heading, *map(escape_formula, cells)] for heading, cells in headings]
    for source in dict.fromkeys(candidate.source for candidate, _ in frames):
        inside, rows = f"labeled-data/{source + 1:03}-{sources[source]}", []
        (folder / inside).mkdir(parents=True)
        for candidate, points in frames:
            if candidate.source == source:
                name = f"{inside}/img{candidate.number:07}.jpg"
                (folder / name).write_bytes(candidate.jpeg)
                rows.append([name, *("" if np.isnan(x) else f"{x:.2f}" for x in points.ravel())])
        with (folder / inside / f"CollectedData_{MODEL_LABELLED}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([*header, *rows])
    configuration = {
        "scorer": MODEL_LABELLED,
        "identity": teacher.description.has_identities,
        "skeleton": list(map(list, teacher.description.skeleton)),
    }
    (folder / "config.yaml").write_text(library("yaml").safe_dump(configuration), "utf-8")
