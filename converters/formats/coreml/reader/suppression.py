"""Core ML's non-maximum suppression: the layer, the operator, and the model that ends a detector's pipeline.

All three rank a box by its best class. Per class, a box competes only with those whose best class is the same.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.converters.formats.coreml.reader.common import stack
from zoo.converters.ir.geometry import fixed
from zoo.converters.ir.onnx.builder import FAR, Builder, Tensor
from zoo.converters.refusal import require


def _kept(b: Builder, boxes: Tensor, scores: Tensor, limits: tuple[Any, Any], per_class: bool) -> Tensor:
    """Return the rows that stay, the best first. `boxes` is [n, 4] and `scores` is [n, classes]."""
    overlap, threshold = (b.reshape(x, [1]) if isinstance(x, Tensor) else b.constant([float(x)]) for x in limits)
    best = b.reduce("ReduceMax", scores, [1])
    counts = best.apply("GreaterOrEqual", threshold)
    if per_class:
        counts = counts & b("ArgMax", scores, axis=1).apply("Equal", b.count_to(b.size(scores, 1)))
    # ONNX's operator keeps a score only above its threshold, so those that do not count are put below any.
    lowest = np.finfo(np.float32).min
    ranked = b("Unsqueeze", b.transpose(b("Where", counts, best, lowest), [1, 0]), [0])
    found = b("NonMaxSuppression", b("Unsqueeze", boxes, [0]), ranked, [FAR], overlap, [lowest], center_point_box=1)
    rows = b("Gather", found, 2, axis=1)
    return b("Gather", rows, b.many("TopK", 2, b("Gather", b.reshape(best, [-1]), rows), b.shape(rows))[1])


def _padded(b: Builder, rows: Tensor, count: int, fill: float = 0) -> Tensor:
    sizes = [count, *fixed(rows.shape[1:])]
    return b.reshape(b.cut(b("Concat", rows, np.full(sizes, fill, rows.dtype), axis=0), 0, 0, count), sizes)


def _of_batch(b: Builder, boxes: Tensor, scores: Tensor, limits: Any, most: int, per_class: bool) -> list[Tensor]:
    require(boxes.shape[0] is not None and boxes.shape[2] == 4, "a free batch, or the boxes along the last axis")
    images = []
    for index in range(boxes.shape[0] or 0):
        own_boxes, own_scores = b("Gather", boxes, index), b("Gather", scores, index)
        # The best box stays even if it is below the threshold.
        threshold = b.reduce("ReduceMax", own_scores, [], keep=False).apply("Min", limits[1])
        rows = b.cut(_kept(b, own_boxes, own_scores, (limits[0], threshold), per_class), 0, 0, most)
        picked = [_padded(b, b("Gather", x, rows), most) for x in (own_boxes, own_scores)]
        images.append([*picked, _padded(b, rows, most, -1), b.reshape(b.shape(rows), [])])
    stacked = [stack(b, parts, 0) for parts in zip(*images, strict=True)]
    return [*stacked[:2], *(b.cast(x, np.int32) for x in stacked[2:])]


def layer(b: Builder, p: Any, boxes: Tensor, scores: Tensor, *settings: Tensor) -> list[Tensor]:
    limits = [*settings, *(p.iouThreshold, p.scoreThreshold)[len(settings) :]][:2]
    most = int(settings[2].known.item()) if len(settings) > 2 else p.maxBoxes
    return _of_batch(b, boxes, scores, limits, most, p.perClassSuppression)


def operator(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    score_threshold: float,
    max_boxes: int,
    per_class_suppression: bool,
) -> list[Tensor]:
    return _of_batch(b, boxes, scores, (iou_threshold, score_threshold), max_boxes, per_class_suppression)


def model(b: Builder, spec: Any, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return its two outputs by name. Their declared shape may set the least and the most rows."""
    p = spec.nonMaximumSuppression
    given = (tensors[p.confidenceInputFeatureName], tensors[p.coordinatesInputFeatureName])
    scores, boxes = (b.reshape(x, [-1, b.size(x, -1)]) for x in given)
    limits = (
        tensors.get(p.iouThresholdInputFeatureName, p.iouThreshold),
        tensors.get(p.confidenceThresholdInputFeatureName, p.confidenceThreshold),
    )
    rows, least, most = _kept(b, boxes, scores, limits, p.pickTop.perClass), 0, FAR
    for array in (feature.type.multiArrayType for feature in spec.description.output):
        if ranges := array.shapeRange.sizeRanges:
            least, most = ranges[0].lowerBound, ranges[0].upperBound if ranges[0].upperBound > 0 else FAR
        elif array.shape and array.shape[0]:
            least = most = array.shape[0]
    results = {}
    for name, x in ((p.confidenceOutputFeatureName, scores), (p.coordinatesOutputFeatureName, boxes)):
        picked = b("Gather", x, b.cut(rows, 0, 0, most))
        if least and least == most:
            picked = _padded(b, picked, least)
        elif least:
            picked = b("Pad", picked, b.vector([0, 0, (least - b.size(picked, 0)).apply("Max", 0), 0]))
        results[name] = picked
    return results
