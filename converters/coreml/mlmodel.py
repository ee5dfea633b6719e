"""Core ML neural networks: .mlmodel files."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from zoo import _wire as wire
from zoo._libraries import library
from zoo._records import Card, Signature
from zoo.converters.coreml import writer
from zoo.converters.coreml.source import read
from zoo.converters.coreml.writer import ct

__all__ = ["read", "write"]

_neural_network = library("coremltools.models.neural_network")


class _PackedWeightsBuilder(_neural_network.NeuralNetworkBuilder):  # type: ignore[misc,name-defined]
    """coremltools hands kernels to protobuf one float at a time, which takes 14 s on the detector."""

    def add_convolution(self, *, W: Any, is_deconv: bool, **settings: Any) -> Any:
        layer = super().add_convolution(W=np.empty((0, 0, 0, 0)), is_deconv=is_deconv, **settings)
        kernel = W.transpose((2, 3, 0, 1) if is_deconv else (3, 2, 0, 1))
        layer.convolution.weights.MergeFromString(wire.bytes_field(1, kernel.astype("<f4").tobytes()))
        return layer


def write(proto: Any, signature: Signature, path: Path, card: Card) -> None:
    path.write_bytes(specify(proto, signature, card).SerializeToString(deterministic=True))


def specify(proto: Any, declared_signature: Signature, card: Card) -> Any:
    signature = card.signature
    inputs, outputs = writer.neutral_names(len(signature.inputs), len(signature.outputs))
    with mock.patch.object(_neural_network, "NeuralNetworkBuilder", _PackedWeightsBuilder):
        spec = writer.convert(proto, declared_signature, card, "neuralnetwork", (inputs, outputs)).get_spec()
    # coremltools would sanitise names that the format allows, and leaves output shapes empty.
    for neutral, name in zip(inputs + outputs, signature.input_names + signature.output_names, strict=True):
        ct.utils.rename_feature(spec, neutral, name)
    for feature, declared in zip(spec.description.output, signature.outputs, strict=True):
        array = feature.type.multiArrayType
        array.shape[:] = [size or 1 for size in declared.shape]
        if None in declared.shape:
            for size in declared.shape:
                array.shapeRange.sizeRanges.add(lowerBound=size or 1, upperBound=size or -1)
    return spec
