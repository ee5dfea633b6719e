"""Comparing tracking results of one video."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from zoo._commands.options import EvaluateOptions
from zoo._commands.scoring.labels import Labels
from zoo._core.errors import ZooError
from zoo._core.options import flag
from zoo._store.tracks.reading import read_tracks
from zoo.validation.accuracy.results import Data, Evaluation
from zoo.validation.accuracy.scoring import Score
from zoo.validation.accuracy.summing_up import evaluation_of, result_of
from zoo.validation.accuracy.tracks import compare_tracks

_AGREEMENT = "These are distances between two results. They do not say which is right: that takes labels."


def evaluate_tracks(
    paths: Sequence[Path], against: Path, labels: Labels, options: EvaluateOptions
) -> tuple[Evaluation, list[Score]]:
    given = [name for name, value in options.items() if value is not None and value is not False]
    if idle := [name for name in given if name not in ("frames", "only", "data")]:
        raise ZooError(f"{flag(idle[0])} is for models on labelled pictures, which --data names.")
    reference, others = read_tracks(against), list(map(read_tracks, dict.fromkeys(paths)))
    lengths = [len(each.points) for each in (reference, *others)]
    if len(set(lengths)) > 1 and (labels.frames.stop is None or min(labels.frames.start or 0, labels.frames.stop) < 0):
        odd = next(each for each in others if len(each.points) != lengths[0])
        raise ZooError(
            f"{odd.path} has {len(odd.points)} frames and {reference.path} has {lengths[0]}. "
            f"If they start at the same frame, compare what both have with --frames 0:{min(lengths)}."
        )
    chosen = labels.chosen(range(min(lengths)))
    frames = range(chosen[0], chosen[-1] + 1)
    scores = [compare_tracks(each, reference, frames, labels.only, labels.within) for each in others]
    data = Data(
        name=str(reference.path),
        kind="tracks",
        sha256=hashlib.sha256(repr((reference.sha256, frames, labels.only, labels.within)).encode()).hexdigest(),
        pictures=len(frames),
        within=labels.within,
        notes=(_AGREEMENT,),
    )
    results = [
        result_of(score, [], model=str(each.path), sha256=each.sha256)
        for each, score in zip(others, scores, strict=True)
    ]
    return evaluation_of(data, "mean_error", results, scores, []), scores
