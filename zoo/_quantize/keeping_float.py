"""Writing fp16 or int8 until it agrees with the source, with ever more of the most sensitive layers in float."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from zoo._core.errors import abridge
from zoo._core.files import remove
from zoo._core.records import Card
from zoo._inference.opening import open_as_judged
from zoo._inference.runner import Runner
from zoo.converters.formats.format import Format
from zoo.converters.reduction import LAYERS, Reducer
from zoo.validation.accuracy.results import Loss
from zoo.validation.inputs.samples import Sample
from zoo.validation.parity.judge import Terms, judge
from zoo.validation.parity.reference import Reference
from zoo.validation.parity.results import ArtifactResult

_EVEN_SO = ", even with all but the least sensitive layers in float"
_ALL_IN_FP16 = (
    "A GPU holds every tensor of an .mlmodel in fp16, whatever its weights are. "
    "Use --targets mlpackage, which can keep a part in fp32."
)


@dataclass(frozen=True)
class Gate:
    calibration: Sequence[Sample]
    held_out: Reference
    terms: Terms
    loss_of: Callable[[str, Runner], Loss] | None = None
    """Measures a named artifact on labelled images."""


def write_within_gate(gate: Gate, reducer: Reducer, target: Format, path: Path, card: Card) -> ArtifactResult:
    weights_only, planned = reducer.precision in reducer.weights_only, list[str]()
    can_keep = not (reducer.precision == "fp16" and target.fp16_throughout)
    layers = {node.output[0] for node in reducer.proto.graph.node if node.op_type in LAYERS}
    if reducer.precision == "fp16":
        from zoo._quantize import fp16_plan, fp16_throughout

        # Another scaling is only a guess. It counts where nothing else is known, and never refuses a file.
        reference = gate.held_out if can_keep and gate.held_out.is_seeded else gate.held_out.in_usual_range()
        samples = [*reference.samples, *gate.calibration]
        if can_keep:
            planned = fp16_plan.kept_in_fp32(reducer.proto, samples, weights_only)
        elif obstacle := fp16_throughout.obstacle_to_fp16(reducer.proto, samples):
            message = f"It does not hold in fp16: {obstacle}. {_ALL_IN_FP16}"
            return ArtifactResult(status="fail", precision="fp16", message=message)

    def attempt(groups: Sequence[Sequence[str]]) -> ArtifactResult:
        sensitive = [name for group in groups for name in group]
        kept = [*sensitive, *planned]
        for file in target.files(path):
            remove(file)
        reducer.write(path, card, kept)
        runner = open_as_judged(path, reducer.precision)
        result = judge(gate.held_out, runner, gate.terms)
        if sensitive and not any(rounding.includes(reducer.precision) for rounding in runner.rounding):
            result = result.model_copy(update={"status": "fail"})  # All float is not what was asked for.
        if gate.loss_of and not result.failed:
            loss = gate.loss_of(path.name, runner)
            result = result.model_copy(update={"accuracy": loss, "status": result.status if loss.passed else "fail"})
        notes, advice = [*result.notes, *filter(None, [reducer.notes.get(reducer.precision)])], list(result.advice)
        if card.writing.weight_bits == 8 and reducer.precision == "int8":
            advice += notes[len(result.notes) :]
        if sensitive and not result.failed:
            advice.append(f"Kept in float to hold the gate: {abridge(sensitive, 8)}.")
        elif layers and layers <= set(planned):
            advice.append("None of its layers fits fp16, so they all stay in fp32 and the file is no smaller.")
        inputs = f"{result.inputs}, not used for calibration" if gate.calibration else result.inputs
        remarks = {"notes": tuple(dict.fromkeys([*notes, *advice])), "advice": tuple(advice)}
        return result.model_copy(update={"kept_in_float": tuple(kept), "inputs": inputs} | remarks)

    result = first = attempt([])
    if not result.differs:
        return result
    if can_keep:
        from zoo._quantize.sensitivity import rank_layers

        ranked = rank_layers(reducer.proto, gate.calibration or gate.held_out.samples, reducer.precision, weights_only)
        ranked = [rest for group in ranked if (rest := [name for name in group if name not in planned])]
        counts = sorted({min(round(2**step), len(ranked) - 1) for step in (0, 1, 2, 3, 4, 4.5, 5, 5.5, 6)} - {0, -1})
        for count in counts:
            if not ((result := attempt(ranked[:count])).failed or result.differs):
                return result
    if not first.failed:
        return attempt([]) if can_keep else first
    causes = [first.message, f"It does not hold in {reducer.precision}{_EVEN_SO if can_keep else ''}."]
    if gate.held_out.is_seeded:
        causes.append("That is on seeded data: --samples IMAGES gates it on what the model is made for.")
    if not can_keep:
        causes.append(_ALL_IN_FP16)
    return first.model_copy(update={"message": " ".join(filter(None, causes))})
