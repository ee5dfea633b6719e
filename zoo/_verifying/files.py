"""Any files against a reference."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from zoo._builds import BuildFolder, is_build_folder
from zoo._errors import ZooError
from zoo._records import Precision
from zoo._usage import Usage
from zoo._verifying.check import Check
from zoo.converters.formats import identify
from zoo.converters.selection import Selection
from zoo.validation.precision_gate import open_as_judged
from zoo.validation.recording import Reference
from zoo.validation.results import ParityReport
from zoo.validation.runners import open_runner
from zoo.validation.runners.adapters import unscaled
from zoo.validation.runners.base import NoDevice, Runner, Settings
from zoo.validation.tasks import Decoder

_REDUCED_SAMPLES = 16


def check_files(
    check: Check,
    path: Path,
    candidates: Sequence[Path],
    selection: Selection,
    usage: Usage,
    precision: Precision | None,
) -> ParityReport:
    files = [file for candidate in candidates for file in _artifacts_in(candidate)]
    check.progress(f"Running {path.name}")
    source = open_runner(path, selection, Settings(optimize=False))
    runner, card = unscaled(source), source.card
    how = card.built_in if card and card.built_in else usage.preprocessing(runner.signature, card)
    decoder = Decoder.of(usage.task or (card.task if card else None), runner.signature, how, source.quantization)
    references: dict[bool, Reference] = {}
    results = []
    for file in files:
        check.progress(f"Checking {file.name}")
        candidate = _open_cut(file, selection, check.settings)
        own = precision or _precision_of(candidate, source)
        if own == "fp16" and not selection:
            candidate = open_as_judged(file, own, check.settings)
        if (reduced := own != "fp32") not in references:
            references[reduced] = check.record(runner, how, path.name, _REDUCED_SAMPLES * reduced)
        result = check.judge(references[reduced], candidate, decoder, own)
        results.append(result.model_copy(update={"target": identify(file)[0].name, "artifact": str(file)}))
    return ParityReport.of(card.model if card else path.resolve().name, results)


def _artifacts_in(path: Path) -> list[Path]:
    if not is_build_folder(path):
        return [identify(path)[1]]
    build = BuildFolder.open(path)
    return [build.path(target) for target in build.manifest.artifacts]


def _open_cut(path: Path, selection: Selection, settings: Settings) -> Runner:
    """--inputs and --outputs cut the reference, and also a candidate that has those names."""
    try:
        return open_runner(path, selection, settings)
    except ZooError as error:
        if not selection or isinstance(error, NoDevice):
            raise
        return open_runner(path, None, settings)


def _precision_of(candidate: Runner, reference: Runner) -> Precision:
    if candidate.card and candidate.card.precision != "fp32":
        return candidate.card.precision
    return "int8" if candidate.is_quantized or reference.is_quantized else "fp32"
