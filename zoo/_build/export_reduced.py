"""Exporting in fp16 or int8: calibrate, then write and judge in a worker until the artifact holds the gate."""

from __future__ import annotations

import dataclasses
import threading
from pathlib import Path
from typing import Any

from zoo._build import in_worker
from zoo._build.exporter import Exporter
from zoo._build.remote_runner import Call, as_failure, loaded_through
from zoo._build.request import Request
from zoo._build.sources.source import LoadedSource
from zoo._core.errors import ZooError
from zoo._core.records import Precision
from zoo._quantize.keeping_float import Gate
from zoo._store.exported import Exported
from zoo.converters.formats.format import Format
from zoo.validation.parity.judge import stored_error


class ReducedExporter(Exporter):
    def __init__(self, loaded: LoadedSource, request: Request, folder: Path) -> None:
        super().__init__(loaded, request, folder)
        assert request.reduction
        self._reduction = request.reduction
        self._measuring = threading.Lock()
        self._measured: Any = None

    def form_for(self, target: Format) -> tuple[Any, Any]:
        """A Reducer takes the TensorFlow graph, where its format is written from that, and the model as ONNX."""
        if target.fp16_throughout and self._reduction.precision == "fp16":
            return None, self.model.simplified_for_fp16_indices()
        form = proto = getattr(self.model, target.form)
        if target.form != "simplified":
            try:
                proto = self.model.translated  # Folded, which a quantiser needs and someone else's ONNX may not be.
            except ZooError:
                if target.form != "onnx":
                    raise
        return (form if "graph" in target.form else None), proto

    def write_and_judge(self, call: Call, target: Format, path: Path) -> Exported:
        references, reduction = self.recorder.references(), self._reduction
        assert references  # A reduction without parity is refused.
        self.request.progress(f"Gating {path.name}; finding the layers to keep in float can take minutes")
        card, forms = self.card(target, weight_bits=reduction.weight_bits), self.forms.pop(target.name)
        terms = self.terms(card, reduction.precision, reduction.min_agreement)
        held_out = dataclasses.replace(references.judged, runner=None)
        gate = Gate(references.calibration, held_out, terms, references.loss_check)
        signature, measured, errors = self.origin.signature, None, []
        with as_failure():
            if reduction.precision == "int8" and target.quantized_as_onnx:
                with self._measuring:  # The first of the targets that are quantised alike calibrates for all.
                    if self._measured is None:
                        self._measured = call(in_worker.measure, target, forms, signature, gate.calibration)
                measured = self._measured
            result = call(in_worker.write_reduced, target, forms, signature, path, card, gate, measured)
            if result.failed:
                return self.describe(target, result)
            # As a CPU rounds, and as a GPU does.
            for arithmetic in ("fp32", "fp16") if reduction.precision == "fp16" else ("fp32",):
                with loaded_through(call, path, arithmetic) as runner:
                    errors.append(stored_error(references.stored, runner))
        return self.describe(target, result, max(errors))

    def precision(self, target: Format) -> Precision:
        return self._reduction.precision
