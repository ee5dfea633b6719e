"""From scores to the record of an evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from zoo._core.installed import library_versions
from zoo._core.machine import this_machine
from zoo.validation.accuracy.results import Data, Difference, Evaluation, Loss, ModelResult, WorstImage
from zoo.validation.accuracy.scoring import Score

_CHANCE = "It does about as well as guessing. Check its weights, its --mean and --std, and its labels."


def result_of(score: Score, notes: Sequence[str], **facts: Any) -> ModelResult:
    return ModelResult(
        figures={name: figure.figure() for name, figure in score.figures.items()},
        crop_margin=score.crop_margin,
        parts=score.parts,
        classes=score.classes,
        coco=score.coco,
        worst=tuple(WorstImage(picture=each.title, description=each.description) for each in score.worst),
        notes=(*notes, *score.notes, *([_CHANCE] if score.is_chance else [])),
        **facts,
    )


def evaluation_of(
    data: Data, headline: str, results: Sequence[ModelResult], scores: Sequence[Score], losses: Sequence[Loss]
) -> Evaluation:
    """Each model is set against the first."""
    differences = [
        Difference(
            **figure.minus(scores[0].figures[name]).model_dump(),
            model=result.model,
            baseline=results[0].model,
            figure=name,
        )
        for result, score in zip(results[1:], scores[1:], strict=True)
        for name, figure in score.figures.items()
        if name in scores[0].figures
    ]
    return Evaluation(
        data=data,
        headline=headline,
        machine=this_machine(),
        libraries=library_versions(),
        results=tuple(results),
        differences=tuple(differences),
        losses=tuple(losses),
    )
