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
from zoo.validation.accuracy.tracks import Tracks, compare_tracks

_AGREEMENT = "These are distances between two results. They do not say which is right: that takes labels."


def evaluate_tracks(
    paths: Sequence[Path], against: Path, labels: Labels, options: EvaluateOptions
) -> tuple[Evaluation, list[Score]]:
    given = [name for name, value in options.items() if value is not None and value is not False]
    if idle := [name for name in given if name not in ("frames", "only", "data")]:
        raise ZooError(f"{flag(idle[0])} is for models on labelled pictures, which --data names.")
    reference, others = read_tracks(against), list(map(read_tracks, dict.fromkeys(paths)))
    frames = _common_frames(reference, others, labels)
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


def _common_frames(reference: Tracks, others: Sequence[Tracks], labels: Labels) -> range:
    """--frames counts the video's frames, also for a result that starts later."""
    spans = [range(each.first_frame, each.first_frame + len(each.points)) for each in (reference, *others)]
    common = range(max(span.start for span in spans), min(span.stop for span in spans))
    if not common:
        raise ZooError("These results have no frame in common.")
    asked = labels.frames
    if len(set(spans)) > 1 and (asked.stop is None or min(asked.start or 0, asked.stop) < 0):
        odd, span = next(pair for pair in zip(others, spans[1:], strict=True) if pair[1] != spans[0])
        raise ZooError(
            f"{odd.path} has {len(span)} frames and {reference.path} has {len(spans[0])}. "
            f"If they are of one video, compare what both have with --frames {common.start}:{common.stop}."
        )
    if not (chosen := [frame for frame in labels.chosen(range(common.stop)) if frame in common]):
        raise ZooError(f"--frames holds none of the frames that these results share, {common.start}:{common.stop}.")
    return range(chosen[0], chosen[-1] + 1)
