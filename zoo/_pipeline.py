"""From a model to a build folder: write each target, reload it, compare it with the source, publish."""

from __future__ import annotations

import contextlib
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from zoo._errors import CheckFailed, ZooError, summary
from zoo._files import content_hash, total_size
from zoo._folder import Staging, staged
from zoo._manifest import MANIFEST, PARITY, UNTRAINED, Artifact, Manifest, Origin, read_record, write_record
from zoo._records import Card, Progress, Signature, TensorSpec
from zoo.converters.formats import Format
from zoo.converters.model import Model
from zoo.validation import parity
from zoo.validation.results import ArtifactResult, ParityReport
from zoo.validation.runners import open_runner
from zoo.validation.runners.adapters import ImageInputRunner
from zoo.validation.runners.base import Runner
from zoo.validation.samples import seeded_samples

FAILED = "failed-parity"
_LIBRARIES = ("zoo", "tensorflow", "tf-slim", "tf2onnx", "onnx", "onnx-ir", "onnxruntime", "coremltools", "numpy")
_OPTIONAL_LIBRARIES = ("ai-edge-litert", "openvino", "keras", "tf-keras")


@dataclass(frozen=True)
class Build:
    """What `build` and `convert` made."""

    folder: Path
    artifacts: dict[str, Path]
    """By target."""
    manifest: dict[str, Any]
    """The content of manifest.json."""
    parity: dict[str, Any]
    """The content of parity.json."""


@dataclass(frozen=True)
class Job:
    model: Model
    origin: Origin
    labels: tuple[str, ...]
    open_reference: Callable[[], Runner]
    sources: Sequence[Path] = ()
    """The user's own files, which must survive."""


@dataclass(frozen=True)
class Request:
    targets: Sequence[Format]
    parity: bool
    safe_names: bool
    image_input: bool
    progress: Progress


def produce(prepare: Callable[[], Job], request: Request, folder: Path) -> Build:
    with staged(folder) as staging:
        previous = _previous_build(staging)
        job = prepare()
        kept = _still_valid(previous, job, request, folder)
        outdated = [
            name
            for a in (previous.artifacts.values() if previous else ())
            if a not in kept.values()
            for name in a.files
        ]
        planned = [file.name for target in request.targets for file in target.files(_path(job, target, folder))]
        staging.refuse_to_overwrite(planned, outdated)
        _protect_sources(job, [folder / name for name in (*outdated, FAILED)])
        _check(job, request)
        reference = _record_reference(job, request)
        results, artifacts = [], {}
        for target in request.targets:
            result, artifact = _make(job, request, target, reference, staging.new)
            results.append(result)
            artifacts |= {target.name: artifact} if artifact else {}
        carried = [result for result in _previous_results(folder) if result.target in kept] if kept else []
        manifest = Manifest(
            **dict(job.origin), artifacts=kept | artifacts, notes=tuple(job.model.notes), libraries=_versions()
        )
        report = _report(job, reference, [*carried, *results])
        if (staging.new / FAILED).exists() or not artifacts:
            (staging.new / FAILED).mkdir(exist_ok=True)
            write_record(report, staging.new / FAILED / PARITY)
        # A build in which everything failed does not replace a good one.
        replaces = bool(artifacts) or previous is None or not previous.artifacts
        if replaces:
            write_record(manifest, staging.new / MANIFEST)
            write_record(report, staging.new / PARITY)
        staging.publish([FAILED, *(outdated if replaces else ())])
    paths = {name: folder / artifact.path for name, artifact in manifest.artifacts.items()}
    build = Build(folder, paths, manifest.model_dump(mode="json"), report.model_dump(mode="json"))
    if failed := [result for result in results if result.failed]:
        causes = "\n".join(f"  {result.target}: {result.cause}" for result in failed)
        raise CheckFailed(f"{job.origin.model} failed; see {folder / FAILED}\n{causes}", build)
    return build


def _path(job: Job, target: Format, folder: Path) -> Path:
    return folder / f"{job.origin.model}{target.suffix}"


def _previous_build(staging: Staging) -> Manifest | None:
    if (staging.folder / MANIFEST).is_file():
        try:
            return read_record(Manifest, staging.folder / MANIFEST)
        except ZooError as error:
            raise ZooError(f"{error}\nIt would be replaced. Remove it, or choose another --out.") from error
    staging.refuse_to_overwrite([MANIFEST, PARITY, FAILED], [])
    return None


def _previous_results(folder: Path) -> Sequence[ArtifactResult]:
    with contextlib.suppress(OSError, ZooError):
        return read_record(ParityReport, folder / PARITY).results
    return ()


def _still_valid(previous: Manifest | None, job: Job, request: Request, folder: Path) -> dict[str, Artifact]:
    """Return the artifacts of other targets that an earlier build of the very same model left here."""
    if previous is None or not previous.has_origin(job.origin):
        return {}
    others = {result.target for result in _previous_results(folder)} - {target.name for target in request.targets}
    paths = {name: [folder / file for file in artifact.files] for name, artifact in previous.artifacts.items()}
    return {
        name: artifact
        for name, artifact in previous.artifacts.items()
        if name in others
        and all(path.exists() for path in paths[name])
        and content_hash(paths[name]) == artifact.sha256
    }


def _protect_sources(job: Job, outdated: Sequence[Path]) -> None:
    for source in job.sources:
        if any(source.resolve().is_relative_to(path.resolve()) for path in outdated):
            raise ZooError(f"{source} is part of the build that this one would replace. Choose another --out.")


def _check(job: Job, request: Request) -> None:
    """Refuse what cannot be done, for every target at once, before anything is written."""
    if request.image_input:
        if not any(target.takes_images for target in request.targets):
            raise ZooError("--image-input is for the mlmodel and mlpackage targets.")
        if job.origin.preprocessing is None:
            raise ZooError("--image-input needs the scaling to build in. Give --mean and --std.")
    if job.model.quantized and (others := [t.name for t in request.targets if not t.holds_quantized]):
        raise ZooError(
            f"A quantised model converts to onnx only: {', '.join(others)} could not be checked against its integer "
            "arithmetic. For a float model with its weights, use `zoo build MODEL --weights FILE`."
        )
    refusals = []
    for target in request.targets:
        request.progress(f"Preparing {target.name}")
        try:
            target.module.check(job.model)
        except ZooError as error:
            refusals.append(error)
    if refusals:
        raise ZooError("\n".join(dict.fromkeys(map(str, refusals)))) from refusals[0]


def _record_reference(job: Job, request: Request) -> parity.Reference | None:
    if not request.parity:
        return None
    request.progress("Running the source")
    return parity.Reference.record(job.open_reference(), seeded_samples(job.origin.signature, job.origin.preprocessing))


def _card(job: Job, signature: Signature, image_input: bool) -> Card:
    origin = job.origin
    weights = origin.weights.origin.replace("\\", "/").rpartition("/")[2] if origin.weights.trained else UNTRAINED
    preprocessing = origin.preprocessing
    if image_input and preprocessing:
        pixels = TensorSpec(name=signature.inputs[0].name, shape=(1, preprocessing.depth, *preprocessing.size))
        outputs = tuple(s.model_copy(update={"shape": (s.shape[0] or 1, *s.shape[1:])}) for s in signature.outputs)
        signature = Signature(inputs=(pixels,), outputs=outputs)
        preprocessing = preprocessing.model_copy(update={"layout": "NCHW", "mean": (0.0,), "std": (1.0,)})
    return Card(
        model=origin.model,
        weights=weights,
        signature=signature,
        task=origin.task,
        preprocessing=preprocessing,
        labels=job.labels,
        built_in=origin.preprocessing if image_input else None,
    )


def _make(
    job: Job, request: Request, target: Format, reference: parity.Reference | None, folder: Path
) -> tuple[ArtifactResult, Artifact | None]:
    """One target's failure is its result: it does not lose the others."""
    path = _path(job, target, folder)
    names = target.stored_names(job.origin.signature, request.safe_names)
    card = _card(job, job.origin.signature.renamed(names), request.image_input and target.takes_images)
    verdict, runtime = parity.Verdict("skipped"), None
    try:
        request.progress(f"Writing {path.name}")
        target.module.write(job.model, path, card)
        if reference is not None:
            request.progress(f"Checking {path.name}")
            runner = open_runner(path)
            runtime, verdict = runner.runtime, _judge(job, reference, runner, card)
    except OSError:
        raise
    except Exception as error:
        verdict = parity.Verdict("error", message=summary(error))
    result = ArtifactResult(target=target.name, artifact=path.name, runtime=runtime, **vars(verdict))
    files = target.files(path)
    if result.failed:
        (folder / FAILED).mkdir(exist_ok=True)
        for file in filter(Path.exists, files):
            file.rename(folder / FAILED / f"{file.name}.failed")
        return result, None
    companions = tuple(file.name for file in files[1:])
    size, sha256 = total_size(files), content_hash(files)
    return result, Artifact(
        path=path.name, companions=companions, size=size, sha256=sha256, names=names, image_input=bool(card.built_in)
    )


def _judge(job: Job, reference: parity.Reference, runner: Runner, card: Card) -> parity.Verdict:
    if problem := parity.signature_problem(runner.signature, card.signature):
        return parity.Verdict("fail", message=problem)
    if job.model.quantized:
        from zoo.validation import quantized

        return quantized.compare(reference, runner)
    return parity.compare(reference, ImageInputRunner(runner, card.built_in) if card.built_in else runner)


def _report(job: Job, reference: parity.Reference | None, results: Sequence[ArtifactResult]) -> ParityReport:
    source = "the source file" if job.origin.source_format else "the definition before any pass"
    batches = ", ".join(str(len(x[0]) if x[0].ndim else 1) for x in reference.samples) if reference else ""
    return ParityReport(
        model=job.origin.model,
        reference=f"{source} ({reference.runner.runtime})" if reference else "none",
        inputs=f"seeded image-like data in batches of {batches}" if reference else "none",
        passed=all(result.status == "pass" for result in results),
        results=tuple(results),
    )


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in (*_LIBRARIES, *_OPTIONAL_LIBRARIES):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
