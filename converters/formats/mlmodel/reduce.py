"""An .mlmodel in fp16, or with int8 weights. Quantising activations runs the model, which takes a Mac."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import abridge
from zoo._core.libraries import library
from zoo._core.records import Card
from zoo.converters import reduction
from zoo.converters.formats.coreml.mil_program import identifier
from zoo.converters.formats.coreml.reader.weights import weights
from zoo.converters.formats.coreml.writer import WEIGHTS_ONLY
from zoo.converters.formats.mlmodel import file as mlmodel

_NO_FLOAT_ARITHMETIC = "An .mlmodel cannot keep a layer's arithmetic in fp32. An .mlpackage can."
_LINEAR = "_linear_quantization"


class Reducer(reduction.Reducer):
    weights_only = ("int8",)
    notes = {"int8": WEIGHTS_ONLY, "fp16": _NO_FLOAT_ARITHMETIC}

    def write(self, path: Path, card: Card, kept: Collection[str]) -> None:
        utilities = library("coremltools.models.neural_network.quantization_utils")
        spec, spared = mlmodel.specify(self.proto, self.signature, card), set(map(identifier, kept))
        layers = {
            layer.name: getattr(layer, layer.WhichOneof("layer"))
            for layer in spec.neuralNetwork.layers
            if layer.WhichOneof("layer") in mlmodel.WEIGHTED and layer.name not in spared
        }
        is_half = self.precision == "fp16"
        if is_half:
            too_large = [name for name, params in layers.items() if _exceeds_half(params)]
            spared.update(too_large)
            if too_large:
                note = f"Stored in fp32, since they hold values beyond fp16's range: {abridge(too_large)}."
                self.notes = {"fp16": f"{_NO_FLOAT_ARITHMETIC} {note}"}
        else:
            for params in filter(_is_grouped_deconvolution, layers.values()):
                # coremltools would give it a scale for each channel of one group. Core ML takes one, or one a channel.
                utilities._quantize_wp_field(params.weights, 8, _LINEAR, shape=(len(params.weights.floatValue),))
        selector = utilities.QuantizedLayerSelector()
        # Core ML refuses fp16 weights beside an fp32 bias, but takes int8 weights beside one.
        selector.do_quantize = lambda layer, weight_param=None, **_: (
            layer.name in layers and layer.name not in spared and (is_half or weight_param != "bias")
        )
        # The public quantize_weights is this, wrapped in two copies and on macOS two compilations.
        spec = utilities._quantize_spec_weights(spec, 16 if is_half else 8, _LINEAR, selector=selector)
        mlmodel.save(spec, path, card)


def _exceeds_half(params: Any) -> bool:
    stored = (weights(values, [-1]) for values in (params.weights, params.bias) if values.floatValue)
    return any(np.abs(values).max() >= np.finfo(np.float16).max for values in stored)


def _is_grouped_deconvolution(params: Any) -> bool:
    return bool(getattr(params, "isDeconvolution", False) and params.nGroups > 1)
