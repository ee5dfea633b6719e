"""One score for each class. The last output holds probabilities, or else logits."""

from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array, Shape
from zoo._inference.postprocessing.findings import Labels, is_distribution, softmax


def fits(shapes: Sequence[Shape]) -> bool:
    vectors = {tuple(size for size in shape if size != 1) for shape in shapes}
    return len(shapes) <= 2 and [len(vector) for vector in vectors] == [1]


def label_count(shapes: Sequence[Shape], channels_first: bool) -> int | None:
    return next(size for size in shapes[0] if size != 1)


def holds_logits(scores: Array) -> bool:
    return not is_distribution(scores.ravel(), slack=0.5)  # Quantised probabilities lose their small classes.


def probabilities(scores: Array) -> Array:
    scores = scores.ravel().astype(np.float64)
    return softmax(scores) if holds_logits(scores) else scores


def decode(outputs: Sequence[Array], size: tuple[int, int], threshold: float, most: int) -> Labels:
    scores = probabilities(outputs[-1])
    best = np.argsort(-scores, kind="stable")[:most]
    return Labels(best, scores[best])
