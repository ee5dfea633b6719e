"""One runner for each runtime. Opening an artifact imports only the runtime that it needs."""

from __future__ import annotations

import importlib
from pathlib import Path

from zoo._errors import blamed_on
from zoo.converters.formats import identify
from zoo.converters.selection import Selection
from zoo.validation.runners.base import Runner, Settings

_RUNNERS = {
    "savedmodel": "tensorflow.open_saved_model",
    "pb": "tensorflow.open_pb",
    "keras": "tensorflow.open_keras",
    "onnx": "onnxruntime.open_onnx",
    "mlmodel": "coreml.open_coreml",
    "mlpackage": "coreml.open_coreml",
    "tflite": "litert.LiteRtRunner",
    "openvino": "openvino.OpenVinoRunner",
}


def open_runner(path: Path, selection: Selection | None = None, settings: Settings | None = None) -> Runner:
    kind, path = identify(path)
    module, _, opener = _RUNNERS[kind.name].partition(".")
    open_file = getattr(importlib.import_module(f"{__name__}.{module}"), opener)
    with blamed_on(f"Cannot load {path}"):
        runner: Runner = open_file(path, selection or Selection(), settings or Settings())
    return runner
