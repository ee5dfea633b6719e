"""An ONNX model in memory as the source of a conversion: cut, repaired and with its signature."""

from __future__ import annotations

import re

import onnx_ir as ir

from zoo._core.records import Card
from zoo.converters.ir.model import OnnxModel
from zoo.converters.ir.onnx import editing
from zoo.converters.ir.onnx.input_shapes import complete_input_shapes
from zoo.converters.ir.onnx.repair import repair
from zoo.converters.selection import Selection


def to_model(model: ir.Model, selection: Selection, card: Card | None) -> OnnxModel:
    whole = editing.signature_of(model) if card else None
    complete_input_shapes(model)
    editing.select(model, selection)
    repair(model)
    signature = editing.signature_of(model)
    same_ends = whole and (whole.input_names, whole.output_names) == (signature.input_names, signature.output_names)
    return OnnxModel(
        source=editing.without_debug_info(ir.serde.serialize_model(model)),
        signature=signature,
        card=card if same_ends else None,
        has_integer_weights=any(map(_reads_integer_weights, model.graph)),
    )


def _reads_integer_weights(node: ir.Node) -> bool:
    is_quantized = re.search("Quantize|Dequantize|QLinear|QGemm|Integer", node.op_type)
    weights = (ir.convenience.get_const_tensor(value) for value in node.inputs if value)
    return bool(is_quantized) and any(x is not None and x.dtype.itemsize <= 1 and len(x.shape) > 1 for x in weights)
