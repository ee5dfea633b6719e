"""ONNX Runtime's optimiser writes two operators into the standard's domain that the standard does not have there.

LayerNormalization before opset 17: (x - mean) / sqrt(variance + epsilon) * scale + bias.
SimplifiedLayerNormalization: the same without the mean and the bias.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from zoo.converters.ir.onnx.editing import opset_of

_FIRST_OPSET_WITH_LAYER_NORM, _FIRST_OPSET_WITH_AXES_AS_INPUT = 17, 18


def with_layer_norms_expanded(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Return the same model if it has neither operator, and otherwise a changed copy."""
    opset = opset_of(proto)
    kinds = {"SimplifiedLayerNormalization"}
    if opset < _FIRST_OPSET_WITH_LAYER_NORM:
        kinds.add("LayerNormalization")
    if kinds.isdisjoint(_operators_in(proto.graph)):
        return proto
    model = ir.serde.deserialize_model(proto)
    for node in list(model.graph.all_nodes()):
        if not node.domain and node.op_type in kinds:
            _expand(node, opset)
    common.NameFixPass()(model)
    return ir.serde.serialize_model(model)


def _operators_in(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from _operators_in(attribute.g)


def _expand(node: ir.Node, opset: int) -> None:
    x, scale, bias = [*node.inputs, None][:3]
    assert node.graph is not None and x is not None and scale is not None
    graph, axis = node.graph, node.attributes.get_int("axis", -1)
    if axis >= 0 and x.shape is not None:
        axis -= len(x.shape)
    dtype = scale.const_value.dtype if scale.const_value is not None else scale.dtype
    if axis >= 0 or dtype is None or any(value.uses() or value.is_graph_output() for value in node.outputs[1:]):
        return  # It stays, and the check of the written file names it.
    axes = list(range(axis, 0))

    def add(op: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        graph.insert_before(node, added := ir.node(op, inputs, attributes))
        return added.outputs[0]

    def mean(value: ir.Value) -> ir.Value:
        if opset < _FIRST_OPSET_WITH_AXES_AS_INPUT:
            return add("ReduceMean", value, axes=axes)
        return add("ReduceMean", value, add("Constant", value=ir.tensor(np.array(axes, np.int64))))

    # As in ONNX Runtime, the statistics of fp16 are taken in fp32.
    wide = ir.DataType.DOUBLE if dtype == ir.DataType.DOUBLE else ir.DataType.FLOAT
    x = add("Cast", x, to=int(wide))
    if node.op_type == "LayerNormalization":
        x = add("Sub", x, mean(x))
    epsilon = add("Constant", value=ir.tensor(np.array(node.attributes.get_float("epsilon", 1e-5), wide.numpy())))
    normalized = add("Div", x, add("Sqrt", add("Add", mean(add("Mul", x, x)), epsilon)))
    result = add("Mul", add("Cast", normalized, to=int(dtype)), scale)
    if bias is not None:
        result = add("Add", result, bias)
    old = node.outputs[0]
    old.replace_all_uses_with(result, replace_graph_outputs=True)
    graph.remove(node, safe=True)
    result.name, result.type, result.shape = old.name, old.type, old.shape
