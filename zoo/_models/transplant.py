"""Weights from a finished model file, put into the definition of the same architecture.

Layers are paired by structure. Then both are run, since like kernels do not prove like padding or activations.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, blamed_on
from zoo._core.records import UNTRAINED, Array
from zoo._models.catalog import Entry
from zoo._models.network import Filling, architecture_of, graph_of, learned_shapes, trace_model
from zoo._models.spec import ModelSpec
from zoo._models.weights import identify_weights
from zoo.architectures.definition import Kernels, Network
from zoo.architectures.options import Options
from zoo.architectures.priors import PRIORS
from zoo.converters.ir.model import Model
from zoo.converters.ir.tensorflow.graph import Graph
from zoo.converters.ir.tensorflow.layers import Layer, fixed_gain, last_layers, layers_of, match_layers
from zoo.converters.ir.tensorflow.passes.expand_batch_norm import BATCH_NORMS
from zoo.converters.ir.trunk import Trunk, trunk_of
from zoo.converters.selection import Selection
from zoo.validation.diagnosis.distance import relative_error
from zoo.validation.inputs.scenes import texture
from zoo.validation.parity.rules.parts import FP32_TOLERANCE

# A quantised layer clips at the largest value that was seen in calibration, which the definition does not.
_QUANTIZED_TOLERANCE = 0.05


def transplant(spec: ModelSpec, path: Path) -> Filling:
    kind, path = identify_weights(path)
    with blamed_on(f"Cannot read {path}"):
        source = kind.read(path, Selection())
    try:
        filling = _fill(spec, source, path)
    except ZooError as error:
        raise ZooError(f"{path} does not fit {spec.name}: {error}") from error
    filling.files = kind.source_files(path)
    filling.trained = not (source.card and source.card.weights == UNTRAINED)
    return filling


def _fill(spec: ModelSpec, source: Model, path: Path) -> Filling:
    trunk = trunk_of(source)
    available = layers_of(trunk.graph)
    names = {
        layer: f"{number}/depthwise_weights" if layer.node.op.startswith("Depthwise") else f"{number}/weights"
        for number, layer in enumerate(available)
    }
    kernels = Kernels(
        {names[layer]: layer.kernel.shape for layer in available}, tuple(names[x] for x in last_layers(available))
    )
    inferred = architecture_of(spec.entry).infer_options(kernels)
    if (height := trunk.shape[1]) and (width := trunk.shape[2]):
        inferred |= Options(size=(height, width))
    variants = [inferred.variant]
    if not inferred.variant and not spec.fixed.variant:
        variants = list(spec.entry.get("variants", variants))
    errors = []
    for variant in variants:
        options = spec.settled(inferred | Options(variant=variant))
        try:
            filling = _fill_variant(spec.entry, options, trunk, available, source.quantized)
        except ZooError as error:
            errors.append(error)
            continue
        filling.notes.insert(0, f"Weights from {path.name}, matched layer by layer.")
        filling.note_dropped_stacks(inferred)
        if trunk.preprocesses:
            filling.notes.append("What that file does before its first layer is left out: check the preprocessing.")
        return filling
    raise errors[0]


def _fill_variant(entry: Entry, options: Options, trunk: Trunk, available: list[Layer], quantized: bool) -> Filling:
    network = trace_model(entry, options)
    blank = graph_of(network, {name: np.zeros(shape, np.float32) for name, shape in network.variable_shapes.items()})
    wanted = layers_of(blank)
    pairs = match_layers(wanted, available)
    values = _variables(network, blank, trunk.graph, pairs)
    ends = {layer.end: pairs[layer].end for layer in last_layers(wanted)}
    # The check runs at the file's own size, which its layers may have built in.
    checked, (height, width) = network, trunk.shape[1:3]
    if height and width and options.size not in ((), (height, width)):
        checked = trace_model(entry, options | Options(size=(height, width)))
    error = _difference(checked, values, trunk, ends)
    if not error <= (_QUANTIZED_TOLERANCE if quantized else FP32_TOLERANCE):
        raise ZooError(f"its layers have the same shapes but compute something else (error {error:.1e}).")
    filling = Filling(network, options, values)
    if quantized:
        filling.notes.append("That file is quantised: this is a float model with its rounded weights.")
    if PRIORS in network.variables:
        shape = network.variable_shapes[PRIORS]
        found = [array for array in trunk.constants if array.shape[-2:] == shape and array.size == np.prod(shape)]
        if len(found) == 1:
            values[PRIORS] = found[0].reshape(shape).astype(np.float32)
    return filling


def _variables(network: Network, blank: Graph, folded: Graph, pairs: Mapping[Layer, Layer]) -> dict[str, Array]:
    """The folded kernel and bias go in as they are, with a batch norm that only adds the bias."""
    shapes = learned_shapes(network)
    variable = {tensor.op.name: name for name, tensor in network.variables.items()}
    values = {}

    def assign(tensor: str, value: Any) -> None:
        if tensor in variable:
            shape = shapes[variable[tensor]]
            values[variable[tensor]] = np.array(
                np.reshape(value, shape) if np.ndim(value) else np.full(shape, value), np.float32
            )

    for ours, theirs in pairs.items():
        gain = fixed_gain(blank, ours)
        bias = next((folded.constant(node.inputs[1]) for node in theirs.tail if node.op == "BiasAdd"), None)
        offset = 0.0 if bias is None else bias / gain
        assign(ours.node.inputs[1], theirs.kernel / gain)
        for node in ours.tail:
            if node.op == "BiasAdd":
                assign(node.inputs[1], offset)
            elif node.op in BATCH_NORMS:
                for tensor, value in zip(node.inputs[1:], (1.0, offset, 0.0, 1 - node.attr("epsilon").f), strict=True):
                    assign(tensor, value)
    return values


def _difference(network: Network, values: Mapping[str, Array], trunk: Trunk, ends: Mapping[str, str]) -> float:
    graph = graph_of(network, values)
    entry = next(node for node in graph if node.op in ("Conv2D", "DepthwiseConv2dNative", "Pad")).inputs[0]
    shape = graph.shapes()[entry] or ()
    images = texture(np.random.default_rng(0), [trunk.shape[0] or 1, *(size or 1 for size in shape[1:])])
    ours = graph.evaluate(list(ends), {entry: images})
    theirs = trunk.graph.evaluate(list(ends.values()), {trunk.graph.inputs[0]: images})
    return max(
        relative_error(a.ravel(), b.ravel()) if a.size == b.size else np.inf for a, b in zip(ours, theirs, strict=True)
    )
