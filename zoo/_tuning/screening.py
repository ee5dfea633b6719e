"""Checking each way to run a build, and timing it briefly. Each is tried in a worker, which a driver may crash."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo._build.loss_limit import LossCheck
from zoo._build.verifying.check import Check
from zoo._build.verifying.folder import FolderCheck
from zoo._core import workers
from zoo._core.errors import NotInstalled, ZooError, summary
from zoo._core.libraries import usable_cores
from zoo._core.records import Progress
from zoo._inference.opening import open_runner, ways_to_run
from zoo._inference.results.decoding import Decoder
from zoo._inference.runner import NoDevice, Settings
from zoo._inference.runtimes import DEVICES, RUNTIMES, can_be_timed
from zoo._store.build_folder import BuildFolder
from zoo._store.tuned_choice import Trial
from zoo.validation.accuracy.results import Loss
from zoo.validation.benchmark import subject
from zoo.validation.inputs.samples import InputFiles
from zoo.validation.parity.judge import Terms, judge

_SECONDS = 0.7
INCONCLUSIVE = "inconclusive"
"""How a trial's `dropped` starts where its check could not decide."""


@dataclass(frozen=True)
class Screening:
    images: InputFiles
    loss_check: LossCheck | None
    progress: Progress

    def trials(self, build: BuildFolder, is_variant: bool = False) -> Iterator[Trial]:
        devices = [device for device in DEVICES if device != "gpu"]
        for target, artifact in build.manifest.artifacts.items():
            ways = [way for device in devices for way in ways_to_run(target, Settings(device=device))]
            for way in ways if can_be_timed(target) else []:
                trial = Trial(
                    artifact=artifact.path,
                    precision=artifact.precision,
                    is_variant=is_variant,
                    sha256=artifact.sha256,
                    runtime=way.runtime or "",
                    device=way.device,
                    threads=0,
                )
                if not self.images and (doubt := build.doubt(target)) and not build.damage(target):
                    yield trial.model_copy(update={"dropped": f"{INCONCLUSIVE}: {doubt}"})
                    break
                yield from (plain := list(self._tried(build, target, trial)))
                has_passed = any(each.milliseconds for each in plain)
                if has_passed and (artifact.precision, way.device) == ("fp32", "cpu") and RUNTIMES[trial.runtime].bf16:
                    yield from self._tried(build, target, trial.model_copy(update={"bf16": True}))

    def _tried(self, build: BuildFolder, target: str, trial: Trial) -> Iterator[Trial]:
        path, way, cores = build.path(target).absolute(), trial.settings, usable_cores()
        check = _bf16_problem if trial.bf16 else _parity_problem
        try:
            with workers.borrowed() as worker:
                problem = worker.call(check, build.folder.absolute(), target, way, self.images.absolute())
                self.progress(f"Trying {trial.artifact} in {trial.arithmetic}, with {way.runtime} on {way.device}")
                if self.loss_check and not problem:
                    loss = worker.call(_loss_of, self.loss_check, path, way)
                    trial = trial.model_copy(update={"accuracy": loss})
                    problem = None if loss.passed else f"accuracy: {loss}"
                if problem:
                    yield trial.model_copy(update={"dropped": problem})
                    return
                for threads in sorted({1, max(cores // 2, 1), cores}) if way.device == "cpu" else [0]:
                    trial = trial.model_copy(update={"threads": threads})
                    milliseconds, _ = worker.call(time_briefly, path, trial.settings, None, _SECONDS)
                    yield trial.model_copy(update={"milliseconds": milliseconds})
        except (NoDevice, NotInstalled):
            return
        except (ZooError, RuntimeError) as error:
            yield trial.model_copy(update={"dropped": summary(error)})


def _parity_problem(folder: Path, target: str, settings: Settings, images: InputFiles) -> str | None:
    (result,) = FolderCheck(Check(settings), BuildFolder.open(folder)).run([target]).results
    if result.status == "inconclusive" and images:
        with contextlib.suppress(ZooError):  # The source is not on this machine.
            (result,) = FolderCheck(Check(settings, images), BuildFolder.open(folder)).run([target]).results
    kind = INCONCLUSIVE if result.status == "inconclusive" else "parity"
    return None if result.status == "pass" else f"{kind}: {result.cause}"


def _bf16_problem(folder: Path, target: str, settings: Settings, images: InputFiles) -> str | None:
    """It has 8 significant bits, so it is held to the gate of int8, against the same file in fp32."""
    build = BuildFolder.open(folder)
    rounding = open_runner(build.path(target), settings=settings)
    exact = open_runner(build.path(target), settings=dataclasses.replace(settings, bf16=False))
    signature, preprocessing = exact.signature, build.manifest.preprocessing
    reference = Check(exact.settings, images).record(exact, "fp32", signature, preprocessing, takes_pixels=False)
    reference = dataclasses.replace(reference, runner=None)
    decoder = Decoder.of(build.manifest.task, signature, preprocessing, exact.quantization)
    result = judge(reference, rounding, Terms(precision="int8", decoder=decoder, card=exact.card, is_own=True))
    return None if result.status == "pass" else f"gate: {result.cause}"


def _loss_of(check: LossCheck, path: Path, settings: Settings) -> Loss:
    return check(path.name, open_runner(path, settings=settings))


def time_briefly(path: Path, settings: Settings, batch: int | None, seconds: float) -> tuple[float, float]:
    """Return the median milliseconds of a run, and the runs a second."""
    try:
        subject.load(path, settings, batch)
        times, rate = subject.take_turn(seconds)
        return float(np.median(times)), rate
    finally:
        subject.unload()
