"""The 8-bit weights of a quantised source, in an ONNX file."""

from __future__ import annotations

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from zoo._core.records import Array
from zoo.converters.ir.grids import grid_of
from zoo.converters.ir.onnx.passes.values import add_constant, constant_of
from zoo.converters.reduction import LAYERS

# For each integer layer, the places of its input's zero point (None if it rounds to uint8 itself), kernel and zero point.
_INTEGER_LAYERS = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (2, 3, 5)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (2, 1, 3)),
    "MatMulIntegerToFloat": (4, 1, 5),
    "DynamicQuantizeMatMul": (None, 1, 3),
}
_LARGEST_SAFE = 64  # 2 * 255 * 64 < 2**15


def with_integer_weights(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Store as int8 each float kernel that loses nothing by it. A runtime widens them once, as it loads the file."""
    model = ir.serde.deserialize_model(proto)
    for layer in [node for node in model.graph if node.op_type in LAYERS]:
        kernel = layer.inputs[1]
        axis = 0 if layer.op_type == "Conv" or layer.attributes.get_int("transB", 0) == 1 else 1
        if kernel and (values := constant_of(kernel)) is not None and (grid := grid_of(values, axis)):
            codes, scale, zero = (
                add_constant(model.graph, kernel.name, x) for x in (grid.codes, grid.scale, grid.zero.astype("f"))
            )
            nodes = [ir.node("Cast", [codes], {"to": onnx.TensorProto.FLOAT})]
            nodes.append(ir.node("Sub", [nodes[-1].outputs[0], zero]))
            nodes.append(ir.node("Mul", [nodes[-1].outputs[0], scale]))
            model.graph.insert_before(model.graph[0], nodes)
            kernel.replace_all_uses_with(nodes[-1].outputs[0])
    common.RemoveUnusedNodesPass()(model)
    common.NameFixPass()(model)
    return ir.serde.serialize_model(model)


def without_overflow(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Add 128 to int8 kernels and to their zero points, which makes them uint8 and leaves their values.

    On x86 without VNNI, ONNX Runtime and OpenVINO add each two products of uint8 and int8 in 16 bits, which saturate.
    """
    if not any(node.op_type in (*_INTEGER_LAYERS, "DequantizeLinear") for node in proto.graph.node):
        return proto
    model = ir.serde.deserialize_model(proto)
    for node in list(model.graph.all_nodes()):
        if node.op_type in _INTEGER_LAYERS:
            input_zero, kernel, zero = _INTEGER_LAYERS[node.op_type]
            if input_zero is None or not _is_signed(_input(node, input_zero)):  # No kernel takes int8 with uint8.
                _shift(model.graph, node, kernel, zero)
        elif node.op_type == "DequantizeLinear" and any(use.node.op_type in LAYERS for use in node.outputs[0].uses()):
            _shift(model.graph, node, 0, 2)
    common.RemoveUnusedNodesPass()(model)
    return ir.serde.serialize_model(model)


def _input(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def _is_signed(value: ir.Value | None) -> bool:
    return (constant := constant_of(value)) is not None and constant.dtype == np.int8


def _shift(graph: ir.Graph, node: ir.Node, kernel: int, zero: int) -> None:
    def store(reader: ir.Node, index: int, signed: Array) -> None:
        reader.resize_inputs(max(len(reader.inputs), index + 1))
        unsigned = np.asarray(signed.astype(np.int16) + 128, np.uint8)
        reader.replace_input_with(index, add_constant(graph, reader.outputs[0].name, unsigned))

    codes, zero_point = constant_of(weights := node.inputs[kernel]), constant_of(_input(node, zero))
    if codes is not None and codes.dtype == np.int8 and np.abs(codes, dtype=np.int16).max(initial=0) > _LARGEST_SAFE:
        if _input(node, zero) is None:
            scale = constant_of(node.inputs[1]) if node.op_type == "DequantizeLinear" else None
            zero_point = np.zeros(() if scale is None else scale.shape, np.int8)
        if zero_point is not None:
            store(node, kernel, codes)
            store(node, zero, zero_point)
    elif weights and (rounding := weights.producer()) and rounding.op_type == "QuantizeLinear":
        # Quantisation-aware training leaves a float kernel, which the runtime rounds as it loads the file.
        own_zero = constant_of(_input(rounding, 2))
        is_kernel = constant_of(rounding.inputs[0]) is not None and len(weights.uses()) == 1
        if is_kernel and own_zero is not None and zero_point is not None and own_zero.dtype == np.int8:
            store(rounding, 2, own_zero)
            store(node, zero, zero_point)
            rounding.attributes.pop("output_dtype", None)
            weights.dtype = ir.DataType.UINT8
