"""What turns tf2onnx's literal translation into a graph that runs well. All of it is linear in the model's size."""

from __future__ import annotations

import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from zoo._core.records import Signature
from zoo.converters.ir.onnx import editing
from zoo.converters.ir.onnx.passes.absorb_pads import absorb_pads
from zoo.converters.ir.onnx.passes.fold_constants import fold_constants
from zoo.converters.ir.onnx.passes.fuse_biases import fuse_biases
from zoo.converters.ir.onnx.passes.repair_settings import repair_settings
from zoo.converters.ir.onnx.passes.sink_transposes import sink_transposes
from zoo.converters.ir.onnx.passes.use_global_pools import use_global_pools


def finish(model: ir.Model, signature: Signature) -> onnx.ModelProto:
    model.ir_version = editing.IR_VERSION
    model.graph.doc_string = None
    model.graph.sort()
    for value, spec in zip(model.graph.inputs, signature.inputs, strict=True):
        editing.declare(value, spec)
    repair_settings(model.graph)
    fold_constants(model.graph)
    editing.forget_shapes(model)
    editing.infer_shapes(model)
    for rewrite in (sink_transposes, fuse_biases, absorb_pads, use_global_pools):
        rewrite(model.graph)
        common.RemoveUnusedNodesPass()(model)
    common.RemoveUnusedOpsetsPass()(model)
    editing.forget_shapes(model)
    for value in (output for node in model.graph for output in node.outputs):
        value.name = (value.name or "").removesuffix(":0")
    common.NameFixPass()(model)
    editing.set_names(model, signature)
    for value, spec in zip(model.graph.outputs, signature.outputs, strict=True):
        editing.declare(value, spec)
    proto = ir.serde.serialize_model(model)
    for value in model.graph.initializers.values():
        value.const_value = None  # The graph's cycles would keep the weights until the next collection.
    return proto
