"""Looking for the input on which a small but real difference is largest.

A fault that stays just under the tolerance on every seeded input can be twice as large on some photo. So an error that
is near the tolerance, and more than rounding, is followed uphill. Only an input that was really run can fail a file.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array
from zoo._inference.runner import Runner
from zoo.validation.diagnosis.distance import relative_error
from zoo.validation.inputs.samples import on_whole_pixels
from zoo.validation.parity.pairing import run_on
from zoo.validation.parity.reference import Outputs, Reference, Run
from zoo.validation.parity.rules import noise
from zoo.validation.parity.rules.parts import FP32_TOLERANCE

_SUSPICIOUS = FP32_TOLERANCE / 10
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


def hardest_input(reference: Reference, candidate: Runner, outputs: Outputs) -> tuple[Run, list[Array]] | None:
    """Return one more run with the candidate's outputs in it, where the search was worth making."""
    source, errors = reference.runner, list(map(_error, outputs, reference.outputs))
    usual = reference.samples[0].inputs[0].size  # The large input would take too long.
    errors = [
        error * (sample.inputs[0].size < 4 * usual) for error, sample in zip(errors, reference.samples, strict=True)
    ]
    start, error = reference.runs[int(np.argmax(errors))], max(errors)
    if source is None or not _SUSPICIOUS < error <= FP32_TOLERANCE or start.sample.inputs[0].dtype.kind != "f":
        return None
    if any(error <= noise.FACTOR * _error(trial, start.outputs) for trial in noise.trials(reference, start)):
        return None
    best, found = start.sample, None
    alike = [s for s in reference.samples if list(map(np.shape, s.inputs)) == list(map(np.shape, best.inputs))]
    alike = [sample for sample in alike if sample.scaling == best.scaling]
    pixels = reference.preprocessing  # An image input takes only whole ones.
    if pixels and not np.allclose(on_whole_pixels([best], pixels)[0].inputs[0], best.inputs[0]):
        pixels = None
    random, name = np.random.default_rng(0), f"{best.name}, varied to raise the error"
    for _ in range(_STEPS):
        other = alike[random.integers(len(alike))]
        inputs = [_varied(*pair, random) for pair in zip(best.inputs, other.inputs, strict=True)]
        trial = best._replace(name=name, inputs=inputs)
        trial = on_whole_pixels([trial], pixels)[0] if pixels else trial
        try:
            theirs = source.run(trial.inputs)
        except Exception:  # The source does not take this input.
            continue
        ours = run_on(candidate, trial)
        if error < _error(ours, theirs) < np.inf:
            best, error, found = trial, _error(ours, theirs), (Run(trial, theirs), ours)
        if error > 2 * FP32_TOLERANCE:
            break
    return found
