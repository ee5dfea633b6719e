"""Operators that reshape, join, cut and pad."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from zoo._core.counting import ceil_div
from zoo.converters.ir import geometry
from zoo.converters.ir.geometry import fixed
from zoo.converters.ir.lowering.value import FIRST_STAND_IN, Node, Translations, Value, aligned, permute, to_first
from zoo.converters.ir.tensorflow.graph import static_shape, tf
from zoo.converters.refusal import require

_stand_ins = itertools.count(FIRST_STAND_IN)
_FAR, _BEYOND_ANY_SIZE = 2**31 - 1, 10**9


def shape(node: Node) -> Value:
    x = node.x
    axes = range(x.rank)[node.attrs.get("start") : node.attrs.get("end")]
    sizes = [next(_stand_ins) if x.shape[axis] is None else x.shape[axis] for axis in axes]
    free = {size: x.size(axis) for size, axis in zip(sizes, axes, strict=True) if size and x.shape[axis] is None}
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


def _reshaped(x: Value, sizes: list[Any]) -> Value:
    """Keep the target constant where one size is free, so that every runtime can infer the result's shape."""
    free = [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
    if len(free) == 1 and not any(isinstance(size, int) and size <= 0 for size in sizes):
        sizes[free[0]] = -1
    # With one channel or one pixel, the data lies the same in both layouts.
    lies_plain = not x.channels_last or x.shape[1] == 1 or all(size == 1 for size in x.shape[2:])
    target = tf.stack(sizes) if sizes else np.zeros(0, np.int32)
    return Value(tf.reshape(x.tensor if lies_plain else x.plain(), target))


def reshape(node: Node) -> Value:
    x, copies = node.x, not node.attrs.get("allowzero")
    sizes = sizes_in(node.given[1])
    return _reshaped(x, [x.size(i) if copies and isinstance(n, int) and n == 0 else n for i, n in enumerate(sizes)])


def flatten(node: Node) -> Value:
    x, axis = node.x, node.attrs.get("axis", 1)
    return _reshaped(x, [math.prod(map(x.size, axes)) for axes in (range(x.rank)[:axis], range(x.rank)[axis:])])


def squeeze(node: Node) -> Value:
    x = node.x
    axes = node.known(1, "axes") or [axis for axis, size in enumerate(fixed(x.shape)) if size == 1]
    chosen = {axis % x.rank for axis in axes}
    if not chosen:
        return x
    if x.channels_last and (1 in chosen or 0 not in chosen):
        result = tf.squeeze(x.tensor, [x.axis(axis) for axis in chosen])
        return Value(result, 1 not in chosen and x.rank - len(chosen) > 2)
    return Value(tf.squeeze(x.plain(), sorted(chosen)))


def unsqueeze(node: Node) -> Value:
    x, given = node.x, np.ravel(node.known(1, "axes")).tolist()
    axes = sorted(axis % (x.rank + len(given)) for axis in given)
    stays_last = x.channels_last and axes[0] >= 2
    result = x.tensor if stays_last else x.plain()
    for axis in axes:
        result = tf.expand_dims(result, axis - stays_last)
    return Value(result, stays_last)


def transpose(node: Node) -> Value:
    x = node.x
    order = [x.axis(axis) for axis in node.attrs.get("perm", range(x.rank)[::-1])]
    return Value(x.tensor, True) if x.rank > 2 and order == to_first(x.rank) else Value(permute(x.tensor, order))


def concat(node: Node) -> Value:
    tensors, channels_last = aligned(node.given)
    if channels_last:  # Not as broadcast constants, which may have lost axes.
        tensors = [value.last() for value in node.given]
    return Value(tf.concat(tensors, Value(tensors[0], channels_last).axis(node.attrs["axis"])), channels_last)


def split(node: Node) -> list[Value]:
    x, axis, count = node.x, node.attrs.get("axis", 0), len(node.outputs)
    sizes = node.known(1, "split")
    if sizes is None:
        (total,) = fixed([x.shape[axis]])
        most = ceil_div(total, count)
        sizes = [most] * (count - 1) + [total - most * (count - 1)]
    return [x.like(part) for part in tf.split(x.tensor, sizes, x.axis(axis))]


def slice_(node: Node) -> Value:
    x = node.x
    if node.optional(1):
        starts, ends = sizes_in(node.given[1]), sizes_in(node.given[2])
    else:
        starts, ends = node.attrs["starts"], node.attrs["ends"]
    axes, steps = node.known(3, "axes", range(len(starts))), node.known(4, "steps", [1] * len(starts))
    slices = [slice(None)] * x.rank
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if isinstance(start, int):
            start = max(min(start, _FAR), -(x.shape[axis] or _FAR))
        if isinstance(end, int):
            end = None if end * np.sign(step).item() >= _FAR else max(min(end, _FAR), -_FAR)
        if isinstance(end, int) and end > 0 and step > 0:  # TFLite's converter does not stop at the edge by itself.
            size = x.shape[axis]
            end = None if end >= (size or _BEYOND_ANY_SIZE) else end if size else tf.minimum(end, x.size(axis))
        slices[x.axis(axis)] = slice(None if isinstance(start, int) and start == 0 and step > 0 else start, end, step)
    return x.like(x.tensor[tuple(slices)])


def pad(node: Node) -> Value:
    x, mode = node.x, node.attrs.get("mode", "constant")
    pads = [(0, 0)] * x.rank
    for axis, amounts in zip(node.known(3, "axes", range(x.rank)), geometry.pairs(node.known(1, "pads")), strict=True):
        pads[axis] = amounts
    pads, result = x.per_axis(pads), x.tensor
    if np.min(pads) < 0:
        cut = [-min(before, 0) - min(after, 0) for before, after in pads]
        require(
            all(size is None or n <= size for n, size in zip(cut, result.shape, strict=True)), "a crop beyond the map"
        )
        result = result[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pads)]
        pads = np.clip(pads, 0, None).tolist()
    if mode == "constant":
        return x.like(tf.pad(result, pads, constant_values=np.ravel(node.known(2, "value", 0)).item()))
    if mode == "reflect" and all(size is None or max(p) < size for p, size in zip(pads, result.shape, strict=True)):
        return x.like(tf.pad(result, pads, "REFLECT"))
    require(mode in ("reflect", "edge", "wrap"), f"mode {mode}")
    for axis, amounts in enumerate(pads):
        if any(amounts):
            indices = np.arange(fixed([result.shape[axis]])[0], dtype=np.int32)
            result = tf.gather(result, np.pad(indices, amounts, mode), axis=axis)
    return x.like(result)


def expand(node: Node) -> Value:
    x, sizes = node.x, sizes_in(node.given[1])
    if x.rank < len(sizes):
        x = Value(x.plain()[(None,) * (len(sizes) - x.rank)])
    sizes = [1] * (x.rank - len(sizes)) + sizes
    require(
        all(own is not None or not isinstance(n, int) or n == 1 for own, n in zip(x.shape, sizes, strict=True)),
        geometry.FREE_SIZE,
    )
    return _tiled(x, [size if own == 1 else 1 for own, size in zip(x.shape, sizes, strict=True)])


def _tiled(x: Value, repeats: Sequence[Any]) -> Value:
    if all(isinstance(count, int) and count == 1 for count in repeats):
        return x
    return x.like(tf.tile(x.tensor, tf.stack(x.per_axis(repeats))))


def constant_of_shape(node: Node) -> Value:
    given = node.attrs.get("value")
    value = Value.of_array(onnx.numpy_helper.to_array(given).reshape(()) if given else np.zeros((), np.float32))
    return Value(tf.fill(tf.stack(sizes_in(node.x)), value.tensor))


def depth_to_space(node: Node) -> Value:
    x, block = node.x.last(), node.attrs["blocksize"]
    if node.attrs.get("mode") == "CRD":
        order = np.arange(fixed([node.x.shape[1]])[0], dtype=np.int32).reshape(-1, block * block).T.ravel()
        x = tf.gather(x, order, axis=3)
    return Value(tf.nn.depth_to_space(x, block), True)


def space_to_depth(node: Node) -> Value:
    require(node.attrs.get("mode", "DCR") == "DCR", "mode CRD")
    return Value(tf.nn.space_to_depth(node.x.last(), node.attrs["blocksize"]), True)


def dropout(node: Node) -> list[Value]:
    require(not node.known(2, "training_mode"), "training mode")
    return [node.x, node.x.like(tf.ones_like(node.x.tensor, tf.bool))]


OPERATORS: Translations = {
    "Concat": concat,
    "ConstantOfShape": constant_of_shape,
    "DepthToSpace": depth_to_space,
    "Dropout": dropout,
    "Expand": expand,
    "Flatten": flatten,
    "Identity": lambda node: node.x,
    "Pad": pad,
    "Range": lambda node: Value(tf.range(*(value.tensor for value in node.given))),
    "Reshape": reshape,
    "Shape": shape,
    "Size": lambda node: Value(tf.size(node.x.tensor, out_type=tf.int64)),
    "Slice": slice_,
    "SpaceToDepth": space_to_depth,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": lambda node: _tiled(node.x, sizes_in(node.given[1])),
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}
