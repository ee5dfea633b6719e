"""A YOLO head, of whichever kind its shape shows. Boxes are centre x, centre y, width and height.

[4 + classes, boxes]    YOLOv8, v9, 11 and later. Further rows for masks are left out
[boxes, 5 + classes]    YOLOv5 and v7, with an objectness. Also YOLOX, whose boxes may still be offsets in their cells
[boxes, 6]              YOLOv10 and other exports that end in their result: corners, score and class
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError
from zoo._core.records import Array, Shape
from zoo._inference.postprocessing.findings import Boxes, sigmoid
from zoo._inference.postprocessing.suppression import best_boxes

_STRIDES = (8, 16, 32)
_MOST_FINISHED_ROWS = 1000
_OVERLAP_WITH_OBJECTNESS, _OVERLAP_WITHOUT = 0.45, 0.7
"""The defaults of YOLOv5 and of Ultralytics."""
_LARGEST_FRACTION, _LARGEST_LOGIT = 2, 50


def fits(shapes: Sequence[Shape]) -> bool:
    is_table = bool(shapes) and len(shapes[0]) == 2 and columns_of(shapes[0]) > 4
    return is_table and all(len(shape) > 2 for shape in shapes[1:])


def is_transposed(shape: Shape) -> bool:
    """There are more boxes than numbers for each."""
    return shape[0] is not None and (shape[1] is None or shape[0] <= shape[1])


def columns_of(shape: Shape) -> int:
    return shape[0 if is_transposed(shape) else 1] or 0


def classes_of(shapes: Sequence[Shape], has_objectness: bool) -> int:
    """A segmenter's second output has a map for each of its mask coefficients, and is larger than it is deep."""
    coefficients = min(filter(None, shapes[1])) if [len(shape) for shape in shapes[1:]] == [3] else 0
    return columns_of(shapes[0]) - 4 - has_objectness - coefficients


def label_count(shapes: Sequence[Shape], channels_first: bool) -> int | None:
    return None if shapes[0][1] == 6 else classes_of(shapes, not is_transposed(shapes[0]))


def decode(outputs: Sequence[Array], size: tuple[int, int], threshold: float, most: int) -> Boxes:
    table = outputs[0]
    if is_transposed(table.shape) and table.shape[1] != 6:
        return decode_head(outputs, size, threshold, most, has_objectness=False)
    if table.shape[1] == 6 and len(table) <= _MOST_FINISHED_ROWS and (table[:, 5] % 1 == 0).all():
        order = np.argsort(-table[:, 4], kind="stable")
        best = table[order[table[order, 4] > threshold][:most]]
        return Boxes((best[:, :4] / _unit(table[:, :4], size)).clip(0, 1), best[:, 4], best[:, 5].astype(int))
    if len(table) == len(_cells(size)) and table[:, 2:4].min() >= 0:
        raise ZooError(
            f"With one box for each cell, the {table.shape[1]} columns may hold an objectness (YOLOX, YOLOv6) or not "
            "(a transposed YOLOv8). Say which: --task yolov5 or --task yolov8."
        )
    return decode_head(outputs, size, threshold, most, has_objectness=True)


def decode_head(
    outputs: Sequence[Array], size: tuple[int, int], threshold: float, most: int, has_objectness: bool
) -> Boxes:
    table = outputs[0].T if is_transposed(outputs[0].shape) else outputs[0]
    classes = classes_of([x.shape for x in outputs], has_objectness)
    boxes, scores = table[:, :4], _probabilities(table[:, 4 : 4 + has_objectness + classes])
    if has_objectness:
        scores = scores[:, :1] * scores[:, 1:] if classes else scores
        if boxes[:, 2:].min() < 0 and len(cells := _cells(size)) == len(boxes):  # Logarithms, not sizes.
            boxes = np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:].clip(None, 20))]) * cells[:, 2:]
    best = scores.max(axis=1)
    chosen = np.flatnonzero(best > threshold)
    centres, halves = boxes[chosen, :2], boxes[chosen, 2:] / 2
    corners = np.hstack([centres - halves, centres + halves]) / _unit(boxes[:, :2], size)
    overlap = _OVERLAP_WITH_OBJECTNESS if has_objectness else _OVERLAP_WITHOUT
    return best_boxes(Boxes(corners, best[chosen], scores[chosen].argmax(axis=1)), most, overlap)


def _probabilities(scores: Array) -> Array:
    if scores.max() > _LARGEST_LOGIT:
        raise ZooError("This head holds positions where its scores should be, as a YOLO for poses does.")
    return sigmoid(scores) if scores.min() < -0.01 or scores.max() > 1.01 else scores


def _unit(positions: Array, size: tuple[int, int]) -> Array:
    """Ultralytics gives fractions of the image in TFLite, and pixels elsewhere."""
    return np.ones(4) if positions.max(initial=0) <= _LARGEST_FRACTION else np.tile(size[::-1], 2)


def _cells(size: tuple[int, int]) -> Array:
    """Return the column, the row and the stride of each cell, finest first."""
    grids = [(np.indices([ceil_div(side, stride) for side in size]).reshape(2, -1), stride) for stride in _STRIDES]
    return np.vstack([np.column_stack([grid[1], grid[0], np.full(grid.shape[1], stride)]) for grid, stride in grids])
