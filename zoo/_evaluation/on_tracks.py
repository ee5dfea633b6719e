"""Comparing tracking results of one video, with each other or with labels."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.files import location_hash
from zoo._core.options import flag
from zoo._core.records import Array
from zoo._evaluation.animals import AnimalNames
from zoo._inference.tasks import TASKS
from zoo._media.labels import LabelSource, label_source, read_labels
from zoo._options.labelled_data import LabelledData
from zoo._options.per_command import EvaluateOptions, ScoringOptions
from zoo.validation.accuracy.labelled.pose_files import pose_files, read_poses
from zoo.validation.accuracy.labelled.public_names import public_paths
from zoo.validation.accuracy.labelled.sleap_instances import SUFFIX
from zoo.validation.accuracy.labelled_tracks import tracks_of_labels
from zoo.validation.accuracy.results import MODEL_LABELLED_NOTE, Data, Evaluation
from zoo.validation.accuracy.scoring import Score, evaluation_of
from zoo.validation.accuracy.tracks import Tracks, compare_tracks

_FOR_TRACKS = ("frames", "only", "data", "pictures", "labels", "overwrite")
_AGREEMENT = "These are distances between two results. They do not say which is right: that takes labels."


def evaluate_tracks(
    paths: Sequence[Path],
    read_tracks: Callable[[Path, str | None], Tracks],
    labels: LabelledData,
    options: EvaluateOptions,
    animals: AnimalNames,
) -> tuple[Evaluation, list[Score]]:
    """Compare them with the labels, or without any the others with the first."""
    given = [name for name, value in options.items() if value is not None and value is not False]
    if idle := [name for name in given if name not in (*ScoringOptions.__annotations__, *_FOR_TRACKS)]:
        raise ZooError(
            f"{flag(idle[0])} is for models on labelled images, which --data names, and not for tracking results."
        )
    if len(labels.paths) > 1:
        raise ZooError("A tracking result is of one video. Give one --data.")
    first, *rest = *labels.paths, *paths
    named = [first, *dict.fromkeys(rest)]
    others = [read_tracks(path, None) for path in named[1:]]
    files = pose_files(first) if labels.paths else []
    if labels.paths and not (len(files) == 1 and files[0].suffix.lower() == SUFFIX):
        reference = tracks_of_labels(first, read_poses(first, labels.images), others[0].video)
    else:
        reference = read_tracks(files[0] if files else first, others[0].video)
    reference, *others = _with_parts([reference, *others], label_source(options["labels"]))
    span = _common_frames(reference, others, labels)
    frames, notes = _compared_frames(reference, span)
    scores = [
        compare_tracks(
            replace(each, animals=own), reference, frames, labels.only, labels.within, animals.pairs_any(each.animals)
        )
        for each, own in zip(others, animals.applied([each.animals for each in others]), strict=True)
    ]
    if reference.labelled is not None and (
        odd := {x.video for x in others if x.video and Path(x.video).stem != Path(reference.video or "").stem}
    ):
        notes.append(
            f"The labels are of {reference.video}, and a result is of {min(odd)}. Check that these are one video."
        )
    files = [each.path for each in (reference, *others)]
    names = public_paths(files, with_folder=[file for file in files if file.parent in named])
    data = Data(
        name=names[reference.path],
        kind="tracks",
        sha256=hashlib.sha256(repr((reference.sha256, span, labels.only, labels.within)).encode()).hexdigest(),
        pictures=len(frames),
        within=labels.within,
        notes=tuple(notes),
    )
    results = [
        score.result(
            animals.notes(each.animals),
            model=names[each.path],
            sha256=each.sha256,
            location_hash=location_hash(each.path),
        )
        for each, score in zip(others, scores, strict=True)
    ]
    return evaluation_of(data, "mean_error", results, scores, []), scores


def _compared_frames(reference: Tracks, span: range) -> tuple[Array, list[str]]:
    """Return their numbers, and what a reader should know of them."""
    if reference.labelled is None:
        return np.arange(span.start, span.stop), [_AGREEMENT]
    count = len(reference.labelled)
    if not len(frames := reference.labelled[slice(*reference.labelled.searchsorted([span.start, span.stop]))]):
        raise ZooError(f"{reference.path} has no labels in frames {span.start}:{span.stop}.")
    notes = [MODEL_LABELLED_NOTE.format(reference.model_labelled, count)] if reference.model_labelled else []
    if len(frames) < count:
        notes.append(f"{count - len(frames)} labelled frames lie outside {span.start}:{span.stop}, and do not count.")
    return frames, notes


def _with_parts(results: list[Tracks], labels: LabelSource | None) -> list[Tracks]:
    """--labels names the parts of the results that name none."""
    if labels is None:
        return results
    if all(each.parts for each in results):
        raise ZooError("--labels is for a result that does not name its parts, and each of these does.")
    return [
        replace(each, parts=each.parts or read_labels(labels, each.points.shape[2], TASKS["heatmaps"]))
        for each in results
    ]


def _common_frames(reference: Tracks, others: Sequence[Tracks], labels: LabelledData) -> range:
    """--frames counts the video's frames, also for a result that starts later."""
    spans = [each.frames for each in (reference, *others)]
    common = range(max(span.start for span in spans), min(span.stop for span in spans))
    if not common:
        raise ZooError("These results have no frame in common.")
    asked = labels.frames
    is_whole = all(each.labelled is None for each in (reference, *others))
    if is_whole and len(set(spans)) > 1 and (asked.stop is None or min(asked.start or 0, asked.stop) < 0):
        odd, span = next(pair for pair in zip(others, spans[1:], strict=True) if pair[1] != spans[0])
        raise ZooError(
            f"{odd.path} has {len(span)} frames and {reference.path} has {len(spans[0])}. "
            f"If they are of one video, compare what both have with --frames {common.start}:{common.stop}."
        )
    end = common.stop if is_whole else max(span.stop for span in spans)
    labels.check_frames(end)
    asked_for = range(end)[asked]
    if not (chosen := range(max(asked_for.start, common.start), min(asked_for.stop, common.stop))):
        raise ZooError(f"--frames holds none of the frames that these results share, {common.start}:{common.stop}.")
    return chosen
