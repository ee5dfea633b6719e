"""Comparing an artifact's outputs with its source's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo._errors import blamed_on
from zoo._records import Array, Signature, format_shape
from zoo.validation.results import OutputResult, Status
from zoo.validation.runners.base import Runner

FP32_TOLERANCE = 1e-4
# Half precision keeps 11 bits, so one rounding is 5e-4. This allows twenty of them.
FP16_TOLERANCE = 1e-2


def relative_error(candidate: Array, reference: Array) -> float:
    """max|a - b| / max|b|. Infinite if either holds NaN, or they differ where the reference is infinite or all zero."""
    a, b = np.asarray(candidate, np.float64), np.asarray(reference, np.float64)
    finite = np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite]) or not np.isfinite(a[finite]).all():
        return float("inf")
    difference, scale = np.abs(a[finite] - b[finite]).max(initial=0), np.abs(b[finite]).max(initial=0)
    return float(difference / scale) if scale else float("inf") if difference else 0.0


@dataclass
class Reference:
    """The source's answers on the samples."""

    runner: Runner
    samples: list[list[Array]]
    answers: list[list[Array]]

    @classmethod
    def record(cls, runner: Runner, samples: list[list[Array]]) -> Reference:
        answers = []
        for inputs in samples:
            shapes = " ".join(format_shape(x.shape) for x in inputs)
            with blamed_on(f"The source does not run on inputs of shape {shapes} (--inputs NAME:SHAPE sets them)"):
                answers.append(runner.run(inputs))
        return cls(runner, samples, answers)

    @property
    def is_blind(self) -> bool:
        """Whether every output is the same for every sample, so that agreeing with it shows nothing."""
        first, second = self.answers[:2]
        return all(
            a.shape == b.shape and relative_error(a, b) <= FP32_TOLERANCE for a, b in zip(first, second, strict=True)
        )


@dataclass(frozen=True)
class Verdict:
    status: Status
    outputs: tuple[OutputResult, ...] = ()
    message: str | None = None


def signature_problem(found: Signature, expected: Signature) -> str | None:
    for side, ours, theirs in (("inputs", found.inputs, expected.inputs), ("outputs", found.outputs, expected.outputs)):
        if [spec.name for spec in ours] != [spec.name for spec in theirs]:
            return f"its {side} are {[spec.name for spec in ours]}, not {[spec.name for spec in theirs]}"
    for spec, wanted in zip(found.inputs, expected.inputs, strict=True):
        if spec.shape != wanted.shape:
            return f"its input is {spec}, not {wanted}"
    return None


def judge(name: str, pairs: Sequence[tuple[Array, Array]], tolerance: float) -> OutputResult:
    """`pairs` holds (candidate, reference) for each run."""
    problem, worst = None, 0.0
    for candidate, reference in pairs:
        if candidate.shape != reference.shape:
            problem = f"shape {format_shape(candidate.shape)} instead of {format_shape(reference.shape)}"
        elif not np.isfinite(error := relative_error(candidate, reference)):
            has_nan = np.isnan(candidate.astype(float)).any() or np.isnan(reference.astype(float)).any()
            problem = "NaN" if has_nan else "an infinite error"
        else:
            worst = max(worst, error)
    passed = problem is None and worst <= tolerance
    return OutputResult(
        name=name, error=None if problem else worst, tolerance=tolerance, passed=passed, problem=problem
    )


def compare(reference: Reference, candidate: Runner) -> Verdict:
    tolerance = FP16_TOLERANCE if reference.runner.half_precision else FP32_TOLERANCE
    answers = [candidate.run(inputs) for inputs in reference.samples]
    outputs = tuple(
        judge(
            name,
            [(ours[index], theirs[index]) for ours, theirs in zip(answers, reference.answers, strict=True)],
            tolerance,
        )
        for index, name in enumerate(candidate.signature.output_names)
    )
    if not all(output.passed for output in outputs):
        return Verdict("fail", outputs)
    if reference.is_blind:
        return Verdict("inconclusive", outputs, "The source gives the same answer to every sample.")
    return Verdict("pass", outputs)
