"""`zoo.evaluate`: accuracy against labels, side by side with speed."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import CheckFailed, ZooError
from zoo._core.libraries import quiet
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._evaluation.animals import AnimalNames
from zoo._evaluation.on_labels import evaluate_models
from zoo._evaluation.on_tracks import evaluate_tracks
from zoo._media.images.bit_depth import check_bit_depth
from zoo._options.groups import EvaluateOptions, PathLike
from zoo._options.labelled_data import LabelledData
from zoo._store import accuracy_files
from zoo.validation.accuracy.pixel_error import WITHIN_PIXELS
from zoo.validation.reports import evaluation_page
from zoo.validation.reports.evaluation import as_markdown


@takes(EvaluateOptions)
def evaluate(
    *models: PathLike,
    against: PathLike | None = None,
    animals: str | Mapping[str, str] | None = None,
    within: float = WITHIN_PIXELS,
    speed: bool = True,
    report: PathLike | None = None,
    progress: Progress | None = None,
    **options: Unpack[EvaluateOptions],
) -> dict[str, Any]:
    """Measure artifacts, build folders or pipelines on labelled `data`. Return what evaluation.json holds.

    Each is compared with `against`, or else with the first. Without `data`, all are tracking results of one video. The
    arguments are those of `zoo evaluate`. A loss over `max_loss` raises CheckFailed, with the figures as its `result`.
    """
    if not models:
        raise ZooError("Name the artifacts, build folders or pipelines to evaluate.")
    if not options["data"] and against is None:
        raise ZooError("Give labelled images with --data PATH, or another tracking result with --against RESULT.")
    check_bit_depth(options["bit_depth"])
    labels, progress = LabelledData.parse(options, options["bit_depth"], within), progress or (lambda _: None)
    paths = [Path(path).expanduser() for path in ([] if against is None else [against]) + list(models)]
    folder = Path(report).expanduser() if report is not None else None
    names = AnimalNames.parse(animals)
    with quiet():
        if labels.paths:
            evaluation, scores = evaluate_models(paths, labels, options, names, speed, folder, progress)
        else:
            evaluation, scores = evaluate_tracks(paths[1:], paths[0], labels, options, names)
    document = evaluation.model_dump(mode="json")
    if folder:
        texts = {
            accuracy_files.PAGE: evaluation_page.render(
                evaluation, [score.worst for score in scores], options["bit_depth"]
            ),
            accuracy_files.SUMMARY: as_markdown(evaluation),
        }
        accuracy_files.write_report(evaluation, texts, folder, options["overwrite"])
    if failed := [f"{loss.model} loses too much. {loss}" for loss in evaluation.losses if not loss.passed]:
        raise CheckFailed("\n".join(failed), document)
    return document
