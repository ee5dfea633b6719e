"""Judging one loaded artifact against a reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo._errors import summary
from zoo._records import Precision, Preprocessing, Progress
from zoo.validation import matching, parity, samples
from zoo.validation.diagnosis import diagnose
from zoo.validation.placement import place
from zoo.validation.recording import Recording, Reference
from zoo.validation.results import ArtifactResult
from zoo.validation.runners.adapters import unscaled
from zoo.validation.runners.base import Runner, Settings
from zoo.validation.tasks import Decoder


@dataclass(frozen=True)
class Check:
    settings: Settings
    sample_files: Sequence[Path] = ()
    min_agreement: float | None = None
    layers: bool = False
    require_gpu: bool = False
    progress: Progress = lambda _: None

    def record(self, runner: Runner, how: Preprocessing | None, title: str, count: int = 0) -> Reference:
        if self.sample_files:
            return Reference.record(runner, samples.samples_from(self.sample_files, runner.signature, how), title)
        return Reference.record(runner, samples.seeded_samples(runner.signature, how, count), title)

    def judge(
        self,
        reference: Reference,
        loaded: Runner,
        decoder: Decoder | None,
        precision: Precision,
        rms_tolerance: float | None = None,
    ) -> ArtifactResult:
        if _is_layer_for_layer(reference, loaded):
            from zoo.validation import quantized

            return quantized.compare(reference, loaded)
        device = loaded.settings.device
        try:
            candidate, notes = matching.match(reference, unscaled(loaded))
            answers = Recording.of(candidate, reference.samples)
        except matching.Mismatch as error:
            return ArtifactResult(status="fail", runtime=loaded.runtime, device=device, message=str(error))
        except Exception as error:
            message = f"It does not run on the reference's inputs: {summary(error)}"
            return ArtifactResult(status="error", runtime=loaded.runtime, device=device, message=message)
        if precision == "fp32":
            result = parity.compare(reference, answers, decoder)
            notes += ["It computes in fp16, and is judged at that tolerance."] * answers.half_precision
        else:
            result = parity.compare_reduced(reference, answers, decoder, precision, self.min_agreement, rms_tolerance)
        if result.failed or self.layers:
            result = diagnose(result, reference, candidate)
        update: dict[str, Any] = {"device": device}
        if device != "cpu":
            placement = place(loaded)
            notes += [f"Run on {loaded.hardware}.", *filter(None, [placement.complaint])]
            if self.require_gpu and placement.on_cpu:
                update |= {"status": "fail", "message": placement.complaint}
        return result.model_copy(update=update | {"notes": (*notes, *result.notes)})


def _is_layer_for_layer(reference: Reference, loaded: Runner) -> bool:
    """Our ONNX of a quantised model keeps its tensors, so it can be judged in steps."""
    is_ours = loaded.card is not None and loaded.card.precision == "int8" and loaded.signature == reference.signature
    where = (loaded.settings.runtime, loaded.settings.device)
    return (
        is_ours and where == ("onnxruntime", "cpu") and reference.runner is not None and reference.runner.is_quantized
    )
