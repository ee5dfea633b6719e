"""What TFLite_Detection_PostProcess gives: boxes as ymin, xmin, ymax, xmax, their classes, scores and count."""

from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array, Shape
from zoo._inference.postprocessing.findings import Boxes


def fits(shapes: Sequence[Shape]) -> bool:
    return [len(shape) for shape in shapes] == [2, 1, 1, 0] and shapes[0][-1] == 4


def label_count(shapes: Sequence[Shape], channels_first: bool) -> int | None:
    return None


def decode(outputs: Sequence[Array], size: tuple[int, int], threshold: float, most: int) -> Boxes:
    boxes, classes, scores, _ = outputs
    chosen = np.flatnonzero(scores > threshold)[:most]
    return Boxes(boxes[chosen][:, [1, 0, 3, 2]].clip(0, 1), scores[chosen], classes[chosen].astype(int))
