"""The steps of a build that run in a worker."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo._records import Card, Signature
from zoo.converters.formats import Format
from zoo.converters.precision import reducer_class
from zoo.validation.precision_gate import Gate, open_as_judged, write_within_gate
from zoo.validation.recording import Recording
from zoo.validation.results import ArtifactResult
from zoo.validation.runners import open_runner, ways_to_run
from zoo.validation.runners.adapters import unscaled
from zoo.validation.runners.base import Settings
from zoo.validation.samples import Sample


def import_libraries(target: Format, runtime: bool) -> None:
    """Done while the parent reads the model."""
    _ = target.module
    if runtime:
        importlib.import_module(f"zoo.validation.runners.{ways_to_run(target.name, Settings())[0].runtime}")


def write(target: Format, form: Any, signature: Signature, path: Path, card: Card) -> None:
    target.module.write(form, signature, path, card)


def record(path: Path, samples: Sequence[Sample]) -> Recording:
    """The recording has the signature that the file declares."""
    runner = open_runner(path)
    recording = Recording.of(unscaled(runner), samples)
    recording.signature = runner.signature
    return recording


def write_reduced(
    target: Format, forms: tuple[Any, Any], signature: Signature, path: Path, card: Card, gate: Gate
) -> ArtifactResult:
    assert target.reducer
    calibration = [sample.inputs for sample in gate.calibration]
    reducer = reducer_class(target.reducer)(*forms, signature, card.precision, calibration)
    return write_within_gate(gate, reducer, target, path, card)


def record_reduced(path: Path, samples: Sequence[Sample], precision: str) -> list[Recording]:
    """Return the plain run, and for fp16 also one that rounds as a GPU does."""
    simulated = [Recording.of(unscaled(open_as_judged(path, precision)), samples)] if precision == "fp16" else []
    return [record(path, samples), *simulated]
