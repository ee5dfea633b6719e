"""DETR and YOLOS: logits [queries, classes + 1], the last for "nothing", and boxes [queries, 4] as centre and size."""

from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array, Shape
from zoo._inference.postprocessing.findings import Boxes, softmax


def fits(shapes: Sequence[Shape]) -> bool:
    return [len(shape) for shape in shapes] == [2, 2] and shapes[1] == (shapes[0][0], 4) and shapes[0][1] != 1


def label_count(shapes: Sequence[Shape], channels_first: bool) -> int | None:
    with_nothing = shapes[0][1]
    return with_nothing and with_nothing - 1


def decode(outputs: Sequence[Array], size: tuple[int, int], threshold: float, most: int) -> Boxes:
    probabilities = softmax(outputs[0])[:, :-1]
    scores = probabilities.max(axis=1)
    order = np.argsort(-scores, kind="stable")
    chosen = order[scores[order] > threshold][:most]
    centres, halves = outputs[1][chosen, :2], outputs[1][chosen, 2:] / 2
    corners = np.hstack([centres - halves, centres + halves]).clip(0, 1)
    return Boxes(corners, scores[chosen], probabilities[chosen].argmax(axis=1))
