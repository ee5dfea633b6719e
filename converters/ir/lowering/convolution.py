"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._core.records import Array
from zoo.converters.ir import geometry
from zoo.converters.ir.geometry import Window
from zoo.converters.ir.lowering.value import Node, Translations, Value
from zoo.converters.ir.tensorflow.graph import tf


def _padded(node: Node, fill: float) -> tuple[Any, Window, str]:
    """Return the input, the window and TensorFlow's padding. What SAME cannot express is added to the input."""
    x, window = node.x, Window.of(node.attrs, node.attrs["kernel_shape"])
    pads = window.pads(node.attrs, x.shape[2:])
    if pads is not None and not np.any(pads):
        return x.last(), window, "VALID"
    if pads is None or window.is_same(x.shape[2:], pads):
        return x.last(), window, "SAME"
    return tf.pad(x.last(), [(0, 0), *pads, (0, 0)], constant_values=fill), window, "VALID"


def _with_bias(node: Node, result: Any) -> Value:
    bias = node.optional(2)
    return Value(tf.nn.bias_add(result, bias.tensor) if bias else result, True)


def conv(node: Node) -> Value:
    x, window, padding = _padded(node, 0)
    kernel, groups = np.moveaxis(node.given[1].data, (0, 1), (-1, -2)), node.attrs["group"]
    strides, dilations = [1, *window.strides, 1], [1, *window.dilations, 1]
    if kernel.ndim == 5:
        return _with_bias(node, tf.nn.conv3d(x, kernel, strides, padding))
    # TensorFlow's depthwise operator takes one stride for both axes, or else a dilation.
    if x.shape[1] == 1:  # Down a single row, any stride is the same.
        strides[1] = strides[2]
    fits = strides[1] == strides[2] and (strides[1] == 1 or set(dilations) == {1})
    if groups > 1 and kernel.shape[2] == 1 and fits:
        per_channel = kernel.reshape(*kernel.shape[:2], groups, -1)
        return _with_bias(node, tf.nn.depthwise_conv2d(x, per_channel, strides, padding, rate=window.dilations))
    result = tf.raw_ops.Conv2D(input=x, filter=kernel, strides=strides, padding=padding, dilations=dilations)
    return _with_bias(node, result)


def _ungrouped(weights: Array, groups: int) -> Array:
    """Write groups as zeros: TensorFlow's transposed convolution has none on the CPU."""
    inputs, outputs = len(weights) // groups, weights.shape[1]
    dense = np.zeros((len(weights), groups * outputs, *weights.shape[2:]), weights.dtype)
    for group, part in enumerate(np.split(weights, groups)):
        dense[group * inputs : (group + 1) * inputs, group * outputs : (group + 1) * outputs] = part
    return dense


def conv_transpose(node: Node) -> Value:
    x, window, cuts = node.x, Window.of(node.attrs, node.attrs["kernel_shape"]), geometry.pairs(node.attrs["pads"])
    kernel = _ungrouped(node.given[1].data, node.attrs["group"]).transpose(2, 3, 1, 0)
    overlaps = np.subtract(window.kernel, window.strides).tolist()
    same = window.trimming(node.attrs, x.shape[2:]) == [(max(n, 0) // 2, n - max(n, 0) // 2) for n in overlaps]
    beyond = [0, 0] if same else np.add(overlaps, node.attrs.get("output_padding", 0)).tolist()
    full = [x.size(2 + axis) * window.strides[axis] + beyond[axis] for axis in (0, 1)]
    shape = tf.stack([x.size(0), *full, kernel.shape[2]])
    result = tf.nn.conv2d_transpose(x.last(), kernel, shape, window.strides, "SAME" if same else "VALID")
    if not same and np.any(cuts):
        result = result[:, *(slice(before, -after or None) for before, after in cuts)]
    return _with_bias(node, result)


def _pool(function: Callable[..., Any], fill: float) -> Callable[[Node], Value]:
    def translate(node: Node) -> Value:
        x, window, padding = _padded(node, fill)
        return Value(function(x, window.kernel, window.strides, padding), True)

    return translate


OPERATORS: Translations = {
    "AveragePool": _pool(tf.nn.avg_pool_v2, 0),  # It comes with SAME padding or none.
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "MaxPool": _pool(tf.nn.max_pool_v2, float(np.finfo(np.float32).min)),
}
