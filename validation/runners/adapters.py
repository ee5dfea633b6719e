"""Runners that make an artifact take and give what another does, so that the two can be compared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo._records import Array, Preprocessing, Signature, TensorSpec
from zoo.validation.runners.base import Probe, Runner

Scale = tuple[float, int] | None


class Relay(NamedTuple):
    """One of several arrays, in another layout."""

    position: int
    order: tuple[int, ...] | None = None
    shape: tuple[int, ...] | None = None

    def apply(self, arrays: Sequence[Array]) -> Array:
        array = arrays[self.position]
        array = np.ascontiguousarray(array.transpose(self.order)) if self.order else array
        return array if self.shape is None else array.reshape(self.shape)


class _Adapter(Runner):
    def __init__(self, inner: Runner, signature: Signature) -> None:
        self._inner, self.signature, self.card, self.settings = inner, signature, inner.card, inner.settings
        self.runtime, self.half_precision, self.hardware = inner.runtime, inner.half_precision, inner.hardware


class ImageInputRunner(_Adapter):
    """Undoes the scaling for an artifact that takes one picture and scales it itself."""

    def __init__(self, inner: Runner, built_in: Preprocessing) -> None:
        shapes = {"NHWC": (*built_in.size, built_in.depth), "NCHW": (built_in.depth, *built_in.size)}
        shape = shapes.get(built_in.layout, (int(np.prod(shapes["NHWC"])),))
        scaled = TensorSpec(name=inner.signature.inputs[0].name, shape=(None, *shape))
        super().__init__(inner, Signature(inputs=(scaled,), outputs=inner.signature.outputs))
        self._scaling = built_in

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


def unscaled(runner: Runner) -> Runner:
    """Return a runner that takes what the model's source took."""
    return ImageInputRunner(runner, runner.card.built_in) if runner.card and runner.card.built_in else runner


def _requantized(x: Array, source: Scale, spec: TensorSpec, target: Scale) -> Array:
    if source == target or (x.dtype.kind != "f" and not source) or (np.dtype(spec.dtype).kind != "f" and not target):
        return x
    real = (x.astype(np.float32) - source[1]) * np.float32(source[0]) if source else x
    if target is None:
        return real
    limits = np.iinfo(spec.dtype)
    return np.asarray(np.rint(real / target[0] + target[1]).clip(limits.min, limits.max), spec.dtype)


class Relaid(_Adapter):
    """A runner with another signature. A model that takes one item at a time is run on each."""

    def __init__(
        self,
        inner: Runner,
        signature: Signature,
        inputs: Sequence[Relay],
        outputs: Sequence[Relay],
        scales: Mapping[str, tuple[float, int]] | None = None,
    ) -> None:
        """`inputs` leads from our inputs to each of the inner runner's, and `outputs` from its outputs to ours."""
        super().__init__(inner, signature)
        self._inputs, self._outputs, self._scales = inputs, outputs, scales or {}

    @classmethod
    def channels_last(cls, inner: Runner, declared: Signature, signature: Signature) -> Relaid:
        inputs, outputs = (
            [Relay(index, order if len(spec.shape) == 4 else None) for index, spec in enumerate(specs)]
            for specs, order in ((declared.inputs, (0, 3, 1, 2)), (declared.outputs, (0, 2, 3, 1)))
        )
        return cls(inner, signature, inputs, outputs)

    def _feeds(self, inputs: Sequence[Array]) -> list[Array]:
        names, inner = self.signature.input_names, self._inner
        return [
            _requantized(
                relay.apply(inputs), self._scales.get(names[relay.position]), spec, inner.quantization.get(spec.name)
            )
            for relay, spec in zip(self._inputs, inner.signature.inputs, strict=True)
        ]

    def _items(self, inputs: Sequence[Array]) -> list[Sequence[Array]]:
        is_free = self.signature.inputs[0].shape[:1] == (None,)
        if not is_free or all(spec.shape[:1] == (None,) for spec in self._inner.signature.inputs):
            return [inputs]
        return [[x[index : index + 1] for x in inputs] for index in range(len(inputs[0]))]

    def inner_results(self, inputs: Sequence[Array]) -> list[Array]:
        return self._inner.run(self._feeds(self._items(inputs)[0]))

    def _run_item(self, inputs: Sequence[Array]) -> list[Array]:
        results, names = self._inner.run(self._feeds(inputs)), self._inner.signature.output_names
        return [
            _requantized(
                relay.apply(results),
                self._inner.quantization.get(names[relay.position]),
                spec,
                self._scales.get(spec.name),
            )
            for relay, spec in zip(self._outputs, self.signature.outputs, strict=True)
        ]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        answers = [self._run_item(item) for item in self._items(inputs)]
        return answers[0] if len(answers) == 1 else [np.concatenate(parts) for parts in zip(*answers, strict=True)]

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        return self._inner.trace(self._feeds(self._items(inputs)[0]))
