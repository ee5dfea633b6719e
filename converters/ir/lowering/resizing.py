"""Resize and Upsample: TensorFlow's own operator where it samples the same points, else weighted gathers."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from zoo.converters.ir import geometry
from zoo.converters.ir.geometry import Resampling, Taps, fixed
from zoo.converters.ir.lowering.movement import sizes_in
from zoo.converters.ir.lowering.value import Node, Translations, Value
from zoo.converters.ir.tensorflow.graph import tf
from zoo.converters.refusal import Unsupported, require

_NATIVE = {
    geometry.REPEAT: tf.image.resize_nearest_neighbor,
    geometry.HALF_PIXEL_BILINEAR: functools.partial(tf.image.resize_bilinear, half_pixel_centers=True),
    geometry.LEGACY_BILINEAR: tf.image.resize_bilinear,
    geometry.ALIGNED_BILINEAR: functools.partial(tf.image.resize_bilinear, align_corners=True),
}
_FIRST_OPSET_WITH_MODES = 11
# On a map of free size, samplings are compared on a map of this size.
_TRIAL_SIZE = 7


def _settings(node: Node) -> tuple[Resampling, list[float] | None, list[Any] | None]:
    """Return how to sample, and either the scale or the size of every axis."""
    attrs, x = node.attrs, node.x
    if node.opset < _FIRST_OPSET_WITH_MODES:
        scales = node.known(1, "scales")
        return Resampling.before_modes(attrs, min(scales) < 1), scales, None
    resampling = Resampling.of(attrs)
    axes = [axis % x.rank for axis in attrs.get("axes", range(x.rank))]
    if (sizes := node.optional(3)) and sizes.shape != (0,):
        by_axis = dict(zip(axes, sizes_in(sizes), strict=True))
        return resampling, None, [by_axis[axis] if axis in by_axis else x.size(axis) for axis in range(x.rank)]
    by_axis = dict(zip(axes, node.known(2, "scales"), strict=True))
    return resampling, [by_axis.get(axis, 1.0) for axis in range(x.rank)], None


def resize(node: Node) -> Value:
    x = node.x
    resampling, scales, sizes = _settings(node)
    require(x.dtype == tf.float32 or resampling.mode == "nearest", f"{x.dtype.name} values")
    if None in x.shape[1:] or (sizes and not all(isinstance(size, int) for size in sizes[1:])):
        return _resize_free_map(x, resampling, scales, sizes)
    before = [x.shape[0] or 1, *fixed(x.shape[1:])]
    if sizes:
        after = [sizes[0] if x.shape[0] and isinstance(sizes[0], int) else before[0], *sizes[1:]]
    else:
        after = [
            math.floor(np.float32(size) * np.float32(scale)) for size, scale in zip(before, scales or [], strict=True)
        ]
    taps = [resampling.taps(before[axis], after[axis], scales[axis] if scales else None) for axis in range(x.rank)]
    changed = [axis for axis in range(x.rank) if not _is_identity(taps[axis], before[axis])]
    # A graph that came from TensorFlow may resize axes 1 and 2 of NHWC data.
    for axes, tensor, channels_last in (([2, 3], x.last, True), ([1, 2], x.plain, False)):
        if x.rank == 4 and changed and set(changed) <= set(axes):
            for candidate, function in _NATIVE.items():
                exact = candidate.mode == "linear" or all(after[axis] % before[axis] == 0 for axis in axes)
                if exact and geometry.reproduces(candidate, [taps[a] for a in axes], [before[a] for a in axes]):
                    return Value(function(tensor(), [after[axis] for axis in axes]), channels_last)
    result = x.tensor
    for axis in changed:
        result = _sample(result, x.axis(axis), taps[axis])
    return x.like(result)


def _is_identity(taps: Taps, size: int) -> bool:
    return taps.indices.shape[1] == size and taps.equals(geometry.REPEAT.taps(size, size))


def _sample(x: Any, axis: int, taps: Taps) -> Any:
    picked = [tf.gather(x, indices, axis=axis) for indices in taps.indices]
    if len(picked) == 1:
        return picked[0]
    weights = taps.weights.astype(np.float32).reshape(len(picked), -1, *[1] * (x.shape.rank - axis - 1))
    return functools.reduce(tf.add, (term * weight for term, weight in zip(picked, weights, strict=True)))


def _resize_free_map(x: Value, resampling: Resampling, scales: list[float] | None, sizes: list[Any] | None) -> Value:
    require(x.rank == 4, geometry.FREE_SIZE)
    if scales:
        require(scales[:2] == [1, 1] and all(scale % 1 == 0 for scale in scales), geometry.FREE_SIZE)
        target = tf.shape(x.last())[1:3] * np.array(scales[2:], np.int32)
        trials = [_TRIAL_SIZE * int(scale) for scale in scales[2:]]
    else:
        target, trials = tf.stack((sizes or [])[2:]), [_TRIAL_SIZE - 2, _TRIAL_SIZE + 4]
    for candidate, function in _NATIVE.items():
        if geometry.reproduces(candidate, [resampling.taps(_TRIAL_SIZE, size) for size in trials], [_TRIAL_SIZE] * 2):
            return Value(function(x.last(), target), True)
    raise Unsupported(geometry.FREE_SIZE)


OPERATORS: Translations = {"Resize": resize, "Upsample": resize}
