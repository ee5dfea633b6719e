"""Operators that pick elements by index or by score."""

from __future__ import annotations

from typing import Any

import numpy as np

from zoo.converters.ir.geometry import fixed
from zoo.converters.ir.lowering.reshaping import sizes_in
from zoo.converters.ir.lowering.value import Node, Translations, Value, permute
from zoo.converters.ir.tensorflow.graph import tf
from zoo.converters.refusal import require


def _int32(indices: Value) -> Any:
    return tf.constant(indices.data.astype(np.int32)) if indices.is_constant else tf.cast(indices.plain(), tf.int32)


def gather(node: Node) -> Value:
    x, indices = node.given
    axis, chosen = node.attrs.get("axis", 0), _int32(indices)
    if indices.rank == 1:
        return x.like(tf.gather(x.tensor, chosen, axis=x.axis(axis)))
    return Value(tf.gather(x.plain(), chosen, axis=axis))


def gather_elements(node: Node) -> Value:
    x, indices = node.given
    grid = tf.meshgrid(*(tf.range(indices.size(n)) for n in range(x.rank)), indexing="ij")
    grid[node.attrs["axis"]] = _int32(indices)
    return Value(tf.gather_nd(x.plain(), tf.stack(grid, -1)))


def scatter_nd(node: Node) -> Value:
    x, indices, updates = node.given
    data, places, values = x.plain(), _int32(indices), updates.plain()
    if indices.rank > 2:  # LiteRT takes only a list of places.
        (count,) = fixed(indices.shape[-1:])
        places = tf.reshape(places, [-1, count])
        values = tf.reshape(values, [-1, *(x.size(axis) for axis in range(count, x.rank))])
    if node.attrs.get("reduction") == "add":
        return Value(data + tf.scatter_nd(places, values, tf.shape(data)))
    if None not in updates.shape:
        return Value(tf.tensor_scatter_nd_update(data, places, values))
    # TFLite's converter writes the same, but loses the number of updates where it is free.
    hits = tf.scatter_nd(places, tf.fill(tf.shape(values), 1.0), tf.shape(data))
    placed = tf.scatter_nd(places, values, tf.shape(data))
    return Value(tf.where_v2(hits > 0, placed / tf.maximum(hits, 1.0) if x.dtype == tf.float32 else placed, data))


def top_k(node: Node) -> list[Value]:
    x, largest = node.x, node.attrs["largest"]
    require(largest or not x.dtype.is_unsigned, "the smallest of unsigned integers")
    (count,) = sizes_in(node.given[1])
    swap = list(range(x.rank))
    axis = x.axis(node.attrs["axis"])
    swap[axis], swap[-1] = swap[-1], swap[axis]
    values, indices = tf.math.top_k(permute(x.tensor if largest else -x.tensor, swap), count)
    return [x.like(permute(values if largest else -values, swap)), x.like(permute(tf.cast(indices, tf.int64), swap))]


def non_max_suppression(node: Node) -> Value:
    boxes, scores = node.given[0].plain(), node.given[1].plain()
    # The limits may be given at run time.
    most, overlap, threshold = (
        tf.reshape(given.tensor, []) if (given := node.optional(index)) else tf.constant(default)
        for index, default in ((2, np.int64(0)), (3, 0.0), (4, -np.inf))
    )
    most = tf.cast(tf.minimum(most, tf.cast(node.given[0].size(1), tf.int64)), tf.int32)
    # TFLite also suppresses at an overlap that equals the limit.
    overlap = tf.minimum(overlap * (1 + 2**-23) + 1e-30, 1.0)
    if node.attrs.get("center_point_box"):
        halves = tf.maximum(boxes[..., 2:], 0.0) * 0.5  # A negative size overlaps nothing, and here would be flipped.
        boxes = tf.concat([boxes[..., :2] - halves, boxes[..., :2] + halves], -1)
    # TFLite picks a box of no or infinite area again and again. It overlaps nothing, so a distant square stands in.
    areas = tf.reduce_prod(tf.abs(boxes[..., 2:] - boxes[..., :2]), -1, keepdims=True)
    places = 2 * tf.cast(tf.range(node.given[0].size(1)), tf.float32)[:, None] + [0.0, 0.0, 1.0, 1.0] - 2.0**22
    boxes = tf.where_v2((areas > 0) & (areas < 1e38), boxes, places)
    rows = []
    for batch, label in np.ndindex(*fixed(node.given[1].shape[:2])):
        kept, count = tf.raw_ops.NonMaxSuppressionV4(
            boxes=boxes[batch],
            scores=scores[batch, label],
            max_output_size=most,
            iou_threshold=overlap,
            score_threshold=threshold,
            pad_to_max_output_size=True,  # The form that TFLite has.
        )
        rows.append(tf.pad(kept[:count, None], [(0, 0), (2, 0)]) + np.array([batch, label, 0], np.int32))
    return Value(tf.cast(tf.concat(rows, 0), tf.int64))


OPERATORS: Translations = {
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": lambda node: Value(tf.gather_nd(node.x.plain(), _int32(node.given[1]))),
    "NonMaxSuppression": non_max_suppression,
    "NonZero": lambda node: Value(tf.transpose(tf.where(node.x.plain()))),
    "ScatterND": scatter_nd,
    "TopK": top_k,
}
