"""The time that a model takes for an image, measured alike for artifacts and for whole pipelines."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence

from PIL import Image

from zoo._core.counting import ceil_div
from zoo._core.records import Progress
from zoo._media.video.single_frames import Still, read_still
from zoo.validation.accuracy.results import Speed
from zoo.validation.accuracy.scoring import Model
from zoo.validation.benchmark.statistics import summarize

_IMAGES = 4
_TURNS, _TURN_SECONDS, _MOST_IN_TURN = 5, 0.1, 64


def time_models(
    models: Sequence[Model], files: Sequence[Still], bit_depth: int | None, progress: Progress
) -> dict[str, Speed]:
    """Time each on a few of the files. They take turns, so that a change in the machine's load falls on all."""
    progress("Timing")
    images = [Image.fromarray(read_still(path, bit_depth)) for path in files[:: ceil_div(len(files), _IMAGES)]]
    counts = [min(math.ceil(_TURN_SECONDS / _seconds(model, images, 2)), _MOST_IN_TURN) for model in models]
    turns: list[list[list[float]]] = [[] for _ in models]
    for _ in range(_TURNS):
        for model, count, own in zip(models, counts, turns, strict=True):
            own.append([1000 * _seconds(model, images, count)])
    latencies = zip(models, map(summarize, turns), strict=True)
    return {model.name: Speed(milliseconds=each.median, low=each.low, high=each.high) for model, each in latencies}


def _seconds(model: Model, images: Sequence[Image.Image], count: int) -> float:
    """One image at a time: an artifact would otherwise run several at once, and a pipeline would not."""
    start = time.perf_counter()
    for image in itertools.islice(itertools.cycle(images), count):
        list(model.predict([image], None))
    return (time.perf_counter() - start) / count
