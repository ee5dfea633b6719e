"""Looking for the input on which a small but real difference is largest.

A fault that stays just under the tolerance on every seeded input can be twice as large on some photo. So an error that
is near the tolerance, and more than rounding, is followed uphill. Only an input that was really run can fail a file.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array
from zoo._inference.runner import Runner
from zoo.validation.diagnosis.distance import relative_error
from zoo.validation.inputs.samples import Sample, on_whole_pixels
from zoo.validation.parity.evidence import Evidence
from zoo.validation.parity.matching import run_on
from zoo.validation.parity.reference import Outputs, Reference
from zoo.validation.parity.rules.exact import FP32_TOLERANCE, NOISE_FACTOR, compare_output

_SUSPICIOUS = FP32_TOLERANCE / 20
_STEPS = 200


def _error(ours: Sequence[Array], theirs: Sequence[Array]) -> float:
    return max(relative_error(a, b) if a.shape == b.shape else np.inf for a, b in zip(ours, theirs, strict=True))


def _varied(x: Array, other: Array, random: np.random.Generator) -> Array:
    """Change the contrast of `x`, move it, or blend a part of `other` into it. It stays within their range."""
    if x.dtype.kind != "f" or x.ndim < 2:
        return x
    kind, long_axes = random.random(), [axis for axis, size in enumerate(x.shape) if size > 4]
    if kind < 0.2:
        return np.asarray((x.mean() + random.uniform(0.6, 1.6) * (x - x.mean())).clip(x.min(), x.max()), x.dtype)
    if kind < 0.35:
        return np.roll(
            x, [random.integers(-x.shape[axis] // 8, x.shape[axis] // 8 + 1) for axis in long_axes], long_axes
        )
    part = [slice(None)] * x.ndim
    for axis in long_axes:
        length = random.integers(1, x.shape[axis] + 1)
        start = random.integers(x.shape[axis] - length + 1)
        part[axis] = slice(start, start + length)
    blended = x.copy()
    blended[*part] += random.uniform(0.2, 1) * (other - x)[*part]
    return blended


def _fails_already(reference: Reference, outputs: Outputs) -> bool:
    """As it can in a small slice, which then says more of the fault than a searched input would."""
    evidence = Evidence()
    for index, ours in enumerate(zip(*outputs, strict=True)):
        compare_output(reference, ours, index, FP32_TOLERANCE, evidence)
    return evidence.shows_a_difference


def with_hardest_input(reference: Reference, candidate: Runner, outputs: Outputs) -> tuple[Reference, Outputs]:
    """Return both with one more run, where the search was worth making. `outputs` are the candidate's."""
    source, errors = reference.runner, list(map(_error, outputs, reference.outputs))
    start = int(np.argmax(errors))
    if source is None or not _SUSPICIOUS < errors[start] <= FP32_TOLERANCE:
        return reference, outputs
    noise = max(_error(each, reference.outputs[start]) for each in reference.rounded_with_same_weights(start))
    if errors[start] <= NOISE_FACTOR * noise or _fails_already(reference, outputs):
        return reference, outputs
    best, error, found = reference.samples[start], errors[start], (reference.outputs[start], outputs[start])
    alike = [s for s in reference.samples if list(map(np.shape, s.inputs)) == list(map(np.shape, best.inputs))]
    random, name = np.random.default_rng(0), f"{best.name}, varied to raise the error"
    for _ in range(_STEPS):
        other = alike[random.integers(len(alike))]
        trial = Sample(name, [_varied(*pair, random) for pair in zip(best.inputs, other.inputs, strict=True)], True)
        trial = on_whole_pixels([trial], reference.preprocessing)[0] if reference.preprocessing else trial
        try:
            theirs = source.run(trial.inputs)
        except Exception:  # The source does not take this input.
            continue
        ours = run_on(candidate, trial)
        if error < _error(ours, theirs) < np.inf:
            best, error, found = trial, _error(ours, theirs), (theirs, ours)
        if error > 2 * FP32_TOLERANCE:
            break
    samples, expected = [*reference.samples, best], [*reference.outputs, found[0]]
    longer = dataclasses.replace(reference, samples=samples, outputs=expected, jittered=dict(reference.jittered))
    return longer, [*outputs, found[1]]
