"""Evaluating models on labelled images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from zoo._core.errors import ZooError, summary
from zoo._core.files import location_hash
from zoo._core.records import Progress
from zoo._evaluation.animals import AnimalNames
from zoo._evaluation.opening import OpenedModel
from zoo._options.labelled_data import LabelledData
from zoo._store import accuracy_files
from zoo.validation.accuracy.loss import Baseline, MaxLoss
from zoo.validation.accuracy.results import Evaluation
from zoo.validation.accuracy.scoring import Score, evaluation_of
from zoo.validation.accuracy.speed import time_models


def evaluate_models(
    opened_models: Sequence[OpenedModel],
    labels: LabelledData,
    max_loss: MaxLoss | None,
    animals: AnimalNames,
    speed: bool,
    report: Path | None,
    overwrite: bool,
    progress: Progress,
) -> tuple[Evaluation, list[Score]]:
    """The first model is the baseline. All that can be refused is, before any model is run."""
    renamed = animals.applied([opened.model.animals for opened in opened_models])
    models = [
        replace(
            each.model, animals=own, has_identities=each.model.has_identities or animals.pairs_any(each.model.animals)
        )
        for each, own in zip(opened_models, renamed, strict=True)
    ]
    if other := next((model for model in models if model.finds != models[0].finds), None):
        raise ZooError(
            f"{models[0].name} finds {models[0].finds} and {other.name} finds {other.finds}. Evaluate them apart."
        )
    if max_loss and len(models) < 2:
        raise ZooError("--max-loss needs a model to compare with. Name it first, or give it as --against.")
    if models[0].finds == "embeddings" and len(models) < 2:
        raise ZooError("Embeddings are compared with another model's. Name that first, or give it as --against.")
    if labels.crop not in ("unset", None) and all(model.animals for model in models):
        raise ZooError("--margin is for a pose model alone. A pipeline cuts its own crops.")
    progress(f"Reading {labels.name}")
    scorer = labels.scorer(models[0].finds)
    for model in models:
        scorer.check(model)
    if max_loss:
        max_loss.check_fits(scorer.headline)
    if report:
        ids = [value for each in opened_models for value in (each.sha256, location_hash(each.path))]
        accuracy_files.check_report(report, scorer.data, ids, overwrite)

    scores = [scorer.score(models[0])]
    baseline = Baseline(models[0].name, scorer, scores[0], max_loss) if max_loss else None
    scores += map(scorer.score, models[1:])
    timed = [opened.model for opened in opened_models if opened.is_timed]
    speeds = time_models(timed, scorer.images, labels.bit_depth, progress) if speed and timed else {}
    results = [
        score.result(
            [*opened.notes, *animals.notes(opened.model.animals)],
            model=opened.model.name,
            sha256=opened.sha256,
            location_hash=location_hash(opened.path),
            size=opened.size,
            precision=opened.precision,
            runtime=opened.runtime,
            device=opened.device,
            speed=speeds.get(opened.model.name),
        )
        for opened, score in zip(opened_models, scores, strict=True)
    ]
    losses = [baseline.loss_of(m.name, score) for m, score in zip(models[1:], scores[1:], strict=True) if baseline]
    evaluation = evaluation_of(scorer.data, scorer.headline, results, scores, losses)
    _keep_in_builds(evaluation, opened_models, overwrite, progress)
    return evaluation, scores


def _keep_in_builds(
    evaluation: Evaluation, opened_models: Sequence[OpenedModel], overwrite: bool, progress: Progress
) -> None:
    """A folder that cannot be written to does not cost the figures."""
    homes = [opened.home for opened in opened_models]
    if evaluation.data.kind == "embeddings":  # The first model's cosine to itself says nothing.
        homes[0] = None
    for folder in filter(None, dict.fromkeys(homes)):
        own = tuple(result for result, home in zip(evaluation.results, homes, strict=True) if home == folder)
        try:
            accuracy_files.keep_in_build(evaluation.model_copy(update={"results": own}), folder, overwrite)
        except (ZooError, OSError) as error:
            progress(f"The figures are not kept in {folder}: {summary(error)}")
