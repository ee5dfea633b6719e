"""Comparing an output that should be the source's, but for the order in which a runtime rounds."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from zoo._core.errors import abridge
from zoo._core.records import Array, format_shape
from zoo.validation.diagnosis.distance import relative_error
from zoo.validation.parity.evidence import Evidence
from zoo.validation.parity.reference import Reference
from zoo.validation.parity.results import OutputResult
from zoo.validation.parity.rules import views

FP32_TOLERANCE = 1e-4
# Half precision keeps 11 bits, so one rounding is 5e-4. Each may count twice, and together up to twenty times.
_PER_FP16_ROUNDING, _FP16_TOLERANCE = 1e-3, 1e-2
# Another runtime rounds otherwise at every step, and folding rounds the weights too: a few times what jitter shows.
NOISE_FACTOR = 6
_MOST_NOISE = 0.05
_LEAST_RESPONSE = 10
"""In tolerances: how much an output must change between inputs for agreement with it to mean something."""


def tolerance_after(fp16_roundings: int) -> float:
    return min(max(FP32_TOLERANCE, fp16_roundings * _PER_FP16_ROUNDING), _FP16_TOLERANCE)


def _problem(candidate: Array, reference: Array) -> str | None:
    if candidate.shape != reference.shape:
        return f"shape {format_shape(candidate.shape)} instead of {format_shape(reference.shape)}"
    if np.isnan(candidate).any():
        return "NaN"
    return "infinite values" if (np.isinf(candidate) != np.isinf(reference)).any() else None


def unusable(reference: Reference, ours: Sequence[Array], index: int, tolerance: float) -> OutputResult | None:
    """Return the failure of an output whose error cannot even be measured."""
    name = reference.signature.outputs[index].name
    for sample, found, expected in zip(reference.samples, ours, reference.output(index), strict=True):
        if problem := _problem(found, expected):
            return OutputResult(
                name=name, error=None, tolerance=tolerance, sample=sample.name, passed=False, problem=problem
            )
    return None


def _error_in(view: views.View, ours: Array, theirs: Array) -> float:
    if view.slack:
        ours = np.where(np.abs(ours - theirs) < view.slack, theirs, ours)
    least = views.SIGMOID_ACCURACY * float(np.abs(theirs).max(initial=0))
    ours, theirs = view.apply(ours), view.apply(theirs)
    if view.part and not theirs.any() and np.abs(ours).max() < least:  # One runtime's sigmoid reaches zero.
        return 0.0
    # Near an even chance a logit is small, and its error is not.
    return relative_error(ours, theirs) * (float(np.abs(theirs).max().clip(1e-3, 1)) if view.part == "logits" else 1)


def _compare_run(
    reference: Reference, ours: Array, index: int, run: int, view: views.View, default: float
) -> OutputResult:
    theirs = reference.outputs[run][index]
    error, noise = _error_in(view, ours, theirs), None
    if default < error and (others := reference.rounded_otherwise(run)):
        alike = [each[index] for each in others if each[index].shape == ours.shape]
        if view.slack:  # It may be no sigmoid at all, but a linear layer whose small values are as noisy as its large.
            unsteady = max((np.abs(x - theirs).max() for x in alike), default=0.0)
            view = view._replace(slack=max(view.slack, NOISE_FACTOR * float(np.nan_to_num(unsteady, posinf=0))))
            error = _error_in(view, ours, theirs)
        noise = max((_error_in(view, x, theirs) for x in alike), default=0.0)
        noise = noise if np.isfinite(noise) else None
    tolerance, sample = max(default, NOISE_FACTOR * (noise or 0)), reference.samples[run].name
    # An ill-conditioned model has two results in its own runtime, and either is the source's.
    optimized = reference.as_users_run_it(run, index) if error > tolerance else None
    if optimized is not None and (nearer := _error_in(view, ours, optimized)) <= tolerance:
        error, sample = nearer, f"{sample}, against the source with its runtime's optimisations on"
    return OutputResult(
        name=reference.signature.outputs[index].name,
        part=view.part,
        error=error if np.isfinite(error) else None,
        tolerance=tolerance,
        noise=noise,
        sample=sample,
        passed=error <= tolerance,
        problem=None if np.isfinite(error) else "values where the reference is all zero",
    )


def _compare_view(
    reference: Reference, ours: Sequence[Array], index: int, view: views.View, default: float
) -> list[OutputResult]:
    """Return each run's result, largest error first, up to the first that fails: measuring noise takes many runs."""
    errors = [_error_in(view, *pair) for pair in zip(ours, reference.output(index), strict=True)]
    results = []
    for run in sorted(range(len(ours)), key=lambda run: -errors[run]):
        if view.part is None and _is_sigmoid_error(ours[run], reference.outputs[run][index], errors[run], default):
            continue
        results.append(_compare_run(reference, ours[run], index, run, view, default))
        if not results[-1].passed:
            break
    return results


def _is_sigmoid_error(ours: Array, theirs: Array, error: float, tolerance: float) -> bool:
    """Whether the output is so near to zero in this run that two approximations of a sigmoid cannot agree on it."""
    if error <= tolerance or not views.is_vanishing([theirs]):
        return False
    return bool(np.abs(ours.astype(np.float64) - theirs).max() < views.SIGMOID_ACCURACY)


def is_noise_dominated(result: OutputResult) -> bool:
    """Agreement within so wide a tolerance says nothing, as where near-equal scores reorder a detector's boxes."""
    return result.passed and result.tolerance > _MOST_NOISE


def compare_output(
    reference: Reference, ours: Sequence[Array], index: int, tolerance: float, evidence: Evidence
) -> None:
    """Add the worst run of each view of the output. `ours` holds the candidate's output in each run."""
    name, theirs = reference.signature.outputs[index].name, reference.output(index)
    if failure := unusable(reference, ours, index, tolerance):
        evidence.outputs.append(failure)
        return
    output_views = views.views_of(theirs) if tolerance <= FP32_TOLERANCE else views.coarse_views_of(theirs)
    whole, *parts = (_compare_view(reference, ours, index, view, tolerance) for view in output_views)
    if len(whole) < len(ours) and all(result.passed for result in whole) and views.is_vanishing(theirs):
        evidence.weaknesses[name] = "is too close to zero for runtimes to agree on it"
        return
    if noisy := [result.sample or "" for result in whole if is_noise_dominated(result)]:
        evidence.notes.append(f"In {name} the reference is mostly rounding noise, so not judged on {abridge(noisy)}.")
    for results in (whole, *parts):
        worst = max(
            [r for r in results if not is_noise_dominated(r)] or results, key=lambda result: result.error_over_limit
        )
        evidence.outputs.append(worst)
        if worst.passed and worst.noise and worst.tolerance > tolerance:
            evidence.notes.append(
                f"The reference's own rounding noise in {worst.label} is {worst.noise:.1e} on {worst.sample}, "
                f"so its tolerance there is {worst.tolerance:.1e}."
            )
    if all(result.tolerance > _MOST_NOISE for result in whole):
        evidence.weaknesses[name] = "is as much rounding noise as signal"
    elif why := weakness(reference, index, tolerance):
        evidence.weaknesses[name] = why


def items_of(reference: Reference, values: Sequence[Array]) -> list[Array]:
    """Split each run's output into the outputs for single inputs, where it has a batch."""
    inputs = [sample.inputs[0] for sample in reference.samples]
    batched = all(x.ndim and x.shape[:1] == given.shape[:1] for x, given in zip(values, inputs, strict=True))
    return [item[None] for x in values for item in x] if batched else list(values)


def weakness(reference: Reference, index: int, tolerance: float) -> str | None:
    """Return why a wrong model could match this output as well as a right one, if so."""
    values = reference.output(index)
    items = items_of(reference, values)
    if len(items) < 2:
        return "was seen on one input only"
    if len({value for x in items if x.size for value in (x.min(), x.max())}) <= 1:
        return "is constant"
    given = [tuple(x.shape for x in sample.inputs) for sample in reference.samples]
    if len(set(zip(given, map(np.shape, values), strict=True))) > len(set(given)):
        return None  # As with detections: the shape itself is a response.
    if len({x.shape for x in items}) == len(items):  # No two can be set side by side, and they are not constant.
        return None
    if views.is_saturated(values):
        return "is saturated"
    pairs = [(a, b) for a, b in itertools.pairwise(sorted(items, key=np.shape)) if a.shape == b.shape]
    changes = (_error_in(view, a, b) for view in views.views_of(values) for a, b in pairs)
    return None if any(change > _LEAST_RESPONSE * tolerance for change in changes) else "is blind to its input"
