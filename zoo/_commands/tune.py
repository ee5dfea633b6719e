"""`zoo.tune`: finding the fastest way to run a build on this machine, among those that pass parity."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from zoo._commands.calibration import Calibration
from zoo._commands.checking.check import Check
from zoo._commands.checking.folder import FolderCheck
from zoo._commands.convert import convert
from zoo._commands.options import (
    LossOptions,
    PathLike,
    TuneOptions,
)
from zoo._commands.scoring.loss_limit import LossCheck, LossLimit
from zoo._core import workers
from zoo._core.errors import CheckFailed, NotInstalled, ZooError, summary
from zoo._core.libraries import quiet, usable_cores
from zoo._core.machine import this_machine
from zoo._core.options import takes
from zoo._core.records import Precision, Progress
from zoo._inference.opening import open_runner, ways_to_run
from zoo._inference.runner import NoDevice, Settings
from zoo._inference.runtimes import DEVICES, can_be_timed
from zoo._store.build_folder import BuildFolder
from zoo._store.json_files import write_record
from zoo._store.manifest import TUNED, TUNING
from zoo._store.tuned_choice import Trial, Tuned, read_tuning
from zoo.validation.accuracy.results import Loss
from zoo.validation.benchmark import statistics, subject
from zoo.validation.benchmark.contest import Contender, run_contest
from zoo.validation.samples import InputFiles

_FINALISTS, _WITHIN = 3, 1.3
_SCREENING_SECONDS = 0.7


class _Screening(NamedTuple):
    pictures: InputFiles
    loss_check: LossCheck | None
    progress: Progress


@takes(TuneOptions)
def tune(folder: PathLike, *, progress: Progress | None = None, **options: Unpack[TuneOptions]) -> dict[str, Any]:
    """Try each runtime, device, precision and thread count, and record the fastest for `load` and `zoo run`.

    With `calibration` pictures, int8 is tried too. With labelled `data`, what loses more than `max_loss` against fp32
    is dropped. Returns this machine's entry of tuning.json.
    """
    progress = progress or (lambda _: None)
    build = BuildFolder.open(Path(folder).expanduser())
    tuning, calibration = read_tuning(build.folder), Calibration.parse(options)
    limit = LossLimit.parse(options, options["bit_depth"])
    if build.expected() is None:
        raise ZooError(f"{build.folder} was built without parity, so nothing can be checked. Build it again.")
    with quiet(), calibration.files_for(build.manifest.signature, progress) as pictures:
        for note in pictures.notes:
            progress(note)
        loss_check = _loss_check(build, limit, pictures, progress) if limit else None
        screening = _Screening(pictures, loss_check, progress)
        trials = list(_screen(build, False, screening))
        has_gpu = any(trial.device != "cpu" and not trial.dropped for trial in trials)
        wanted: dict[Precision, bool] = {"fp16": has_gpu, "int8": bool(pictures)}
        for precision in filter(wanted.__getitem__, wanted):
            trials += _screen_variant(build, precision, screening, options)
        running = sorted((trial for trial in trials if trial.milliseconds), key=lambda trial: trial.milliseconds or 0)
        if not running:
            causes = "".join(f"\n  {t.artifact} in {t.runtime} on {t.device}: {t.dropped}" for t in trials)
            raise CheckFailed(f"Nothing in {build.folder} passes parity and can be timed on this machine.{causes}")
        finalists = [
            t for t in running[:_FINALISTS] if (t.milliseconds or 0) < _WITHIN * (running[0].milliseconds or 0)
        ]
        if len(finalists) > 1:
            contenders = [Contender(trial.path(build.folder), trial.settings) for trial in finalists]
            run_contest(contenders, 3, 2.0, False, progress)
            medians = [statistics.summarize(contender.turn_medians).median for contender in contenders]
            trials = [trial for trial in trials if trial not in finalists]
            finalists = [t.model_copy(update={"milliseconds": m}) for t, m in zip(finalists, medians, strict=True)]
            trials += finalists
    tuned = Tuned(
        machine=this_machine(),
        artifacts={target: artifact.sha256 for target, artifact in build.manifest.artifacts.items()},
        choice=min(finalists, key=lambda trial: trial.milliseconds or 0),
        trials=tuple(sorted(trials, key=lambda trial: trial.milliseconds or np.inf)),
    )
    machines = tuning.machines | {this_machine().key: tuned}
    write_record(tuning.model_copy(update={"machines": machines}), build.folder / TUNING)
    return tuned.model_dump(mode="json")


def _fp32_artifact(build: BuildFolder) -> Path | None:
    artifacts = build.manifest.artifacts
    sources = [t for t in ("onnx", "pb", "savedmodel", "tflite") if t in artifacts and artifacts[t].precision == "fp32"]
    return build.path(sources[0]) if sources and not build.damage(sources[0]) else None


def _loss_check(build: BuildFolder, limit: LossLimit, pictures: InputFiles, progress: Progress) -> LossCheck:
    if (source := _fp32_artifact(build)) is None:
        raise ZooError(f"--max-loss needs an fp32 artifact to compare with. Build {build.folder} for onnx in fp32.")
    progress(f"Running {source.name} on {limit.labels.name}")
    return limit.check_against(source.name, open_runner(source), pictures.paths)


def _screen_variant(
    build: BuildFolder, precision: Precision, screening: _Screening, options: TuneOptions
) -> list[Trial]:
    """Variants are conversions of an fp32 artifact, gated like any other."""
    pictures, _, progress = screening
    if (source := _fp32_artifact(build)) is None:
        progress(f"No fp32 artifact to make {precision} from")
        return []
    out = build.folder / TUNED / precision
    on_labels: Any = {name: options.get(name) for name in LossOptions.__annotations__}
    try:
        convert(
            source,
            "onnx",
            precision=precision,
            calibration=pictures.paths,
            bit_depth=pictures.bit_depth,
            out=out,
            progress=progress,
            **on_labels,
        )
    except CheckFailed as error:
        cause = str(error).rpartition("\n")[2].strip()
        return [
            Trial(
                artifact=source.name,
                precision=precision,
                sha256="",
                runtime="onnxruntime",
                device="cpu",
                threads=0,
                dropped=cause,
            )
        ]
    return list(_screen(BuildFolder.open(out), True, screening))


def _screen(build: BuildFolder, is_variant: bool, screening: _Screening) -> Iterator[Trial]:
    (pictures, loss_check, progress), cores = screening, usable_cores()
    for target, artifact in build.manifest.artifacts.items():
        devices = [device for device in DEVICES if device != "gpu"] if can_be_timed(target) else []
        for way in (way for device in devices for way in ways_to_run(target, Settings(device=device))):
            trial = Trial(
                artifact=artifact.path,
                precision=artifact.precision,
                is_variant=is_variant,
                sha256=artifact.sha256,
                runtime=way.runtime or "",
                device=way.device,
                threads=0,
            )
            try:
                with workers.borrowed() as worker:
                    problem = worker.call(_parity_problem, build.folder.absolute(), target, way, pictures.absolute())
                    progress(f"Trying {artifact.path} in {way.runtime} on {way.device}")
                    if loss_check and not problem:
                        loss = worker.call(_loss_of, loss_check, build.path(target).absolute(), way)
                        trial = trial.model_copy(update={"accuracy": loss})
                        problem = None if loss.passed else f"accuracy: {loss}"
                    if problem:
                        yield trial.model_copy(update={"dropped": problem})
                        continue
                    for threads in sorted({1, max(cores // 2, 1), cores}) if way.device == "cpu" else [0]:
                        trial = trial.model_copy(update={"threads": threads})
                        time = worker.call(_quick_time, build.path(target).absolute(), trial.settings)
                        yield trial.model_copy(update={"milliseconds": time})
            except (NoDevice, NotInstalled):
                continue
            except (ZooError, RuntimeError) as error:
                yield trial.model_copy(update={"dropped": summary(error)})


def _parity_problem(folder: Path, target: str, settings: Settings, pictures: InputFiles) -> str | None:
    (result,) = FolderCheck(Check(settings), BuildFolder.open(folder)).run([target]).results
    if result.status == "inconclusive" and pictures:
        with contextlib.suppress(ZooError):  # The source is not on this machine.
            (result,) = FolderCheck(Check(settings, pictures), BuildFolder.open(folder)).run([target]).results
    return None if result.status == "pass" else f"parity: {result.cause}"


def _loss_of(check: LossCheck, path: Path, settings: Settings) -> Loss:
    return check(path.name, open_runner(path, settings=settings))


def _quick_time(path: Path, settings: Settings) -> float:
    try:
        subject.load(path, settings, None)
        return float(np.median(subject.take_turn(_SCREENING_SECONDS)[0]))
    finally:
        subject.unload()
