"""Outputs that were computed elsewhere, as a runner that the judge can take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo._inference.rounding import Rounding
from zoo._inference.runner import Placed, Probe, Runner
from zoo.validation.parity.reference import Reference


class Replay(Runner):
    can_trace = False

    def __init__(
        self,
        native: Runner,
        reference: Reference,
        outputs: Mapping[int, Sequence[Array]],
        nodes: Sequence[Placed] = (),
    ) -> None:
        """`native` is the artifact as loaded here, and computes nothing. `outputs` is by the reference's runs."""
        self._native, self._samples, self._outputs, self._nodes = native, reference.samples, outputs, nodes
        self.signature, self.card, self.origin = native.signature, native.card, native.origin
        self.runtime = native.runtime
        self.runs_asked: set[int] = set()

    @property
    def rounding(self) -> list[Rounding]:
        return self._native.rounding

    @property
    def quantization(self) -> dict[str, tuple[float, int]]:
        return self._native.quantization

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        for run, sample in enumerate(self._samples):
            outputs = self._outputs.get(run, ())
            if len(outputs) == len(self.signature.outputs) and all(map(np.array_equal, inputs, sample.inputs)):
                self.runs_asked.add(run)
                return list(outputs)
        raise ZooError("its outputs for them were not saved.")

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        raise ZooError("Only its outputs were saved.")

    def placement(self, inputs: Sequence[Array]) -> list[Placed]:
        return list(self._nodes)
