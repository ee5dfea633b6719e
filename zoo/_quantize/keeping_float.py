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
from zoo.converters.reduction import Reducer
from zoo.validation.accuracy.results import Loss
from zoo.validation.inputs.samples import Sample
from zoo.validation.parity.judge import Terms, judge
from zoo.validation.parity.reference import Reference
from zoo.validation.parity.results import ArtifactResult


@dataclass(frozen=True)
class Gate:
    calibration: Sequence[Sample]
    held_out: Reference
    terms: Terms
    loss_of: Callable[[str, Runner], Loss] | None = None
    """Measures a named artifact on labelled images."""


def write_within_gate(gate: Gate, reducer: Reducer, target: Format, path: Path, card: Card) -> ArtifactResult:
    def attempt(groups: Sequence[Sequence[str]]) -> ArtifactResult:
        kept = [name for group in groups for name in group]
        for file in target.files(path):
            remove(file)
        reducer.write(path, card, kept)
        runner = open_as_judged(path, reducer.precision)
        result = judge(gate.held_out, runner, gate.terms)
        if kept and not any(rounding.includes(reducer.precision) for rounding in runner.rounding):
            result = result.model_copy(update={"status": "fail"})  # All float is not what was asked for.
        if gate.loss_of and not result.failed:
            loss = gate.loss_of(path.name, runner)
            result = result.model_copy(update={"accuracy": loss, "status": result.status if loss.passed else "fail"})
        notes = [*result.notes, *filter(None, [reducer.notes.get(reducer.precision)])]
        if kept and not result.failed:
            notes.append(f"Kept in float to hold the gate: {abridge(kept, 8)}.")
        inputs = f"{result.inputs}, not used for calibration" if gate.calibration else result.inputs
        return result.model_copy(update={"kept_in_float": tuple(kept), "notes": tuple(notes), "inputs": inputs})

    result = first = attempt([])
    if result.failed and result.differs:
        from zoo._quantize.sensitivity import rank_layers

        weights_only = reducer.precision in reducer.weights_only
        ranked = rank_layers(reducer.proto, gate.calibration or gate.held_out.samples, reducer.precision, weights_only)
        counts = sorted({min(round(2**step), len(ranked) - 1) for step in (0, 1, 2, 3, 4, 4.5, 5, 5.5, 6)} - {0, -1})
        for count in counts:
            if not (result := attempt(ranked[:count])).failed:
                return result
        message = f"It does not hold in {reducer.precision}, even with all but the least sensitive layers in float."
        if gate.held_out.is_seeded:
            message += " That is on seeded data: --samples IMAGES gates it on what the model is made for."
        return first.model_copy(update={"message": " ".join(filter(None, [first.message, message]))})
    return result
