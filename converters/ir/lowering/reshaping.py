"""Operators that reshape, join, cut, pad and resize."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from zoo.converters.ir import geometry
from zoo.converters.ir.geometry import Resampling, fixed, to_first
from zoo.converters.ir.lowering.value import FIRST_STAND_IN, Node, Translations, Value, aligned, permute
from zoo.converters.ir.onnx.builder import FAR
from zoo.converters.ir.tensorflow.graph import static_shape, tf

_stand_ins = itertools.count(FIRST_STAND_IN)
_BEYOND_ANY_SIZE = 10**9


def shape(node: Node) -> Value:
    x = node.x
    sizes = [next(_stand_ins) if size is None else size for size in x.shape]
    free = {size: x.size(axis) for axis, size in enumerate(sizes) if x.shape[axis] is None}
    return Value(np.array(sizes, np.int64), free=free)


def with_stand_in(value: Value) -> Value:
    """For a computed size, so that the known ones that it is joined with stay known."""
    if isinstance(value.data, np.ndarray) or value.dtype != tf.int64 or static_shape(value.data) != (1,):
        return value
    stand_in = next(_stand_ins)
    return Value(np.array([stand_in]), free={stand_in: tf.cast(value.tensor[0], tf.int32)})


def sizes_in(value: Value) -> list[Any]:
    """Return a shape as numbers where they are known and as tensors where not."""
    if isinstance(value.data, np.ndarray):
        return [value.free.get(size, size) for size in value.data.ravel().tolist()]
    return list(tf.unstack(tf.cast(value.tensor, tf.int32)))


def reshape(node: Node) -> Value:
    """Keep the target constant where one size is free, so that every runtime can infer the result's shape."""
    (x, target), copies = node.given, not node.attrs.get("allowzero")
    sizes = [x.size(i) if copies and isinstance(n, int) and n == 0 else n for i, n in enumerate(sizes_in(target))]
    free = [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
    if len(free) == 1 and not any(isinstance(size, int) and size <= 0 for size in sizes):
        sizes[free[0]] = -1
    # With one channel or one pixel, the data lies the same in both layouts.
    lies_plain = not x.channels_last or x.shape[1] == 1 or all(size == 1 for size in x.shape[2:])
    stacked = tf.stack(sizes) if sizes else np.zeros(0, np.int32)
    return Value(tf.reshape(x.tensor if lies_plain else x.plain(), stacked))


def squeeze(node: Node) -> Value:
    x = node.x
    chosen = {axis % x.rank for axis in node.known(1)}
    if x.channels_last and (1 in chosen or 0 not in chosen):
        result = tf.squeeze(x.tensor, [x.axis(axis) for axis in chosen])
        return Value(result, 1 not in chosen and x.rank - len(chosen) > 2)
    return Value(tf.squeeze(x.plain(), sorted(chosen)))


def unsqueeze(node: Node) -> Value:
    x, given = node.x, node.known(1)
    axes = sorted(axis % (x.rank + len(given)) for axis in given)
    stays_last = x.channels_last and axes[0] >= 2
    result = x.tensor if stays_last else x.plain()
    for axis in axes:
        result = tf.expand_dims(result, axis - stays_last)
    return Value(result, stays_last)


def transpose(node: Node) -> Value:
    x = node.x
    order = [x.axis(axis) for axis in node.attrs["perm"]]
    return Value(x.tensor, True) if x.rank > 2 and order == to_first(x.rank) else Value(permute(x.tensor, order))


def concat(node: Node) -> Value:
    tensors, channels_last = aligned(node.given)
    if channels_last:  # Not as broadcast constants, which may have lost axes.
        tensors = [value.last() for value in node.given]
    return Value(tf.concat(tensors, Value(tensors[0], channels_last).axis(node.attrs["axis"])), channels_last)


def slice_(node: Node) -> Value:
    x = node.x
    starts, ends, axes, steps = map(sizes_in, node.given[1:])
    slices = [slice(None)] * x.rank
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if isinstance(start, int):
            start = max(start, -(x.shape[axis] or FAR))
        if isinstance(end, int):
            end = None if end * np.sign(step).item() >= FAR else end
        if isinstance(end, int) and end > 0 and step > 0:  # TFLite's converter does not stop at the edge by itself.
            size = x.shape[axis]
            end = None if end >= (size or _BEYOND_ANY_SIZE) else end if size else tf.minimum(end, x.size(axis))
        slices[x.axis(axis)] = slice(None if isinstance(start, int) and start == 0 and step > 0 else start, end, step)
    return x.like(x.tensor[tuple(slices)])


def pad(node: Node) -> Value:
    x = node.x
    pads = x.per_axis(geometry.pairs(node.known(1)))
    return x.like(tf.pad(x.tensor, pads, node.attrs.get("mode", "constant"), constant_values=node.known(2, 0)))


def split(node: Node) -> list[Value]:
    x, sizes = node.x, node.known(1, len(node.outputs))
    return [x.like(part) for part in tf.split(x.tensor, sizes, x.axis(node.attrs["axis"]))]


def tile(node: Node) -> Value:
    x, repeats = node.given
    return x.like(tf.tile(x.tensor, tf.stack(x.per_axis(sizes_in(repeats)))))


def depth_to_space(node: Node) -> Value:
    x, block = node.x.last(), node.attrs["blocksize"]
    if node.attrs.get("mode") == "CRD":
        order = np.arange(fixed([node.x.shape[1]])[0], dtype=np.int32).reshape(-1, block * block).T.ravel()
        x = tf.gather(x, order, axis=3)
    return Value(tf.nn.depth_to_space(x, block), True)


_RESIZES = {
    geometry.REPEAT: tf.image.resize_nearest_neighbor,
    geometry.HALF_PIXEL_BILINEAR: functools.partial(tf.image.resize_bilinear, half_pixel_centers=True),
    geometry.LEGACY_BILINEAR: tf.image.resize_bilinear,
    geometry.ALIGNED_BILINEAR: functools.partial(tf.image.resize_bilinear, align_corners=True),
}


def resize(node: Node) -> Value:
    x = node.x.last()
    if sizes := node.optional(3):
        target = tf.stack(sizes_in(sizes)[2:])
    else:
        before = tf.shape(x)[1:3] if None in node.x.shape[2:] else node.x.shape[2:]
        target = before * np.array(node.known(2)[2:], np.int32)
    return Value(_RESIZES[Resampling.of(node.attrs)](x, target), True)


OPERATORS: Translations = {
    "Concat": concat,
    "DepthToSpace": depth_to_space,
    "Identity": lambda node: node.x,
    "Pad": pad,
    "Range": lambda node: Value(tf.range(*(value.tensor for value in node.given))),
    "Reshape": reshape,
    "Resize": resize,
    "Shape": shape,
    "Slice": slice_,
    "SpaceToDepth": lambda node: Value(tf.nn.space_to_depth(node.x.last(), node.attrs["blocksize"]), True),
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}
