"""What every scorer needs of a model, the score that it gives, and the record that scores become."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from PIL import Image

from zoo._core.errors import ZooError
from zoo._core.installed import library_versions
from zoo._core.machine import this_machine
from zoo._core.records import Progress
from zoo._media.video.single_frames import Still, still_hash
from zoo.validation.accuracy.intervals import Resampled, Share
from zoo.validation.accuracy.pixel_error import PartError
from zoo.validation.accuracy.results import (
    CHANCE_NOTE,
    Data,
    Difference,
    Evaluation,
    Loss,
    ModelResult,
    Swap,
    WorstImage,
)

ImageSource = Path | Image.Image
Prediction = dict[str, Any]
"""As `Predictor.predict` gives it."""

WORST_IMAGES = 6
WITH_LABELS = "with --labels FILE (for `zoo tune`, when you build it)"
_REPORT_EVERY = 100


@dataclass(frozen=True)
class Model:
    name: str
    finds: str
    """As a row of the table of tasks says it."""
    predict: Callable[[Iterable[ImageSource], int | None], Iterator[Prediction]]
    """Takes images, and how many results each gets whatever their scores. With None, it predicts as `zoo run` does."""
    names: tuple[str, ...] = ()
    """Of its classes or parts, if it has any."""
    count: int | None = None
    """Of its classes or parts, if its outputs tell."""
    animals: tuple[str, ...] = ()
    """For a pipeline, which gives a pose for each, in this order."""
    has_identities: bool = True
    """False for a pipeline whose animals look alike to it, so that their order means nothing."""
    finds_one_pose: bool = False
    """It gives one pose for any image, so it may be meant for crops."""
    progress: Progress = lambda _: None

    def predictions(self, images: Iterable[ImageSource], count: int, most: int) -> Iterator[Prediction]:
        """One for each image. One that cannot be read ends the run, or the figures would be of other data."""
        for number, prediction in zip(range(count), self.predict(images, most), strict=True):
            if "error" in prediction:
                raise ZooError(f"{prediction['error']} Replace the image, or remove it with its labels.")
            if number % _REPORT_EVERY == 0:
                self.progress(f"Running {self.name}: image {number + 1} of {count}")
            yield prediction


class Mistake(NamedTuple):
    """One of the worst images, with what to draw on it: corners of named boxes, or [animals, parts, (x, y)]."""

    image: Still | None
    title: str
    description: str
    labelled: Any = None
    predicted: Any = None
    wrong: Image.Image | None = None
    """For masks: the pixels that got another class than their label's."""


@dataclass
class Score:
    figures: dict[str, Share | Resampled]
    worst: list[Mistake]
    notes: list[str]
    is_chance: bool
    """It does about as well as guessing, so nothing could be lost."""
    classes: dict[str, float] = field(default_factory=dict)
    parts: dict[str, PartError] = field(default_factory=dict)
    coco: dict[str, float | None] = field(default_factory=dict)
    found: Any = None
    """For poses: which labelled points it gave a position for."""
    crop_margin: float | None = None
    blind: float | None = None
    """For embeddings: the figure of a model that gives the same vector for every image."""
    swaps: list[Swap] | None = None

    def result(self, notes: Sequence[str], **facts: Any) -> ModelResult:
        return ModelResult(
            figures={name: figure.figure() for name, figure in self.figures.items()},
            crop_margin=self.crop_margin,
            parts=self.parts,
            classes=self.classes,
            coco=self.coco,
            swaps=None if self.swaps is None else tuple(self.swaps),
            worst=tuple(WorstImage(picture=each.title, description=each.description) for each in self.worst),
            notes=(*notes, *self.notes, *([CHANCE_NOTE] if self.is_chance else [])),
            **facts,
        )


class Scorer(Protocol):
    """Labelled images of one kind."""

    data: Data
    headline: str

    @property
    def images(self) -> Sequence[Still]: ...

    def check(self, model: Model) -> None:
        """Refuse a model that does not fit the labels, or does not say how it does, before any is run."""

    def score(self, model: Model) -> Score: ...


def fingerprint(labelled: Iterable[tuple[Still, object]], *settings: object) -> str:
    """A hash of the images' content and their labels, wherever they lie."""
    digest = hashlib.sha256(repr(settings).encode())
    for image, labels in labelled:
        digest.update(f"{still_hash(image)} {labels!r}\n".encode())
    return digest.hexdigest()


def evaluation_of(
    data: Data, headline: str, results: Sequence[ModelResult], scores: Sequence[Score], losses: Sequence[Loss]
) -> Evaluation:
    """Return the record of an evaluation, in which each model is compared with the first."""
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
