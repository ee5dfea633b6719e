"""Runners that make an artifact take and give what another does, so that the two can be compared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo._records import Array, Preprocessing, Signature
from zoo.validation.runners.base import Probe, Runner


class Relay(NamedTuple):
    """One of several arrays, in another layout."""

    position: int
    order: tuple[int, ...] | None = None

    def apply(self, arrays: Sequence[Array]) -> Array:
        array = arrays[self.position]
        return np.ascontiguousarray(array.transpose(self.order)) if self.order else array


class ImageInputRunner(Runner):
    """Undoes the scaling for an artifact that takes one picture and scales it itself."""

    def __init__(self, inner: Runner, built_in: Preprocessing) -> None:
        self._inner, self._scaling = inner, built_in
        self.signature, self.runtime, self.half_precision = inner.signature, inner.runtime, inner.half_precision

    def _pictures(self, values: Array) -> Array:
        scaling = self._scaling
        if scaling.layout == "NCHW":
            values = values.transpose(0, 2, 3, 1)
        pixels = values.reshape(-1, *scaling.size, scaling.depth) * np.array(scaling.std) + np.array(scaling.mean)
        return np.asarray(np.rint(pixels).transpose(0, 3, 1, 2)[:, None], np.float32)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        answers = [self._inner.run([picture]) for picture in self._pictures(inputs[0])]
        return [np.concatenate(parts) for parts in zip(*answers, strict=True)]

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        return self._inner.trace([self._pictures(inputs[0])[0]])


class Relaid(Runner):
    """A runner with another signature: each output is one of the inner runner's, transposed and reshaped."""

    def __init__(self, inner: Runner, signature: Signature, inputs: Sequence[Relay], outputs: Sequence[Relay]) -> None:
        """`inputs` leads from our inputs to each of the inner runner's, and `outputs` from its outputs to ours."""
        self._inner, self._inputs, self._outputs = inner, inputs, outputs
        self.signature, self.runtime, self.half_precision = signature, inner.runtime, inner.half_precision

    @classmethod
    def channels_last(cls, inner: Runner, declared: Signature, signature: Signature) -> Relaid:
        inputs, outputs = (
            [Relay(index, order if len(spec.shape) == 4 else None) for index, spec in enumerate(specs)]
            for specs, order in ((declared.inputs, (0, 3, 1, 2)), (declared.outputs, (0, 2, 3, 1)))
        )
        return cls(inner, signature, inputs, outputs)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        results = self._inner.run([relay.apply(inputs) for relay in self._inputs])
        return [relay.apply(results) for relay in self._outputs]

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        return self._inner.trace([relay.apply(inputs) for relay in self._inputs])
