"""Making some layers of a float graph round as they would in fp16 or int8, to see what that costs."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from zoo._core.records import Array, Precision
from zoo.converters.formats.onnx.activations import Ranges
from zoo.converters.formats.onnx.bias_correction import EIGHT_BITS, SEVEN_BITS, rounded_per_channel
from zoo.converters.reduction import LAYERS

FOLLOWERS = ("Clip", "MaxPool", "Relu", "Reshape", "Transpose")
"""These take what a layer gives before it is rounded, or keep its rounding."""


def round_layers(
    graph: onnx.GraphProto, layers: Collection[str], ranges: Ranges, precision: Precision, weights_only: bool
) -> None:
    weights, nodes = {tensor.name: tensor for tensor in graph.initializer}, list[onnx.NodeProto]()
    fused = {node.input[0] for node in graph.node if node.op_type in FOLLOWERS}

    def constant(value: Array) -> str:
        graph.initializer.append(numpy_helper.from_array(value, f"zoo_constant_{len(graph.initializer)}"))
        return str(graph.initializer[-1].name)

    def rounded(source: str, known_as: str, result: str | None = None) -> str:
        narrow = f"zoo_narrow_{len(nodes)}"
        result = result or f"zoo_rounded_{len(nodes)}"
        if precision == "fp16":
            nodes.append(helper.make_node("Cast", [source], [narrow], to=TensorProto.FLOAT16))
            nodes.append(helper.make_node("Cast", [narrow], [result], to=TensorProto.FLOAT))
            return result
        low, high = (end.item() for end in ranges[known_as])
        scale = (high - low) / 255 or 1.0
        grid = [constant(np.array(scale, np.float32)), constant(np.array(round(-low / scale), np.uint8))]
        nodes.append(helper.make_node("QuantizeLinear", [source, *grid], [narrow]))
        nodes.append(helper.make_node("DequantizeLinear", [narrow, *grid], [result]))
        return result

    for node in graph.node:
        result = node.output[0]
        rounds_values = result in layers and not weights_only
        if result in layers and node.op_type in LAYERS and node.input[1] in weights:
            kernel = numpy_helper.to_array(weights[node.input[1]])
            node.input[1] = constant(
                _rounded_kernel(node, kernel, precision, EIGHT_BITS if weights_only else SEVEN_BITS)
            )
        if rounds_values and node.op_type not in FOLLOWERS:
            node.input[:] = [rounded(name, name) if name in ranges else name for name in node.input]
        nodes.append(node)
        if rounds_values and result not in fused:
            node.output[0] = f"{result}/exact"
            rounded(node.output[0], result, result)
    ordered = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(ordered.node)


def _rounded_kernel(layer: onnx.NodeProto, kernel: Array, precision: Precision, steps: int) -> Array:
    if precision == "fp16":
        return kernel.astype(np.float16).astype(kernel.dtype)
    transposed = any(attribute.name == "transB" and attribute.i for attribute in layer.attribute)
    return rounded_per_channel(kernel, 0 if layer.op_type == "Conv" or transposed else min(1, kernel.ndim - 1), steps)
