"""The structure of an ONNX model."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes import common

from zoo._core.records import Card
from zoo.converters.formats.onnx import file
from zoo.converters.formats.onnx.in_a_browser import browser_limits
from zoo.converters.ir.onnx import editing
from zoo.converters.structure import Role, Step, Structure, layer_flops

_CONVOLUTIONS = {"Conv": 1, "FusedConv": 1, "ConvInteger": 1, "QLinearConv": 3, "ConvTranspose": 1}
_PRODUCTS = {"Gemm": 1, "FusedGemm": 1, "MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3}
_ROLES: dict[str, Role] = {
    "BatchNormalization": "batch_norm",
    "Clip": "activation",
    "Relu": "activation",
    "Slice": "split",
    "Split": "split",
    "Transpose": "transpose",
}
_WITH_A_CONSTANT: dict[str, Role] = {"Add": "bias", "Mul": "scale", "Max": "bound", "Min": "bound"}


def describe(path: Path) -> Structure:
    model = file.load(path)
    limits = list(browser_limits(model))  # First, since describing it changes its nodes.
    structure = structure_of(model, Card.parse(model.metadata_props.get(file.CARD_KEY)))
    return dataclasses.replace(structure, browser_limits=limits)


def structure_of(model: ir.Model, card: Card | None) -> Structure:
    graph = model.graph
    operators = Counter(f"{node.domain}.{node.op_type}".lstrip(".") for node in graph)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    for node in graph:
        if node.op_type in ("FusedConv", "FusedGemm"):  # Shape inference knows only their plain forms.
            node.domain, node.op_type = "", node.op_type.removeprefix("Fused")
            node.resize_inputs(min(len(node.inputs), 3))
    signature = editing.signature_of(model)
    for value in graph.inputs:
        if (shape := editing.shape_of(value)) and shape[0] is None:
            value.shape = ir.Shape([1, *shape[1:]])
    editing.infer_shapes(model)
    computed, steps = set(graph.inputs), []
    for node in graph:
        if sources := [value for value in node.inputs if value is not None and value in computed]:
            computed.update(node.outputs)
            steps.append(_step(node, sources))
    weights = [value.const_value for value in graph.initializers.values() if value.const_value is not None]
    parameters = sum(tensor.size for tensor in weights if tensor.dtype != ir.DataType.INT64 and tensor.size > 1)
    return Structure(signature, card, operators, parameters, steps)


def _step(node: ir.Node, sources: list[ir.Value]) -> Step:
    op, name = node.op_type, node.name or node.outputs[0].name or ""
    ends = ([value.name or "" for value in sources], [value.name or "" for value in node.outputs])
    if op in _CONVOLUTIONS or op in _PRODUCTS:
        weights = node.inputs[(_CONVOLUTIONS | _PRODUCTS)[op]]
        kernel = [size or 0 for size in (editing.shape_of(weights) if weights else None) or (0, 0)]
        shape = editing.shape_of(sources[0] if op == "ConvTranspose" else node.outputs[0])
        if op in _PRODUCTS:
            return Step(name, "layer", *ends, layer_flops(math.prod(kernel[-2:]), shape and shape[1:-1]))
        channels = kernel[0] if op == "ConvTranspose" else kernel[1] * node.attributes.get_int("group", 1)
        return Step(name, "layer", *ends, layer_flops(math.prod(kernel), shape and shape[2:]), channels)
    if op == "BatchNormalization" and (node.attributes.get_int("training_mode") or len(node.outputs) > 1):
        return Step(name, "training_batch_norm", *ends)
    return Step(name, (_ROLES | _WITH_A_CONSTANT if len(sources) == 1 else _ROLES).get(op, "other"), *ends)
