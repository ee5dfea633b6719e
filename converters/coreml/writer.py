"""Building a Core ML model.

coremltools' TensorFlow front end takes over a minute on the detector and turns some resizes into others. So the MIL
program is built directly, from our ONNX export, whose layout is already Core ML's. coremltools writes the files.
"""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx

from zoo._errors import ZooError, summary
from zoo._libraries import library
from zoo._records import Card, Preprocessing, TensorSpec, format_shape
from zoo.converters.coreml import specification
from zoo.converters.coreml.mil_operators import OPERATORS, Node, constant, mb
from zoo.converters.model import Model
from zoo.converters.onnx import editing
from zoo.converters.refusal import Operator, Unsupported, translate_each

ct = library("coremltools")
mil = library("coremltools.converters.mil.mil")

LARGEST_BATCH = 1024
"""An ML program must bound its free batch."""


def check(model: Model) -> None:
    for spec in (*model.signature.inputs, *model.signature.outputs):
        if not 1 <= len(spec.shape) <= 5:
            raise ZooError(f"Core ML holds tensors of 1 to 5 dimensions, and '{spec.name}' has {len(spec.shape)}.")
    for spec in model.signature.inputs:
        if None in spec.shape[1:]:
            raise ZooError(
                f"Core ML needs fixed sizes, and input '{spec.name}' is {format_shape(spec.shape)}. "
                f"Give them with --inputs {spec.name}:SHAPE."
            )
    signature = model.signature
    _program(model, *neutral_names(len(signature.inputs), len(signature.outputs)), None)


def neutral_names(inputs: int, outputs: int) -> tuple[list[str], list[str]]:
    return [f"zoo_input_{n}" for n in range(inputs)], [f"zoo_output_{n}" for n in range(outputs)]


def convert(model: Model, card: Card, kind: str, input_names: Sequence[str], output_names: Sequence[str]) -> Any:
    """Return the MLModel. `kind` is "neuralnetwork" or "mlprogram"."""
    scaling = card.built_in
    program = _program(model, input_names, output_names, scaling)
    if scaling:
        colours = {"RGB": "RGB", "BGR": "BGR", "grey": "G"}[scaling.channels]
        inputs = [ct.ImageType(input_names[0], card.signature.inputs[0].shape, color_layout=ct.colorlayout(colours))]
    else:
        bound = LARGEST_BATCH if kind == "mlprogram" else -1
        inputs = [
            ct.TensorType(name, [size or ct.RangeDim(1, bound, 1) for size in spec.shape], _dtype(spec))
            for name, spec in zip(input_names, model.signature.inputs, strict=True)
        ]
    # Our passes have run already, and some of coremltools' take quadratic time.
    passes = ct.PassPipeline(["common::const_elimination", "common::dead_code_elimination"])
    precision = {"compute_precision": ct.precision.FLOAT32} if kind == "mlprogram" else {}
    with contextlib.redirect_stderr(io.StringIO()):  # Its progress bars.
        converted = ct.convert(
            program, "milinternal", inputs, convert_to=kind, pass_pipeline=passes, skip_model_load=True, **precision
        )
    converted.short_description = f"{card.model}, weights: {card.weights}"
    converted.author = f"zoo {version('zoo')}"
    converted.user_defined_metadata[specification.CARD_KEY] = card.model_dump_json()
    # The date would make equal builds differ.
    converted.user_defined_metadata.pop("com.github.apple.coremltools.conversion_date", None)
    return converted


def _dtype(spec: TensorSpec) -> Any:
    return np.int32 if spec.dtype in ("int32", "int64") else np.float32


def _program(
    model: Model, input_names: Sequence[str], output_names: Sequence[str], scaling: Preprocessing | None
) -> Any:
    graph, batch = model.translated.graph, mil.get_new_symbol()
    placeholders = {
        name: mb.placeholder(
            (1, scaling.depth, *scaling.size) if scaling else [size or batch for size in spec.shape],
            mil.types.numpy_type_to_builtin_type(_dtype(spec)),
        )
        for name, spec in zip(input_names, model.signature.inputs, strict=True)
    }
    values: dict[str, Any] = {t.name: constant(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
    taken = {*input_names, *output_names}

    def translate(operator: Operator) -> None:
        node = Node(
            [values[name] if name else None for name in operator.inputs],
            editing.attributes_of(operator.source),
            len(operator.outputs),
        )
        try:
            results = OPERATORS[operator.kind](node)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise Unsupported(f"settings that Core ML lacks ({summary(error)[:120]})") from error
        for name, result in zip(operator.outputs, results if isinstance(results, list) else [results], strict=True):
            values[name] = result
            identifier = "t_" + re.sub(r"\W", "_", name, flags=re.ASCII)
            if getattr(result, "op", None) is not None and identifier not in taken and result.name not in taken:
                taken.add(identifier)
                result.set_name(identifier)

    with mil.Function(placeholders) as function:
        for declared, name in zip(graph.input, input_names, strict=True):
            values[declared.name] = _scaled(function.inputs[name], scaling) if scaling else function.inputs[name]
        operators = editing.operators_of(model.translated)
        if problems := translate_each(operators, OPERATORS, translate):
            raise model.refusal(_in_graph_terms(problems, operators, model), "Core ML")
        outputs = zip(graph.output, output_names, model.signature.outputs, strict=True)
        function.set_outputs([_output(values[declared.name], name, spec) for declared, name, spec in outputs])
    program = mil.Program()
    program.add_function("main", function)
    return program


def _output(x: Any, name: str, spec: TensorSpec) -> Any:
    return mb.cast(x=x, dtype="fp32", name=name) if spec.dtype == "bool" else mb.identity(x=x, name=name)


def _scaled(pixels: Any, scaling: Preprocessing) -> Any:
    """Turn an image, which Core ML presents as [1, C, H, W], into the model's input."""
    mean, std = (
        np.resize(np.array(v, np.float32), scaling.depth).reshape(1, -1, 1, 1) for v in (scaling.mean, scaling.std)
    )
    x = mb.real_div(x=mb.sub(x=pixels, y=mean), y=std)
    if scaling.layout != "NCHW":
        x = mb.transpose(x=x, perm=[0, 2, 3, 1])
    return mb.reshape(x=x, shape=[1, -1]) if scaling.layout == "flat" else x


def _in_graph_terms(problems: dict[str, str], operators: Sequence[Operator], model: Model) -> dict[str, str]:
    """Name each problem after the node of the frozen graph whose translation it is part of."""
    ends = dict(zip(model.signature.output_names, model.graph.outputs, strict=True))
    owners: dict[str, str] = {}
    named = {}
    for operator in reversed(operators):
        result = operator.outputs[0]
        own = ends.get(result, result).partition(":")[0]
        owner = own if own in model.graph.nodes else next((owners[n] for n in operator.outputs if n in owners), own)
        owners |= dict.fromkeys(operator.inputs, owner)
        if operator.name in problems:
            named[owner] = problems[operator.name]
    return dict(reversed(named.items()))
