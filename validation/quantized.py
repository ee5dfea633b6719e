"""Parity for a quantised source, in quantisation steps.

Two correct integer runtimes round differently, and through a deep network one step grows into many. So each layer is
given the source's own input tensors and must then come within one step of the source's result.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx

from zoo._records import Array
from zoo.validation.parity import FP32_TOLERANCE, relative_error
from zoo.validation.recording import Reference
from zoo.validation.results import ArtifactResult, OutputResult
from zoo.validation.runners.base import Runner, Settings
from zoo.validation.runners.onnxruntime import OnnxRunner, open_session

_TOLERANCE = 1
_LAYOUTS: dict[int, list[tuple[int, ...]]] = {3: [(0, 1, 2), (0, 2, 1)], 4: [(0, 1, 2, 3), (0, 3, 1, 2)]}


def _steps(candidate: Array, reference: Array) -> float:
    return float(np.abs(candidate.astype(np.int64) - reference).max(initial=0))


def _in_layout_of(ours: Array, theirs: Array) -> Array:
    options = [theirs.transpose(order) for order in _LAYOUTS.get(theirs.ndim, [tuple(range(theirs.ndim))])]
    fitting = [option for option in options if option.shape == ours.shape]
    if not fitting:
        raise ValueError(f"a quantised tensor has the shape {ours.shape} instead of {theirs.shape}")
    return np.ascontiguousarray(min(fitting, key=lambda option: np.abs(ours.astype(np.int64) - option).sum()))


def _cut_open(model: onnx.ModelProto, tensors: Mapping[str, Array]) -> bytes:
    """Make each of these tensors an output, and feed its readers from a new input."""
    for node in model.graph.node:
        node.input[:] = [f"{name}/given" if name in tensors else name for name in node.input]
    declared = {output.name for output in model.graph.output}
    for name, value in tensors.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(f"{name}/given", element, [None] * value.ndim))
        if name not in declared:
            model.graph.output.add(name=name)
    return bytes(model.SerializeToString())


def compare(reference: Reference, candidate: Runner) -> ArtifactResult:
    assert reference.runner and isinstance(candidate, OnnxRunner)
    names = candidate.signature.output_names
    layers: dict[str, float] = {}
    pairs: dict[str, list[tuple[Array, Array]]] = {name: [] for name in names}
    drift, session = 0.0, None
    for (_, inputs, _), answers in zip(reference.samples, reference.answers, strict=True):
        theirs = {probe.name: probe.value for probe in reference.runner.trace(inputs)}
        ours = {probe.name: probe.value for probe in candidate.trace(inputs) if probe.operator == "QuantizeLinear"}
        given = {name: _in_layout_of(value, theirs[name]) for name, value in ours.items() if name in theirs}
        session = session or open_session(_cut_open(candidate.proto(), given), Settings())
        feeds = dict(zip(candidate.signature.input_names, inputs, strict=True))
        feeds |= {f"{name}/given": value for name, value in given.items()}
        results = dict(zip((o.name for o in session.get_outputs()), session.run(None, feeds), strict=True))
        for name, value in given.items():
            layers[name] = max(layers.get(name, 0), _steps(results[name], value))
        for name, answer, whole in zip(names, answers, candidate.run(inputs), strict=True):
            pairs[name].append((results[name], answer))
            drift = max(
                drift, _steps(whole, answer) if answer.dtype.kind in "iu" and whole.shape == answer.shape else 0
            )
    if not layers:
        return ArtifactResult(
            status="fail", message="None of the source's quantised tensors was found in the artifact."
        )
    worst = max(layers, key=lambda name: layers[name])
    outputs = [_in_steps(f"{len(layers)} layers (worst: {worst})", layers[worst])]
    outputs += [_judge_output(name, pairs[name]) for name in names]
    message = "Each layer was given the source's own inputs."
    message += f" From end to end the rounding adds up to {drift:.0f} steps." if drift else ""
    return ArtifactResult(
        status="pass" if all(output.passed for output in outputs) else "fail",
        precision="int8",
        runtime=candidate.runtime,
        reference=f"{reference.title} ({reference.runtime})",
        inputs=reference.inputs_described,
        outputs=tuple(outputs),
        notes=(message,),
    )


def _judge_output(name: str, pairs: list[tuple[Array, Array]]) -> OutputResult:
    if all(
        theirs.dtype.itemsize <= 2 and theirs.dtype.kind in "iu" and ours.shape == theirs.shape
        for ours, theirs in pairs
    ):
        return _in_steps(name, max(_steps(*pair) for pair in pairs))
    error = max(relative_error(ours, theirs) if ours.shape == theirs.shape else np.inf for ours, theirs in pairs)
    if not np.isfinite(error):
        return OutputResult(
            name=name, error=None, tolerance=FP32_TOLERANCE, passed=False, problem="NaN or a wrong shape"
        )
    return OutputResult(name=name, error=error, tolerance=FP32_TOLERANCE, passed=error <= FP32_TOLERANCE)


def _in_steps(name: str, steps: float) -> OutputResult:
    return OutputResult(name=name, error=steps, tolerance=_TOLERANCE, unit="steps", passed=steps <= _TOLERANCE)
