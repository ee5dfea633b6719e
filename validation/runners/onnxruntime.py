"""ONNX Runtime."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo._libraries import library
from zoo._records import Array, Card, Signature, TensorSpec
from zoo.converters.selection import Selection
from zoo.validation.runners.base import Probe, Runner, Settings

if TYPE_CHECKING:
    import onnx

ort = library("onnxruntime")
ort.disable_telemetry_events()
ort.set_default_logger_severity(4)

_DTYPES = {"float": "float32", "double": "float64"}


def _spec(argument: Any) -> TensorSpec:
    element = argument.type.removeprefix("tensor(").removesuffix(")")
    shape = tuple(size if isinstance(size, int) and size >= 0 else None for size in argument.shape)
    return TensorSpec(name=argument.name, shape=shape, dtype=_DTYPES.get(element, element))


def open_session(model: Path | bytes, settings: Settings) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = settings.threads
    if not settings.optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Idle threads would otherwise spin, and steal cores from whatever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=0)


class OnnxRunner(Runner):
    runtime = f"ONNX Runtime {ort.__version__}"
    thread_safe = True

    def __init__(self, model: Path | bytes, settings: Settings) -> None:
        self._model = model
        self.session = open_session(model, settings)
        inputs, outputs = (tuple(map(_spec, ends)) for ends in (self.session.get_inputs(), self.session.get_outputs()))
        self.signature = Signature(inputs=inputs, outputs=outputs)
        self.card = Card.parse(self.session.get_modelmeta().custom_metadata_map.get("zoo"))
        self.half_precision = any(spec.dtype == "float16" for spec in (*inputs, *outputs))

    def _feeds(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return {spec.name: np.asarray(x, spec.dtype) for spec, x in zip(self.signature.inputs, inputs, strict=True)}

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return list(self.session.run(None, self._feeds(inputs)))

    def proto(self) -> onnx.ModelProto:
        import onnx
        import onnx_ir as ir

        from zoo.converters.onnx.file import load

        if isinstance(self._model, Path):
            return ir.serde.serialize_model(load(self._model))
        return onnx.load_from_string(self._model)

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        model, feeds = self.proto(), self._feeds(inputs)
        computed, found = set(feeds), []
        for node in model.graph.node:
            if sources := [name for name in node.input if name in computed]:
                results = [name for name in node.output[: 1 if node.op_type == "Dropout" else None] if name]
                computed.update(results)
                found += [(name, node.op_type, sources) for name in results]
        del model.graph.output[:]
        for name, _, _ in found:
            model.graph.output.add(name=name)
        values = open_session(model.SerializeToString(), Settings(optimize=False)).run(None, feeds)
        return [Probe(name, kind, value, sources) for (name, kind, sources), value in zip(found, values, strict=True)]


def open_onnx(path: Path, selection: Selection, settings: Settings) -> Runner:
    if not selection:
        try:
            return OnnxRunner(path, settings)
        except Exception:  # Our own loader can say what is wrong with external data.
            from zoo.converters.onnx.file import load

            load(path)
            raise
    from zoo.converters.onnx.file import read

    return OnnxRunner(read(path, selection).onnx.SerializeToString(), settings)
