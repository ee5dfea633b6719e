"""`zoo.verify`: checking a build again, or any files against a reference."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo._building.request import Files, PathLike, check_share, files_of, parse_precision
from zoo._builds import BuildFolder, is_build_folder
from zoo._errors import CheckFailed, ZooError, summary
from zoo._libraries import quiet
from zoo._manifest import Artifact
from zoo._records import Precision, Progress
from zoo._usage import Numbers, Usage
from zoo.converters.formats import identify
from zoo.converters.selection import Selection
from zoo.validation import matching, parity, samples
from zoo.validation.diagnosis import diagnose
from zoo.validation.placement import place
from zoo.validation.precision_gate import open_as_judged
from zoo.validation.recording import Recording, Reference
from zoo.validation.results import ArtifactResult, ParityReport
from zoo.validation.runners import open_runner, parse_settings
from zoo.validation.runners.adapters import unscaled
from zoo.validation.runners.base import NoDevice, Runner, Settings
from zoo.validation.tasks import Decoder

# Integer runtimes round differently, so on another machine a reduced artifact's error is like the recorded one.
_DRIFT_FACTOR, _LEAST_DRIFT = 2, 5e-3
_REDUCED_SAMPLES = 16


def verify(
    reference: PathLike,
    *candidates: PathLike,
    samples: Files = None,
    precision: str | None = None,
    min_agreement: float | None = None,
    layers: bool = False,
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    bgr: bool = False,
    task: str | None = None,
    device: str = "cpu",
    runtime: str | None = None,
    software_adapter: bool = False,
    require_gpu: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Check a build folder against its source, or candidates against a reference. Return what parity.json would hold.

    The arguments are those of `zoo verify`. A failure raises CheckFailed and an inconclusive check raises ZooError,
    each with the report as its `result`.
    """
    check_share(min_agreement)
    check = Check(
        files_of(samples),
        parse_settings(device, runtime, None, software_adapter),
        parse_precision(precision) if precision else None,
        min_agreement,
        layers,
        require_gpu,
        progress or (lambda _: None),
    )
    usage, selection = Usage.parse(mean, std, bgr, task, None), Selection.parse(inputs, outputs)
    path = Path(reference).expanduser()
    with quiet():
        if candidates:
            report = check.files(path, [Path(candidate).expanduser() for candidate in candidates], selection, usage)
        elif path.is_file():
            raise ZooError(f"Give the files to compare with {path}, or give a build folder.")
        elif selection or usage.scaling or task or precision:
            raise ZooError("A build folder's manifest says how its model is used. Leave out those options.")
        else:
            report = check.build(BuildFolder.open(path))
    document = report.model_dump(mode="json")
    for status, error in (("fail", CheckFailed), ("error", CheckFailed), ("inconclusive", ZooError)):
        if any(result.status == status for result in report.results):
            causes = [f"  {r.artifact}: {r.cause}" for r in report.results if r.status not in ("pass", "skipped")]
            title = "Inconclusive." if status == "inconclusive" else "Parity failed."
            raise error("\n".join([title, *causes]), document)
    return document


@dataclass(frozen=True)
class Check:
    sample_files: Sequence[Path]
    settings: Settings
    precision: Precision | None = None
    min_agreement: float | None = None
    layers: bool = False
    require_gpu: bool = False
    progress: Progress = lambda _: None

    def files(self, path: Path, candidates: Sequence[Path], selection: Selection, usage: Usage) -> ParityReport:
        paths = [file for candidate in candidates for file in artifacts_in(candidate)]
        self.progress(f"Running {path.name}")
        source = open_runner(path, selection, Settings(optimize=False))
        runner, card = unscaled(source), source.card
        how = (card.built_in if card else None) or usage.preprocessing(runner.signature, card)
        decoder = Decoder.of(usage.task or (card.task if card else None), runner.signature, how, source.quantization)
        references: dict[bool, Reference] = {}
        results = []
        for file in paths:
            self.progress(f"Checking {file.name}")
            candidate = open_runner(file, _cut_for(file, selection), self.settings)
            precision = self.precision or _precision_of(candidate, source)
            if precision == "fp16" and not selection:
                candidate = open_as_judged(file, precision, self.settings)
            if (reduced := precision != "fp32") not in references:
                references[reduced] = self._record(runner, how, path.name, reduced)
            reference = references[reduced]
            result = self._judge(reference, candidate, self._comparison(reference, decoder, precision))
            results.append(result.model_copy(update={"target": identify(file)[0].name, "artifact": str(file)}))
        return ParityReport.of(card.model if card else path.resolve().name, results)

    def _record(self, runner: Runner, how: Any, title: str, reduced: bool) -> Reference:
        if self.sample_files:
            return Reference.record(runner, samples.samples_from(self.sample_files, runner.signature, how), title)
        return Reference.record(
            runner, samples.seeded_samples(runner.signature, how, _REDUCED_SAMPLES * reduced), title
        )

    def _comparison(
        self, reference: Reference, decoder: Decoder | None, precision: Precision
    ) -> Callable[[Recording], ArtifactResult]:
        if precision == "fp32":
            return lambda answers: parity.compare(reference, answers, decoder)
        return lambda answers: parity.compare_reduced(reference, answers, decoder, precision, self.min_agreement)

    def _judge(
        self, reference: Reference, loaded: Runner, compare: Callable[[Recording], ArtifactResult]
    ) -> ArtifactResult:
        where = {"device": loaded.settings.device}
        try:
            candidate, notes = matching.match(reference, unscaled(loaded))
            answers = Recording.of(candidate, reference.samples)
        except matching.Mismatch as error:
            return ArtifactResult(status="fail", runtime=loaded.runtime, message=str(error)).model_copy(update=where)
        except Exception as error:
            message = f"It does not run on the reference's inputs: {summary(error)}"
            return ArtifactResult(status="error", runtime=loaded.runtime, message=message).model_copy(update=where)
        result = compare(answers)
        if answers.half_precision and not reference.half_precision and result.precision == "fp32":
            notes.append("It computes in fp16, and is judged at that tolerance.")
        if result.failed or self.layers:
            result = diagnose(result, reference, candidate)
        update: dict[str, Any] = {}
        if loaded.settings.device != "cpu":
            placement = place(loaded)
            notes += [f"Run on {loaded.hardware}.", *filter(None, [placement.complaint])]
            update = {"status": "fail", "message": placement.complaint} if self.require_gpu and placement.on_cpu else {}
        return result.model_copy(update=where | update | {"notes": (*notes, *result.notes)})

    def build(self, build: BuildFolder) -> ParityReport:
        """The stored answers are enough to pass. The source is opened for other inputs, and to locate a fault."""
        references = _BuildReferences(build, self)
        results, absent = [], list[ZooError]()
        for target, artifact in build.manifest.artifacts.items():
            self.progress(f"Checking {artifact.path}")
            damage = build.damage(target)
            try:
                runner = open_as_judged(build.path(target), artifact.precision, self.settings)
            except NoDevice as error:
                absent.append(error)
                result = ArtifactResult(status="skipped", message=str(error).partition("\n")[0])
            except ZooError as error:
                result = ArtifactResult(status="error" if damage else "skipped", message=str(error))
                absent += [] if damage else [error]
            else:
                result = self.artifact(references, runner, artifact)
            if damage:
                result = result.model_copy(
                    update={"status": "fail", "message": f"{damage} {result.message or ''}".strip()}
                )
            results.append(result.model_copy(update={"target": target, "artifact": artifact.path}))
        if all(result.status == "skipped" for result in results):
            raise max(absent, key=lambda error: len(str(error)))
        return ParityReport.of(build.manifest.model, results)

    def artifact(self, references: _BuildReferences, runner: Runner, artifact: Artifact) -> ArtifactResult:
        def judge(reference: Reference) -> ArtifactResult:
            decoder, error = references.decoder, artifact.expected_error
            if error is None or self.sample_files:
                return self._judge(reference, runner, self._comparison(reference, decoder, artifact.precision))
            tolerance = max(_DRIFT_FACTOR * error, _LEAST_DRIFT)
            return self._judge(
                reference,
                runner,
                lambda x: parity.compare_reduced(reference, x, decoder, artifact.precision, None, tolerance),
            )

        if references.stored is None or self.sample_files or self.layers:
            return judge(references.source())
        result = judge(references.stored)
        if result.failed:
            with contextlib.suppress(ZooError):
                return judge(references.source())
        return result


class _BuildReferences:
    def __init__(self, build: BuildFolder, check: Check) -> None:
        manifest, path = build.manifest, build.expected()
        self._build, self._check, self._source = build, check, list[Reference]()
        self.stored = Reference.load(path) if path else None
        self.decoder = Decoder.of(manifest.task, manifest.signature, manifest.preprocessing, {})

    def source(self) -> Reference:
        from zoo._building.reopen import reopen

        manifest = self._build.manifest
        if not self._source:
            try:
                runner = reopen(manifest, self._check.progress).open_reference()
            except ZooError as error:
                raise ZooError(
                    f"This check needs the model that {self._build.folder} was built from. {error}"
                ) from error
            self._source.append(self._check._record(runner, manifest.preprocessing, "the source", False))
        return self._source[0]


def artifacts_in(path: Path) -> list[Path]:
    if not is_build_folder(path):
        return [identify(path)[1]]
    build = BuildFolder.open(path)
    return [build.path(target) for target in build.manifest.artifacts]


def _cut_for(candidate: Path, selection: Selection) -> Selection:
    """--inputs and --outputs cut the reference, and a candidate that has those names and is not cut already."""
    if not selection:
        return selection
    try:
        open_runner(candidate, selection)
    except ZooError:
        return Selection()
    return selection


def _precision_of(candidate: Runner, reference: Runner) -> Precision:
    if candidate.card and candidate.card.precision != "fp32":
        return candidate.card.precision
    return "int8" if candidate.quantization or reference.quantization else "fp32"
