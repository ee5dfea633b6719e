"""Cancelling the shift that rounded weights give a layer's output.

With W rounded to R, a layer loses (W - R) x. Inputs after a ReLU are far from zero on average, so much of that is the
constant (W - R) E[x], which the bias can give back at no cost when the model runs.
"""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import numpy_helper

from zoo._core.records import Array

SEVEN_BITS, EIGHT_BITS = 64, 127
"""The largest weight, in steps, with ONNX Runtime's `reduce_range` and without."""


def rounded_per_channel(weights: Array, axis: int, steps: int) -> Array:
    others = tuple(other for other in range(weights.ndim) if other != axis)
    step = np.abs(weights).max(axis=others, keepdims=True).clip(1e-30) / steps
    return np.asarray(np.rint(weights / step) * step, weights.dtype)


def convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    constants = {tensor.name for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT}
    return [
        node for node in graph.node if node.op_type == "Conv" and constants.issuperset(filter(None, node.input[1:]))
    ]


def with_corrected_biases(
    proto: onnx.ModelProto, means: Mapping[str, Array], kept: Collection[str], steps: int = SEVEN_BITS
) -> onnx.ModelProto:
    """The convolutions in `kept` are not rounded, so they stay as they are."""
    corrected = copy.deepcopy(proto)
    graph = corrected.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in convolutions(graph):
        if node.output[0] not in kept:
            weights = numpy_helper.to_array(constants[node.input[1]])
            outputs, per_group = weights.shape[:2]
            lost = (weights - rounded_per_channel(weights, 0, steps)).reshape(outputs, per_group, -1).sum(axis=2)
            by_group = means[node.input[0]].reshape(-1, per_group)
            shift = (lost * by_group.repeat(outputs // len(by_group), axis=0)).sum(axis=1)
            bias = numpy_helper.to_array(constants[node.input[2]]) if any(node.input[2:]) else 0
            # A new tensor, since layers may share a bias.
            node.input[2:] = [f"{node.output[0]}/corrected_bias"]
            graph.initializer.append(numpy_helper.from_array(np.asarray(bias + shift, np.float32), node.input[2]))
    return corrected
