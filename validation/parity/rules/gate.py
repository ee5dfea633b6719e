"""The gate for fp16 and int8: agreement on what the source is confident of, and a limit on the rms error."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.records import Array, Precision
from zoo._inference.quantization import real_values
from zoo._inference.runner import Runner
from zoo._inference.tasks import TASKS
from zoo.validation.diagnosis.distance import rms_error
from zoo.validation.parity.evidence import GIVE_SAMPLES, Evidence
from zoo.validation.parity.matching import taking_inputs_of
from zoo.validation.parity.reference import Outputs, Reference
from zoo.validation.parity.results import Agreement, OutputResult
from zoo.validation.parity.rules import exact, views


class Limits(NamedTuple):
    strict: float
    """Where the rms error alone decides."""
    loose: float
    """Where enough confident predictions decide, and the rms error only has to show that nothing else is broken."""


LIMITS: dict[Precision, Limits] = {"fp16": Limits(0.01, 0.05), "int8": Limits(0.05, 0.25)}
_REQUIRED_AGREEMENT = {"labels": 0.98, "boxes": 0.95, "poses": 0.95, "masks": 0.95}
# Integer runtimes round differently, so on another machine an artifact's error is only like the recorded one.
_DRIFT_FACTOR, _LEAST_DRIFT = 2, 5e-3
# An artifact that always gave the mean output would have an error of 1 on this scale.
_MOST_OF_RESPONSE, _MOST_OF_RESPONSE_ONCE_GATED = 0.5, 0.9


def _result(
    reference: Reference, index: int, view: views.View, ours: Sequence[Array], theirs: Sequence[Array], limit: float
) -> OutputResult:
    ours, theirs = list(map(view.apply, ours)), list(map(view.apply, theirs))
    error = min(rms_error(ours, theirs), 1e30)
    if theirs[0].dtype.kind != "f":  # Between two labels there is no distance, so the share that differs will do.
        error = min(error, float(np.mean([np.mean(a != b) for a, b in zip(ours, theirs, strict=True) if b.size] or 0)))
    gaps = [np.nansum(np.square(a.astype(np.float64) - b)) / max(b.size, 1) for a, b in zip(ours, theirs, strict=True)]
    return OutputResult(
        name=reference.signature.outputs[index].name,
        part=view.part,
        error=error,
        tolerance=limit,
        unit="rms",
        sample=reference.samples[int(np.argmax(gaps))].name,
        passed=error <= limit,
    )


def _response(reference: Reference, values: Sequence[Array]) -> float:
    """Return how much an output varies from input to input, as a share of its size."""
    by_shape = defaultdict(list)
    for item in exact.items_of(reference, values):
        by_shape[item.shape].append(item)
    items = [item for group in by_shape.values() for item in group]
    means = {shape: np.asarray(np.mean(group, axis=0, dtype=np.float64)) for shape, group in by_shape.items()}
    return rms_error([means[item.shape] for item in items], items)


def _check_response(
    reference: Reference, index: int, ours: Sequence[Array], theirs: Sequence[Array], most: float, evidence: Evidence
) -> None:
    """A small rms error shows nothing if most of the output is the same for every input, as a detector's priors are."""
    name, response = reference.signature.outputs[index].name, _response(reference, theirs)
    if why := exact.weakness(reference, index, exact.FP32_TOLERANCE):
        evidence.weaknesses[name] = why
    elif _is_count(evidence, index) or (_holds_rows(evidence, index) and theirs[0].ndim < 3):
        return  # The count and the classes may well be the same for every input.
    elif response and _response(reference, ours) < 1e-7:
        same = "only zeros" if not any(x.any() for x in ours) else "the same values"
        evidence.faults.append(f"It gives {same} in {name} for every input, and the source does not.")
    elif response and not _holds_rows(evidence, index) and (error := rms_error(ours, theirs)) > most * response:
        evidence.doubts.append(
            f"The source's {name} varies by only {response:.1%} between these inputs, too little beside the error "
            f"of {error:.1%}. {GIVE_SAMPLES}"
        )


def _real_outputs(reference: Reference, outputs: Outputs, index: int) -> tuple[list[Array], list[Array]]:
    """A zero point would otherwise count as signal."""
    scale = reference.quantization.get(reference.signature.outputs[index].name)
    ours, theirs = ([real_values(each[index], scale) for each in side] for side in (outputs, reference.outputs))
    return ours, theirs


def apply_gate(
    reference: Reference,
    outputs: Outputs,
    indices: Sequence[int],
    precision: Precision,
    required: float | None,
    evidence: Evidence,
) -> None:
    """Judge the outputs at `indices`. `evidence` holds the agreement already, where the task is known."""
    agreement, limits = _require_agreement(evidence, required), LIMITS[precision]
    limit = limits.loose if agreement and agreement.decisive else limits.strict
    if agreement and not agreement.decisive:
        evidence.notes.append("The source is confident of too little for agreement to decide, so the rms error does.")
    _check_overlap(precision, evidence)
    for index in indices:
        ours, theirs = _real_outputs(reference, outputs, index)
        whole, *small_parts = views.coarse_views_of(theirs)
        is_count = _is_count(evidence, index)  # One box near the threshold changes it by a tenth.
        _add(_result(reference, index, whole, ours, theirs, limits.loose if is_count else limit), index, evidence)
        if not _holds_rows(evidence, index):
            evidence.outputs += [_result(reference, index, part, ours, theirs, limits.loose) for part in small_parts]
        _check_response(reference, index, ours, theirs, _MOST_OF_RESPONSE, evidence)


def _require_agreement(evidence: Evidence, required: float | None) -> Agreement | None:
    if evidence.agreement:
        required = required or _REQUIRED_AGREEMENT[TASKS[evidence.agreement.task].finds]
        evidence.agreement = evidence.agreement.model_copy(update={"required": required})
    return evidence.agreement


def _add(result: OutputResult, index: int, evidence: Evidence) -> None:
    if result.passed or not _holds_rows(evidence, index):
        evidence.outputs.append(result)
    elif evidence.agreement and not evidence.agreement.decisive:
        evidence.doubts.append(f"Its detections differ, and too few are confident to be matched. {GIVE_SAMPLES}")
    elif evidence.agreement and evidence.agreement.required is None:
        _require_agreement(evidence, None)


def _is_count(evidence: Evidence, index: int) -> bool:
    return evidence.agreement is not None and index == TASKS[evidence.agreement.task].count_output


def _holds_rows(evidence: Evidence, index: int) -> bool:
    """Detections change places with the least change of a score. Their scores are sorted, so those still compare."""
    return evidence.agreement is not None and index in TASKS[evidence.agreement.task].sorted_rows


def _check_overlap(precision: Precision, evidence: Evidence) -> None:
    """A box agrees at an IoU of 0.5, which boxes that are all a third too large still have."""
    overlap = evidence.agreement.metrics.get("iou", 1) if evidence.agreement else 1
    if overlap < 1 - LIMITS[precision].loose:
        evidence.faults.append(f"Its confident boxes have a mean IoU of only {overlap:.2f} with the source's.")


def stored_error(reference: Reference, runner: Runner) -> float:
    """Return what a manifest records as `expected_error`."""
    reference, runner = reference.in_usual_range().taken_by(runner), taking_inputs_of(reference, runner)
    outputs = [runner.run(sample.inputs) for sample in reference.samples]
    indices = range(len(reference.signature.outputs))
    return min(max(rms_error([each[n] for each in outputs], reference.output(n)) for n in indices), 1e30)


def compare_with_recorded(
    reference: Reference, outputs: Outputs, precision: Precision, recorded: float, evidence: Evidence
) -> None:
    """For an artifact that held the gate where it was built, on images that are not stored with it.

    Seeded data can lie far outside what int8 was calibrated on, so the recorded error can be large, and twice that
    would let anything pass. So this machine may add no more than the loose limit: 55% and 25% together are 60%.
    """
    limit = max(min(_DRIFT_FACTOR * recorded, float(np.hypot(recorded, LIMITS[precision].loose))), _LEAST_DRIFT)
    for index in range(len(reference.signature.outputs)):
        stored = [each[index].astype(float) for each in outputs], [x.astype(float) for x in reference.output(index)]
        _add(_result(reference, index, views.WHOLE, *stored, limit), index, evidence)
        _check_response(
            reference, index, *_real_outputs(reference, outputs, index), _MOST_OF_RESPONSE_ONCE_GATED, evidence
        )
