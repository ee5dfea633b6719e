"""OpenVINO."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._errors import ZooError
from zoo._records import Array
from zoo.converters import openvino
from zoo.converters.openvino import ov
from zoo.converters.selection import Selection
from zoo.validation.runners.base import Probe, Runner, Settings


class OpenVinoRunner(Runner):
    runtime = f"OpenVINO {ov.__version__.partition('-')[0]}"

    def __init__(self, path: Path, selection: Selection, settings: Settings) -> None:
        if selection:
            raise ZooError("--inputs and --outputs do not apply to an OpenVINO model.")
        self._network, self._settings = openvino.load(path), settings
        self.signature, self.card = openvino.signature_of(self._network), openvino.card_of(self._network)
        self._request = self._compile(self._network).create_infer_request()

    def _compile(self, network: Any) -> Any:
        # Left to itself, it computes in bfloat16 on the CPUs that have it.
        config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": self._settings.threads}
        return ov.Core().compile_model(network, "CPU", config)

    def _typed(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.asarray(x, spec.dtype) for spec, x in zip(self.signature.inputs, inputs, strict=True)]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return list(self._request.infer(self._typed(inputs), share_inputs=True).to_tuple())

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        network = self._network.clone()
        names = {
            port.get_node().get_name(): spec.name
            for port, spec in zip(network.inputs, self.signature.inputs, strict=True)
        }
        found = []
        for node in network.get_ordered_ops():
            sources = [names[name] for port in node.input_values() if (name := port.get_node().get_name()) in names]
            if sources and node.get_type_name() != "Result":
                port = node.output(0)
                names[node.get_name()] = openvino.spec_of(port).name
                found.append((port, names[node.get_name()], node.get_type_name(), sources))
        probed = ov.Model([port for port, *_ in found], network.get_parameters())
        values = self._compile(probed)(self._typed(inputs)).to_tuple()
        return [
            Probe(name, kind, value, sources) for (_, name, kind, sources), value in zip(found, values, strict=True)
        ]
