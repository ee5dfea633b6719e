"""Evaluating models on labelled pictures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from zoo._core.errors import ZooError, summary
from zoo._core.files import location_hash
from zoo._core.records import Progress
from zoo._evaluation.animals import AnimalNames
from zoo._evaluation.opening import Entrant, open_entrants
from zoo._media.images.reading import read_picture
from zoo._options.groups import EvaluateOptions, LoadOptions
from zoo._options.labelled_data import Labels
from zoo._store import accuracy_files
from zoo.validation.accuracy.loss import Baseline, MaxLoss
from zoo.validation.accuracy.results import Evaluation, Speed
from zoo.validation.accuracy.scoring import Score, Scorer
from zoo.validation.accuracy.speed import time_models
from zoo.validation.accuracy.summing_up import evaluation_of, result_of

_TIMED_PICTURES = 4


def evaluate_models(
    paths: Sequence[Path],
    labels: Labels,
    options: EvaluateOptions,
    animals: AnimalNames,
    speed: bool,
    report: Path | None,
    progress: Progress,
) -> tuple[Evaluation, list[Score]]:
    """The first model is the baseline. All that can be refused is, before any model is run."""
    max_loss = None if options["max_loss"] is None else MaxLoss.parse(options["max_loss"])
    loading: Any = {name: options.get(name) for name in LoadOptions.__annotations__}
    entrants = open_entrants(paths, loading, progress)
    renamed = animals.applied([entrant.model.animals for entrant in entrants])
    models = [replace(entrant.model, animals=own) for entrant, own in zip(entrants, renamed, strict=True)]
    if other := next((model for model in models if model.finds != models[0].finds), None):
        raise ZooError(
            f"{models[0].name} finds {models[0].finds} and {other.name} finds {other.finds}. Evaluate them apart."
        )
    if max_loss and len(models) < 2:
        raise ZooError("--max-loss needs a model to compare with. Name it first, or give it as --against.")
    if labels.crop not in ("unset", None) and all(model.animals for model in models):
        raise ZooError("--margin is for a pose model alone. A pipeline cuts its own crops.")
    progress(f"Reading {labels.name}")
    scorer = labels.scorer(models[0].finds)
    for model in models:
        scorer.check(model)
    if max_loss:
        max_loss.check_fits(scorer.headline)
    if report:
        ids = [value for each in entrants for value in (each.sha256, location_hash(each.path))]
        accuracy_files.check_report(report, scorer.data, ids, options["overwrite"])

    scores = [scorer.score(models[0])]
    baseline = Baseline(models[0].name, scorer, scores[0], max_loss) if max_loss else None
    scores += map(scorer.score, models[1:])
    speeds = _speeds(entrants, scorer, labels.bit_depth, progress) if speed else {}
    results = [
        result_of(
            score,
            [*entrant.notes, *animals.notes(entrant.model.animals)],
            model=entrant.model.name,
            sha256=entrant.sha256,
            location_hash=location_hash(entrant.path),
            precision=entrant.precision,
            runtime=entrant.runtime,
            device=entrant.device,
            speed=speeds.get(entrant.model.name),
        )
        for entrant, score in zip(entrants, scores, strict=True)
    ]
    losses = [baseline.loss_of(m.name, score) for m, score in zip(models[1:], scores[1:], strict=True) if baseline]
    evaluation = evaluation_of(scorer.data, scorer.headline, results, scores, losses)
    _keep_in_builds(evaluation, entrants, options["overwrite"], progress)
    return evaluation, scores


def _speeds(entrants: Sequence[Entrant], scorer: Scorer, bit_depth: int | None, progress: Progress) -> dict[str, Speed]:
    if not (models := [entrant.model for entrant in entrants if entrant.is_timed]):
        return {}
    progress("Timing")
    spread = scorer.pictures[:: -(-len(scorer.pictures) // _TIMED_PICTURES)]
    pictures = [Image.fromarray(read_picture(path, bit_depth)) for path in spread]
    return {model.name: speed for model, speed in zip(models, time_models(models, pictures), strict=True)}


def _keep_in_builds(evaluation: Evaluation, entrants: Sequence[Entrant], overwrite: bool, progress: Progress) -> None:
    """A folder that cannot be written to does not cost the figures."""
    for folder in dict.fromkeys(entrant.home for entrant in entrants if entrant.home):
        own = tuple(result for result, each in zip(evaluation.results, entrants, strict=True) if each.home == folder)
        try:
            accuracy_files.keep_in_build(evaluation.model_copy(update={"results": own}), folder, overwrite)
        except (ZooError, OSError) as error:
            progress(f"The figures are not kept in {folder}: {summary(error)}")
