"""The time that a model takes for an image, measured alike for artifacts and for whole pipelines."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence

from PIL import Image

from zoo.validation.accuracy.results import Speed
from zoo.validation.accuracy.scoring import Model
from zoo.validation.benchmark.statistics import summarize

_TURNS, _TURN_SECONDS, _MOST_IN_TURN = 5, 0.1, 64


def time_models(models: Sequence[Model], images: Sequence[Image.Image]) -> list[Speed]:
    """The models take turns, so that a change in the machine's load falls on all of them."""
    counts = [min(math.ceil(_TURN_SECONDS / _seconds(model, images, 2)), _MOST_IN_TURN) for model in models]
    turns: list[list[list[float]]] = [[] for _ in models]
    for _ in range(_TURNS):
        for model, count, own in zip(models, counts, turns, strict=True):
            own.append([1000 * _seconds(model, images, count)])
    return [Speed(milliseconds=each.median, low=each.low, high=each.high) for each in map(summarize, turns)]


def _seconds(model: Model, images: Sequence[Image.Image], count: int) -> float:
    """One image at a time: an artifact would otherwise run several at once, and a pipeline would not."""
    start = time.perf_counter()
    for image in itertools.islice(itertools.cycle(images), count):
        list(model.predict([image], None))
    return (time.perf_counter() - start) / count
