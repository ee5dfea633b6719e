"""The one place where a verdict is given. Build, convert, verify, tune and release all come here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from zoo._core.errors import abridge
from zoo._core.records import Card, Precision
from zoo._inference.results.decoding import Decoder
from zoo._inference.rounding import Rounding
from zoo._inference.runner import NoDevice, Runner
from zoo._inference.scaling import as_flags
from zoo.validation.benchmark.placement import place
from zoo.validation.parity import image_scaling, matching, search
from zoo.validation.parity.evidence import GIVE_SAMPLES, Evidence
from zoo.validation.parity.explaining import diagnose
from zoo.validation.parity.preview import preview_of
from zoo.validation.parity.reference import Outputs, Reference
from zoo.validation.parity.results import ArtifactResult, Status
from zoo.validation.parity.rules import agreement, cards, exact, gate


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What an artifact is held to."""

    precision: Precision | None = None
    """The one that was asked for. Without it, the one that really computes each output."""
    decoder: Decoder | None = None
    min_agreement: float | None = None
    card: Card | None = None
    """What the reference says of labels, task and preprocessing."""
    is_own: bool = False
    """zoo wrote it from the reference. It must be valid, and have the signature of `card` with nothing to bridge."""
    is_scaling_assumed: bool = False
    """The reference's scaling is not known, and was taken from the image input that is to be judged."""
    recorded_error: float | None = None
    """On the reference's stored samples, where the artifact was built and held the gate."""
    layers: bool = False
    require_gpu: bool = False


def precision_between(source: Runner, candidate: Runner) -> Precision:
    """Return how to judge a file for which no precision was asked. A card counts only if the file bears it out."""
    claimed = candidate.card.precision if candidate.card else "fp32"
    if any(rounding.includes(claimed) for rounding in candidate.rounding):
        return claimed
    # Integer weights that the source has too lose nothing.
    has_own_integers = _has_int8(candidate.rounding) and not _has_int8(source.rounding)
    return "int8" if has_own_integers or candidate.is_quantized or source.is_quantized else "fp32"


def _has_int8(roundings: list[Rounding]) -> bool:
    return any(rounding.includes("int8") for rounding in roundings)


def judge(reference: Reference, loaded: Runner, terms: Terms) -> ArtifactResult:
    """Run a loaded artifact on the reference's samples, and give the verdict."""
    facts: dict[str, Any] = {"runtime": loaded.runtime, "device": loaded.settings.device, "browser": loaded.browser}
    facts |= {"reference": f"{reference.title} ({reference.runtime})", "inputs": reference.inputs_described}
    if problem := reference.nan_problem:
        return ArtifactResult(status="inconclusive", message=problem, **facts)
    source = reference.runner
    if (
        source
        and source.has_image_among_inputs != loaded.has_image_among_inputs
        and not _is_translation(reference, loaded, terms)
    ):
        doubt = "One file has an image among several inputs, and zoo cannot tell what the other takes in its place."
        return ArtifactResult(status="inconclusive", message=doubt, **facts)
    if terms.is_own and not loaded.image_input:
        reference = reference.taken_by(loaded)
        if not reference.samples:
            return ArtifactResult(status="inconclusive", message="It takes none of these inputs' sizes.", **facts)
        facts["inputs"] = reference.inputs_described
    evidence = Evidence(notes=list(reference.notes))
    _check_the_file(reference, loaded, terms, evidence)
    try:
        candidate = _paired(reference, loaded, terms, evidence)
        outputs = [matching.run_on(candidate, sample) for sample in reference.samples]
        is_all_fp32 = all(rounding == Rounding() for rounding in (*reference.rounding, *candidate.rounding))
        if reference.is_seeded and is_all_fp32 and not terms.is_own:
            reference, outputs = search.with_hardest_input(reference, candidate, outputs)
    except matching.Mismatch as error:
        return ArtifactResult(status="fail", message=" ".join([str(error), *evidence.faults]), **facts)
    except matching.DoesNotRun as error:
        return ArtifactResult(status="error", message=" ".join([str(error), *evidence.faults]), **facts)
    precision = _compare(reference, loaded, candidate, outputs, terms, evidence)
    if loaded.settings.device != "cpu":
        _check_placement(loaded, terms, evidence)
    is_explained = evidence.shows_a_difference and _blame_image_input(reference, loaded, candidate, terms, evidence)
    status, message = _verdict(reference, evidence)
    result = ArtifactResult(
        status=status,
        precision=precision,
        outputs=tuple(evidence.outputs),
        agreement=evidence.agreement,
        preview=preview_of(reference, outputs, evidence.outputs),
        message=message,
        notes=tuple(dict.fromkeys(evidence.notes)),
        **facts,
    )
    if (evidence.shows_a_difference and not is_explained) or terms.layers:
        return diagnose(result, reference, candidate)
    return result


def _verdict(reference: Reference, evidence: Evidence) -> tuple[Status, str | None]:
    if evidence.faults or evidence.shows_a_difference:
        return "fail", " ".join(evidence.faults) or None
    if evidence.doubts:
        return "inconclusive", " ".join(dict.fromkeys(evidence.doubts))
    weak = abridge([f"{name} {why}" for name, why in evidence.weaknesses.items()], 3)
    compared = {output.name for output in evidence.outputs} & set(reference.signature.output_names)
    if not compared - set(evidence.weaknesses):
        return "inconclusive", f"In the reference {weak or 'no output could be compared'}. {GIVE_SAMPLES}"
    if weak:
        evidence.notes.append(f"Agreement on some outputs shows little, since in the reference {weak}.")
    return "pass", None


def _check_the_file(reference: Reference, loaded: Runner, terms: Terms, evidence: Evidence) -> None:
    try:
        problems = loaded.validity_problems()
    except ModuleNotFoundError as error:
        problems = []
        evidence.notes.append(f"Its validity was not checked, which needs {error.name}.")
    if problems:
        complaint = f"It is not a valid file: {abridge(problems, 3, ' ')}"
        # Core ML refuses to load such a file. Another tool's ONNX file has just been loaded by its own runtime.
        is_refused = terms.is_own or (loaded.origin is not None and loaded.origin[0] != "onnx")
        (evidence.faults if is_refused else evidence.notes).append(complaint)
    if terms.is_own and loaded.card is None:
        evidence.faults.append("It has lost its card.")
    preprocessing = None if terms.is_scaling_assumed else reference.preprocessing
    scale = reference.quantization.get(reference.signature.inputs[0].name)
    evidence.faults += cards.card_differences(loaded, terms.card, preprocessing, scale)


def _paired(reference: Reference, loaded: Runner, terms: Terms, evidence: Evidence) -> Runner:
    """Return the artifact as a runner that takes and gives what the reference does."""
    if terms.is_own:
        assert terms.card
        if problem := cards.signature_problem(loaded.signature, terms.card.signature, loaded.lists_shapes):
            raise matching.Mismatch(problem)
        return matching.taking_inputs_of(reference, loaded)
    candidate, notes = matching.match(reference, loaded)
    evidence.notes += notes
    return candidate


def _compare(
    reference: Reference, loaded: Runner, candidate: Runner, outputs: Outputs, terms: Terms, evidence: Evidence
) -> Precision:
    """Add each output's error and the task's agreement. Return the precision at which they were judged."""
    indices = range(len(reference.signature.outputs))
    by_output = [[each[index] for each in outputs] for index in indices]
    precision, gated = _gated_outputs(reference, loaded, candidate, terms)
    unusable = {index: exact.unusable(reference, by_output[index], index, exact.FP32_TOLERANCE) for index in indices}
    if terms.decoder and agreement.can_be_measured(terms.decoder, reference.outputs) and not any(unusable.values()):
        evidence.agreement = agreement.measure(terms.decoder, reference.outputs, outputs)
    for index in indices:
        if index not in gated:
            tolerance = exact.tolerance_after(_fp16_roundings(reference, candidate, terms, index))
            exact.compare_output(reference, by_output[index], index, tolerance, evidence)
            if tolerance > exact.FP32_TOLERANCE:
                evidence.notes.append("The source or this file rounds to fp16, so the limit is wider.")
    if evidence.shows_a_difference and not terms.is_own:
        for narrow in ("fp16", "int8"):
            if any(rounding.includes(narrow) for rounding in (*reference.rounding, *candidate.rounding)):
                evidence.notes.append(f"If you converted it to {narrow} on purpose, give --precision {narrow}.")
    if failures := [failure for index in gated if (failure := unusable[index])]:
        evidence.outputs += failures
    elif gated and terms.recorded_error is not None:
        gate.compare_with_recorded(reference, outputs, precision, terms.recorded_error, evidence)
    elif gated and reference.is_quantized:
        from zoo.validation.parity.rules import quantized

        is_translation = _is_translation(reference, loaded, terms)
        quantized.compare(reference, loaded, candidate, outputs, gated, is_translation, terms.min_agreement, evidence)
    elif gated:
        gate.apply_gate(reference, outputs, gated, precision, terms.min_agreement, evidence)
    return precision


def _is_translation(reference: Reference, loaded: Runner, terms: Terms) -> bool:
    """Whether zoo made it from this very source, with the source's own weights."""
    card, source = loaded.card, reference.runner.origin if reference.runner else None
    if terms.is_own or card is None or source is None:
        return terms.is_own
    return card.weights == source[1].name or (card.precision == "int8" and loaded.signature == reference.signature)


def _gated_outputs(
    reference: Reference, loaded: Runner, candidate: Runner, terms: Terms
) -> tuple[Precision, list[int]]:
    """Return the precision of the gate, and the outputs that it applies to. The others must be exact."""
    indices = list(range(len(reference.signature.outputs)))
    if terms.precision in ("fp16", "int8"):
        return "int8" if reference.is_quantized else terms.precision, indices
    if terms.precision == "fp32" and not terms.is_own:
        return "fp32", []
    if _repeats_integer_arithmetic(reference, loaded):
        return "fp32", []
    gated = [index for index in indices if reference.rounding[index].int8_results]
    precision: Precision = "int8"
    if terms.precision is None:
        assert reference.runner
        precision = "int8" if gated else precision_between(reference.runner, loaded)
        gated = [index for index in indices if index in gated or candidate.rounding[index].includes(precision)]
    return (precision, gated) if gated else ("fp32", [])


def _repeats_integer_arithmetic(reference: Reference, loaded: Runner) -> bool:
    """Two quantised ONNX files in one runtime round alike, unless one says that it was quantised anew."""
    source = reference.runner
    if source is None or not (reference.is_quantized and source.origin and loaded.origin):
        return False
    is_quantized_anew = loaded.card is not None and loaded.card.precision == "int8"
    alike = (source.origin[0], source.runtime, "cpu") == (loaded.origin[0], loaded.runtime, loaded.settings.device)
    return alike and source.origin[0] == "onnx" and loaded.is_quantized and not is_quantized_anew


def _fp16_roundings(reference: Reference, candidate: Runner, terms: Terms, index: int) -> int:
    theirs = reference.rounding[index]
    # Where fp32 was asked for, fp16 is a fault, unless it comes with the source or with the device.
    if terms.precision and not theirs.includes("fp16") and candidate.settings.device == "cpu":
        return 0
    ours = candidate.rounding[index]
    # Kernels that the source holds in fp16 already lose nothing.
    return theirs.fp16_results + ours.fp16_results + (0 if theirs.fp16_kernels else ours.fp16_kernels)


def _check_placement(loaded: Runner, terms: Terms, evidence: Evidence) -> None:
    evidence.notes.append(f"Run on {loaded.hardware}.")
    try:
        complaint = place(loaded).complaint
    except NoDevice as error:  # All of it fell back.
        if not terms.require_gpu:
            raise
        complaint = str(error)
    if complaint:
        (evidence.faults if terms.require_gpu else evidence.notes).append(complaint)


def _blame_image_input(
    reference: Reference, loaded: Runner, candidate: Runner, terms: Terms, evidence: Evidence
) -> bool:
    """Return whether an image input's scaling or channel order explains the difference."""
    source = reference.runner.origin if reference.runner else None
    if terms.is_scaling_assumed and not loaded.image_input and source and source[0] == "mlpackage":
        evidence.outputs, evidence.agreement = [], None
        evidence.doubts.append("An ML program does not declare its scaling. Give the other file's --mean and --std.")
        return True
    if not loaded.image_input or not reference.preprocessing:
        return False
    found = image_scaling.real_scaling(reference, candidate, loaded.image_input)
    if found and terms.is_scaling_assumed:
        evidence.outputs, evidence.agreement = [], None
        evidence.doubts.append(
            f"Its image input acts as {as_flags(found)}. If the reference takes that, give those options."
        )
    elif found:
        evidence.faults.append(image_scaling.describe(found, reference.preprocessing))
    return found is not None
