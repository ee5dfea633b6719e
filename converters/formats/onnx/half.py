"""An ONNX model with its nodes in fp16, but for chosen ones.

A tensor is rounded only where a node in fp16 makes or reads it. ONNX Runtime's own converter also rounds between two
nodes that it keeps, and a constant that both kinds of node read, and it gives some casts a type that does not load.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from zoo.converters.ir.onnx import editing
from zoo.converters.reduction import LAYERS

_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
_RESIZING = ("Resize", "Upsample")
_ALWAYS_FLOAT = ("CumSum", "Range", "RoiAlign", "TopK")


def nodes_in_half(graph: onnx.GraphProto, kept: Collection[str], is_body: bool = False) -> set[str]:
    """Return their results. Ranges are not measured inside a branch or a loop, so there only the layers count."""
    names = set[str]()
    for node in graph.node:
        if any(name in kept for name in node.output):
            continue
        if not is_body or node.op_type in LAYERS:
            names.update(filter(None, node.output))
        for attribute in node.attribute:
            names |= nodes_in_half(attribute.g, kept, is_body=True)
    return names


def to_half(proto: onnx.ModelProto, kept: Collection[str]) -> onnx.ModelProto:
    """Inputs and outputs stay fp32, so that the signature is the same at every precision."""
    chosen, model = nodes_in_half(proto.graph, set(kept)), ir.serde.deserialize_model(proto)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    editing.infer_shapes(model)
    in_half: dict[ir.Value, ir.Value] = {}
    for node in list(model.graph.all_nodes()):
        if node.op_type in ("Shape", "Size") and node.inputs[0] in in_half:
            node.replace_input_with(0, in_half[node.inputs[0]])
        elif node.outputs[0].name in chosen and (operands := _operands(node, editing.opset_of(proto))):
            for index, value in operands.items():
                if value not in in_half:
                    in_half[value] = _narrowed(value)
                node.replace_input_with(index, in_half[value])
            in_half |= {_widened(result): result for result in node.outputs if result.dtype == _FLOAT}
    common.RemoveUnusedNodesPass()(model)
    for graph in model.graphs():
        for name, constant in list(graph.initializers.items()):
            if not (constant.uses() or constant.is_graph_output()):
                del graph.initializers[name]
    common.NameFixPass()(model)
    return ir.serde.serialize_model(model)


def _operands(node: ir.Node, opset: int) -> dict[int, ir.Value]:
    """Return the inputs that give the node's float results their type. There are none if it cannot be fp16."""
    if node.domain or node.op_type in _ALWAYS_FLOAT or not onnx.defs.has(node.op_type, opset):
        return {}
    schema = onnx.defs.get_schema(node.op_type, opset)
    if not schema.inputs or any(value.dtype is None for value in (*node.inputs, *node.outputs) if value and value.name):
        return {}
    inputs = {i: (schema.inputs[min(i, len(schema.inputs) - 1)], x) for i, x in enumerate(node.inputs) if x}
    operands = {
        index: value
        for index, (formal, value) in inputs.items()
        if value.dtype == _FLOAT and "tensor(float16)" in formal.types and not (index and node.op_type in _RESIZING)
    }
    results = (schema.outputs[min(i, len(schema.outputs) - 1)] for i, x in enumerate(node.outputs) if x.dtype == _FLOAT)
    result_types = {formal.type_str for formal in results}
    return operands if result_types and result_types <= {inputs[index][0].type_str for index in operands} else {}


def _cast(value: ir.Value, dtype: ir.DataType, name: str) -> ir.Value:
    result = ir.Value(name=name, type=ir.TensorType(dtype), shape=value.shape)
    cast = ir.node("Cast", [value], {"to": int(dtype)}, outputs=[result], name=f"{name}/cast")
    assert isinstance(value.graph, ir.Graph)
    if producer := value.producer():
        value.graph.insert_after(producer, cast)
    else:
        value.graph.insert_before(value.graph[0], cast)
    return result


def _narrowed(value: ir.Value) -> ir.Value:
    name = f"{value.name}/fp16"
    if value.const_value is None or not value.is_initializer():
        return _cast(value, _HALF, name)
    with np.errstate(over="ignore"):
        rounded = ir.tensor(value.const_value.numpy().astype(np.float16), name=name)
    constant = ir.Value(name=name, type=ir.TensorType(_HALF), shape=value.shape, const_value=rounded)
    assert isinstance(value.graph, ir.Graph)
    value.graph.register_initializer(constant)
    return constant


def _widened(result: ir.Value) -> ir.Value:
    """Make a node's result fp16, and give its readers a copy in fp32. An output's name goes to the copy."""
    readers, name = list(result.uses()), result.name or ""
    if result.is_graph_output():
        result.name = f"{name}/fp16"
    copy = _cast(result, _FLOAT, name if result.is_graph_output() else f"{name}/fp32")
    result.type = ir.TensorType(_HALF)
    for reader, index in readers:
        reader.replace_input_with(index, copy)
    assert isinstance(result.graph, ir.Graph)
    outputs = result.graph.outputs
    for index, output in enumerate(list(outputs)):
        if output is result:
            outputs[index] = copy
    return copy
