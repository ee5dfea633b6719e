"""Writing fp16 or int8 until it agrees with the source, with ever more of the most sensitive layers in float."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zoo._errors import abridge
from zoo._files import remove
from zoo._records import Card
from zoo.converters.formats import Format
from zoo.converters.precision import Reducer
from zoo.validation.parity import compare_reduced
from zoo.validation.recording import Recording, Reference
from zoo.validation.results import ArtifactResult
from zoo.validation.runners import open_runner
from zoo.validation.runners.adapters import unscaled
from zoo.validation.runners.base import Runner, Settings
from zoo.validation.samples import Sample
from zoo.validation.tasks import Decoder


@dataclass(frozen=True)
class Gate:
    calibration: Sequence[Sample]
    held_out: Reference
    decoder: Decoder | None
    required: float | None


def open_as_judged(path: Path, precision: str, settings: Settings | None = None) -> Runner:
    settings = settings or Settings()
    simulate = precision == "fp16" and settings.device == "cpu"
    return open_runner(path, settings=dataclasses.replace(settings, simulate_half=simulate))


def write_within_gate(gate: Gate, reducer: Reducer, target: Format, path: Path, card: Card) -> ArtifactResult:
    def attempt(groups: Sequence[Sequence[str]]) -> ArtifactResult:
        kept = [name for group in groups for name in group]
        for file in target.files(path):
            remove(file)
        reducer.write(path, card, kept)
        answers = Recording.of(unscaled(open_as_judged(path, reducer.precision)), gate.held_out.samples)
        result = compare_reduced(gate.held_out, answers, gate.decoder, reducer.precision, gate.required)
        notes = [*result.notes, *filter(None, [reducer.notes.get(reducer.precision)])]
        notes += [f"Kept in float to hold the gate: {abridge(kept, 8)}."] if kept and not result.failed else []
        inputs = f"{result.inputs}, not used for calibration" if gate.calibration else result.inputs
        return result.model_copy(update={"kept_in_float": tuple(kept), "notes": tuple(notes), "inputs": inputs})

    result = first = attempt([])
    if result.failed:
        from zoo.validation.sensitivity import rank_layers

        weights_only = reducer.precision in reducer.weights_only
        ranked = rank_layers(reducer.proto, gate.calibration or gate.held_out.samples, reducer.precision, weights_only)
        # One group always stays reduced: a model that is all float is not what was asked for.
        counts = sorted({min(round(2**step), len(ranked) - 1) for step in (0, 1, 2, 3, 4, 4.5, 5, 5.5, 6)} - {0, -1})
        for count in counts:
            if not (result := attempt(ranked[:count])).failed:
                return result
        message = f"It does not hold in {reducer.precision}, even with all but the least sensitive layers in float."
        if gate.held_out.samples[0].name.startswith("seeded"):
            message += " That is on seeded data: --samples IMAGES gates it on what the model is made for."
        return first.model_copy(update={"message": message})
    return result
