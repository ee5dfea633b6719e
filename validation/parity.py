"""Comparing an artifact's outputs with its source's."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from zoo._errors import abridge
from zoo._records import Array, Precision, Signature, format_shape
from zoo.validation import views
from zoo.validation.preview import preview_of
from zoo.validation.recording import Recording, Reference
from zoo.validation.results import Agreement, ArtifactResult, OutputResult, Status
from zoo.validation.tasks import Decoder, agreement

FP32_TOLERANCE = 1e-4
# Half precision keeps 11 bits, so one rounding is 5e-4. This allows twenty of them.
FP16_TOLERANCE = 1e-2
# Another runtime rounds otherwise at every step, and folding rounds the weights too: a few times what jitter shows.
_NOISE_FACTOR = 6
_MOST_NOISE = 0.05
_LEAST_RESPONSE = 10
"""In tolerances: how much an output must change between inputs for agreement with it to mean something."""

# For fp16 and int8, whose gate is agreement. Tensor error decides where agreement cannot, or where it is gross.
REQUIRED_AGREEMENT = {"classification": 0.98}
REQUIRED_OTHERWISE = 0.95
_RMS_TOLERANCES: dict[Precision, tuple[float, float]] = {"fp16": (0.01, 0.05), "int8": (0.05, 0.25)}
_SUPPLY = "Give inputs like those that the model is made for: --samples IMAGES or .npy files."


def relative_error(candidate: Array, reference: Array) -> float:
    """max|a - b| / max|b|. Infinite if either holds NaN, or they differ where the reference is infinite or all zero."""
    a, b = np.asarray(candidate, np.float64), np.asarray(reference, np.float64)
    finite = np.isfinite(b)
    if not finite.all():
        if not np.array_equal(a[~finite], b[~finite]):
            return float("inf")
        a, b = a[finite], b[finite]
    difference, scale = np.abs(a - b).max(initial=0), np.abs(b).max(initial=0)
    return float(difference / scale) if scale and np.isfinite(difference) else float("inf") if difference else 0.0


def rms_error(candidate: Sequence[Array], reference: Sequence[Array]) -> float:
    """Over all runs together."""
    a, b = (np.concatenate([np.asarray(x, np.float64).ravel() for x in side]) for side in (candidate, reference))
    if a.shape != b.shape or not np.isfinite(difference := np.linalg.norm(a - b)):
        return float("inf")
    return float(difference / max(float(np.linalg.norm(b)), 1e-30))


def signature_problem(found: Signature, expected: Signature) -> str | None:
    for side, ours, theirs in (("inputs", found.inputs, expected.inputs), ("outputs", found.outputs, expected.outputs)):
        if [spec.name for spec in ours] != [spec.name for spec in theirs]:
            return f"Its {side} are {[spec.name for spec in ours]}, not {[spec.name for spec in theirs]}."
    for spec, wanted in zip(found.inputs, expected.inputs, strict=True):
        if spec.shape != wanted.shape:
            return f"Its input is {spec}, not {wanted}."
    return None


def _problem(candidate: Array, reference: Array) -> str | None:
    if candidate.shape != reference.shape:
        return f"shape {format_shape(candidate.shape)} instead of {format_shape(reference.shape)}"
    for side, values in (("NaN in the reference", reference), ("NaN", candidate)):
        if np.isnan(values).any():
            return side
    return "infinite values" if (np.isinf(candidate) != np.isinf(reference)).any() else None


def _unusable(reference: Reference, candidate: Recording, index: int, tolerance: float) -> OutputResult | None:
    name = reference.signature.outputs[index].name
    for sample, ours, theirs in zip(reference.samples, candidate.output(index), reference.output(index), strict=True):
        if problem := _problem(ours, theirs):
            return OutputResult(
                name=name, error=None, tolerance=tolerance, sample=sample.name, passed=False, problem=problem
            )
    return None


def _error_in(view: views.View, ours: Array, theirs: Array) -> float:
    if view.slack:
        ours = np.where(np.abs(ours - theirs) < view.slack, theirs, ours)
    ours, theirs = view.apply(ours), view.apply(theirs)
    # Near an even chance a logit is small, and its error is not.
    return relative_error(ours, theirs) * (float(np.abs(theirs).max().clip(1e-3, 1)) if view.part == "logits" else 1)


def _judge_run(
    reference: Reference, ours: Array, index: int, run: int, view: views.View, default: float
) -> OutputResult:
    error, noise = _error_in(view, ours, reference.answers[run][index]), None
    if default < error and (others := reference.rounded_otherwise(run)):
        alike = [answer[index] for answer in others if answer[index].shape == ours.shape]
        if view.slack:  # It may be no sigmoid at all, but a linear layer whose small values are as noisy as its large.
            unsteady = max((np.abs(x - reference.answers[run][index]).max() for x in alike), default=0.0)
            view = view._replace(slack=max(view.slack, _NOISE_FACTOR * float(np.nan_to_num(unsteady, posinf=0))))
            error = _error_in(view, ours, reference.answers[run][index])
        noise = max((_error_in(view, x, reference.answers[run][index]) for x in alike), default=0.0)
        noise = noise if np.isfinite(noise) else None
    tolerance = max(default, _NOISE_FACTOR * (noise or 0))
    return OutputResult(
        name=reference.signature.outputs[index].name,
        part=view.part,
        error=error if np.isfinite(error) else None,
        tolerance=tolerance,
        noise=noise,
        sample=reference.samples[run].name,
        passed=error <= tolerance,
        problem=None if np.isfinite(error) else "values where the reference is all zero",
    )


def _judge_output(
    reference: Reference, candidate: Recording, index: int, default: float
) -> tuple[list[OutputResult], str | None]:
    """Return the worst run of each view, and why agreeing on this output shows nothing, if so."""
    if unusable := _unusable(reference, candidate, index, default):
        return [unusable], None
    ours, theirs = candidate.output(index), reference.output(index)
    looks = itertools.islice(views.views_of(theirs), 1 if default > FP32_TOLERANCE else None)
    runs = [[_judge_run(reference, x, index, run, view, default) for run, x in enumerate(ours)] for view in looks]
    results = [max(by_run, key=lambda result: result.strain) for by_run in runs]
    gap = max(np.abs(a.astype(np.float64) - b).max(initial=0) for a, b in zip(ours, theirs, strict=True))
    if not results[0].passed and gap < views.SIGMOID_ACCURACY and views.is_vanishing(theirs):
        return [], "is too close to zero for runtimes to agree on it"
    if all(result.tolerance > _MOST_NOISE for result in runs[0]):
        return results, "is as much rounding noise as signal"
    return results, _weakness(reference, index, default)


def _weakness(reference: Reference, index: int, tolerance: float) -> str | None:
    values, inputs = reference.output(index), [sample.inputs[0] for sample in reference.samples]
    batched = all(x.ndim and x.shape[:1] == given.shape[:1] for x, given in zip(values, inputs, strict=True))
    items = [item[None] for x in values for item in x] if batched else values
    if len({x.shape for x in items}) == len(items):  # As with detections: the shape itself is a response.
        return None
    if len({value for x in items if x.size for value in (x.min(), x.max())}) <= 1:
        return "is constant"
    if views.is_saturated(values):
        return "is saturated"
    pairs = [(a, b) for a, b in itertools.pairwise(sorted(items, key=np.shape)) if a.shape == b.shape]
    changes = (_error_in(view, a, b) for view in views.views_of(values) for a, b in pairs)
    return None if any(change > _LEAST_RESPONSE * tolerance for change in changes) else "is blind to its input"


def _agreement(reference: Reference, candidate: Recording, decoder: Decoder | None) -> Agreement | None:
    if decoder is None or any(
        _unusable(reference, candidate, index, 1) for index in range(len(reference.signature.outputs))
    ):
        return None
    return agreement.measure(decoder, reference.answers, candidate.answers)


def _conclude(
    reference: Reference,
    candidate: Recording,
    outputs: Sequence[OutputResult],
    weaknesses: Sequence[str | None],
    measured: Agreement | None,
) -> ArtifactResult:
    weak = [f"{name} {why}" for name, why in zip(reference.signature.output_names, weaknesses, strict=True) if why]
    passed = all(output.passed for output in outputs) and (measured is None or measured.passed)
    status: Status = "fail" if not passed else "inconclusive" if all(weaknesses) else "pass"
    notes = [f"Not judged, since in the reference {abridge(weak, 3)}."] if weak and status == "pass" else []
    for output in outputs:
        if output.passed and output.noise:
            notes.append(
                f"The reference's own rounding noise in {output.label} is {output.noise:.1e} on {output.sample}, "
                f"so its tolerance there is {output.tolerance:.1e}."
            )
    return ArtifactResult(
        status=status,
        runtime=candidate.runtime,
        reference=f"{reference.title} ({reference.runtime})",
        inputs=reference.inputs_described,
        outputs=tuple(outputs),
        agreement=measured,
        preview=preview_of(reference, candidate, outputs),
        message=f"In the reference {abridge(weak, 3)}. {_SUPPLY}" if status == "inconclusive" else None,
        notes=tuple(notes),
    )


def compare(reference: Reference, candidate: Recording, decoder: Decoder | None = None) -> ArtifactResult:
    """For an artifact of the source's own precision."""
    default = FP16_TOLERANCE if reference.half_precision or candidate.half_precision else FP32_TOLERANCE
    judged = [_judge_output(reference, candidate, index, default) for index in range(len(reference.signature.outputs))]
    outputs = [output for results, _ in judged for output in results]
    return _conclude(
        reference, candidate, outputs, [weakness for _, weakness in judged], _agreement(reference, candidate, decoder)
    )


def compare_reduced(
    reference: Reference,
    candidate: Recording,
    decoder: Decoder | None,
    precision: Precision,
    required: float | None = None,
    rms_tolerance: float | None = None,
) -> ArtifactResult:
    """For fp16 and int8. With `rms_tolerance`, that alone decides."""
    measured = _agreement(reference, candidate, decoder)
    is_telling = measured is not None and measured.counted >= agreement.LEAST_CONFIDENT
    tolerance = rms_tolerance or _RMS_TOLERANCES[precision][is_telling]
    outputs, weaknesses = [], []
    for index, name in enumerate(reference.signature.output_names):
        weaknesses.append(_weakness(reference, index, FP32_TOLERANCE))
        if unusable := _unusable(reference, candidate, index, tolerance):
            outputs.append(unusable)
        elif not decoder or decoder.task != "detections":  # Its rows change places with the least change of a score.
            error = rms_error(candidate.output(index), reference.output(index))
            outputs.append(
                OutputResult(
                    name=name, error=min(error, 1e30), tolerance=tolerance, unit="rms", passed=error <= tolerance
                )
            )
    if measured and rms_tolerance is None:
        measured = measured.model_copy(
            update={"required": required or REQUIRED_AGREEMENT.get(measured.task, REQUIRED_OTHERWISE)}
        )
    result = _conclude(reference, candidate, outputs, weaknesses, measured)
    unsure = ["The source is confident of too little for agreement to decide, so its tensor error does."]
    notes = (*result.notes, *unsure * bool(measured and not is_telling and not rms_tolerance))
    return result.model_copy(update={"precision": precision, "notes": notes})
