"""Core ML: Apple's runtime on macOS, and elsewhere our reader, which executes the file's own layers."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._libraries import library
from zoo._records import Array
from zoo.converters.coreml import source, specification
from zoo.converters.selection import Selection
from zoo.validation.runners.base import Probe, Runner, Settings
from zoo.validation.runners.onnxruntime import OnnxRunner


class SpecificationRunner(OnnxRunner):
    runtime = "executed from the Core ML specification"

    def __init__(self, path: Path, selection: Selection, settings: Settings) -> None:
        model = source.read(path, selection)
        super().__init__(model.onnx.SerializeToString(), settings)
        self.card = model.card


class CoreMlRunner(Runner):
    runtime = "executed by Core ML"

    def __init__(self, path: Path, settings: Settings) -> None:
        coremltools = library("coremltools")
        self._path, self._settings = path, settings
        model = source.read(path, Selection())
        self.signature, self.card = model.signature, model.card
        # Only the CPU is sure to compute in single precision.
        self._model = coremltools.models.MLModel(str(path), compute_units=coremltools.ComputeUnit.CPU_ONLY)
        self._spec = self._model.get_spec()
        self.half_precision = specification.computes_in_half_precision(self._spec)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        features = self._spec.description.input
        results = self._model.predict({f.name: _feature_value(f, x) for f, x in zip(features, inputs, strict=True)})
        outputs = []
        for spec in self.signature.outputs:
            value = results[spec.name]
            if isinstance(value, dict):
                value = [value[label] for label in specification.class_labels(self._spec) or value]
            array = np.asarray(value, spec.dtype)
            # Old models answer with more leading axes of size 1 than they declare.
            outputs.append(
                array if array.ndim == len(spec.shape) else array.reshape([size or -1 for size in spec.shape])
            )
        return outputs

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        """Core ML shows no inner tensors, so these are the reader's."""
        return SpecificationRunner(self._path, Selection(), self._settings).trace(inputs)


def _feature_value(feature: Any, array: Array) -> Any:
    if not feature.type.HasField("imageType"):
        return np.asarray(array, specification.array_dtype(feature))
    from PIL import Image

    pixels = np.rint(array[0]).clip(0, 255).astype(np.uint8).transpose(1, 2, 0)
    channels = specification.image_channels(feature)
    return Image.fromarray(pixels[..., 0] if channels == "grey" else pixels[..., ::-1] if channels == "BGR" else pixels)


def open_coreml(path: Path, selection: Selection, settings: Settings) -> Runner:
    if sys.platform == "darwin" and not selection:
        return CoreMlRunner(path, settings)
    return SpecificationRunner(path, selection, settings)
