"""One run of `zoo train`: plan, train each network, build, and measure. Any step may be where it goes on from."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError, abridge
from zoo._core.files import content_hash
from zoo._core.libraries import quiet
from zoo._core.machine import this_machine
from zoo._core.records import Progress
from zoo._inference.runner import Settings
from zoo._models.weights import WeightsRequest
from zoo._pose.pipeline.loading import open_pipeline
from zoo._pose.pipeline.pipeline_file import PIPELINE, write_pipeline
from zoo._pose.training import delivery, held_out
from zoo._pose.training.dataset import Dataset, Splits
from zoo._pose.training.examples import examples_for
from zoo._pose.training.fitting import Budget, Clock, fit
from zoo._pose.training.folder import TRAINING, Against, HeldOut, Plan, Training, TrainingFolder, UnfinishedRun
from zoo._pose.training.planning import SIDE_STEP, Resources, make_plan
from zoo._pose.training.start import Start, read_start
from zoo._store.json_files import write_record
from zoo._store.staging import staged
from zoo.architectures.options import Options
from zoo.validation.accuracy.labelled import LabelledPoses

_MOST_MINUTES = 7 * 24 * 60
_MOST_SIDE = 1024
_TEACHER_SHARE = 0.3
"""Of the budget, at most, for finding and labelling frames."""
_SECONDS_TO_BUILD = 6
"""What is kept back for each network and target, at most a third of the budget."""
_FURTHER_TRAINING_RATE = 0.1
_SAVED_INPUTS = 96
_FEW_EXAMPLES = 4000
_MANY_SWAPS = 0.1


def check_request(minutes: float, steps: int | None, seed: int, rotation: float | None, asked: Options) -> None:
    if not 0 < minutes <= _MOST_MINUTES:
        raise ZooError(f"--minutes must be above 0 and at most {_MOST_MINUTES}, not {minutes:g}.")
    if seed < 0 or (steps is not None and steps < 1):
        raise ZooError("--seed must be 0 or more, and --steps 1 or more.")
    if rotation is not None and not 0 <= rotation <= 180:
        raise ZooError(f"--rotation is in degrees, from 0 to 180, not {rotation:g}.")
    if any(side % SIDE_STEP or side > _MOST_SIDE for side in asked.size):
        raise ZooError(
            f"For training, --size takes multiples of {SIDE_STEP} up to {_MOST_SIDE}, such as 128 or 192x256."
        )


@dataclass(frozen=True)
class TrainingJob:
    dataset: Dataset
    weights: WeightsRequest
    asked: Options
    targets: list[str]
    minutes: float
    steps: int | None
    seed: int
    rotation: float | None
    mirror: bool
    bf16: bool
    threads: int
    bit_depth: int | None
    progress: Progress
    build: Callable[..., object]
    """`zoo.build`, which lies in a layer above."""

    def request(self) -> dict[str, Any]:
        """Return what makes a run the same, as training.json records it."""
        request = dict(self.dataset.identity)
        for name in ("minutes", "steps", "seed", "rotation", "mirror", "targets", "bit_depth"):
            request[name] = getattr(self, name)
        request |= {
            "stacks": self.asked.stacks or None,
            "width": self.asked.width or None,
            "size": list(self.asked.size),
        }
        return request | {"weights": content_hash(self.weights.files) if self.weights.files else None}


def train_into(out: Path, job: TrainingJob, clock: Clock, restart: bool, overwrite: bool) -> dict[str, Any]:
    """Train, or go on training, unless `out` holds this run already. Return its record and its pipeline's path."""
    request = job.request()
    with staged(out, overwrite) as staging, quiet():
        folder = TrainingFolder(staging)
        if training := folder.finished(request):
            job.progress(f"{folder.path} holds this very run, finished")
        else:
            run = folder.begin(request, restart, [*job.dataset.files, *job.weights.files])
            try:
                training = Trainer(job, folder, run, clock).train()
            except BaseException:
                folder.discard_if_empty()
                raise
    return {"pipeline": str(folder.pipeline), **training.model_dump(mode="json")}


class Trainer:
    def __init__(self, job: TrainingJob, folder: TrainingFolder, run: UnfinishedRun, clock: Clock) -> None:
        self._job, self._folder, self._run, self._clock = job, folder, run, clock
        self._budget, self._notes = 60 * job.minutes, list[str]()

    def train(self) -> Training:
        from zoo._pose.training import learner

        job, clock = self._job, self._clock
        if self._run.seconds:
            clock.go_on_from(self._run.seconds)
            self._notes.append(f"Resumed after {self._run.seconds:.0f} seconds.")
        splits = job.dataset.splits(self._folder, Settings(job.threads), self._teacher_has_time, job.progress)
        labels, has_gpu = splits.training, learner.has_gpu()
        start = read_start(job.weights, job.asked, len(labels.parts), has_gpu)
        resources = Resources(job.minutes, job.threads, has_gpu)
        plan = self._run.plan or make_plan(labels, resources, start.options, job.rotation, job.mirror)
        self._save(plan=plan)
        names = ["locator", "pose"] if plan.locator else ["pose"]
        end = self._budget - min(_SECONDS_TO_BUILD * len(names) * len(job.targets), self._budget / 3)
        steps = {name: self._train_network(name, splits, plan, start, end) for name in names}
        for name in names:
            job.progress(f"Building and checking the {name} network")
            parts = labels.parts if name == "pose" else ()
            delivery.build_network(job.build, self._folder, name, job.targets, parts)
        errors = self._measure(splits, labels, plan)
        if confused := [held for held in errors if (held.swapped_frames or 0) > _MANY_SWAPS * held.frames]:
            self._notes.append(
                f"{abridge(labels.animals)} were taken for each other in {confused[0].swapped_frames} of "
                f"{confused[0].frames} held-out frames, so they count as looking alike and get neutral names."
            )
            errors = self._measure(splits, labels := replace(labels, has_identities=False), plan)
        pipeline = delivery.describe(labels, plan, splits.model_labelled, Path())
        training = Training(
            request=self._run.request,
            model_labelled=splits.model_labelled,
            frames=len(labels.frames),
            animals=tuple(animal.name for animal in pipeline.animals),
            plan=plan,
            steps=steps,
            arithmetic=learner.arithmetic(plan.pose, job.bf16),
            machine=str(this_machine()),
            seconds=round(clock.seconds, 1),
            held_out=errors,
            held_out_pictures=tuple(str(frame.image) for frame in splits.held.frames) if splits.held else (),
            notes=(*splits.notes, *start.notes, *self._notes, *_warnings(plan, steps, bool(start.variables))),
        )
        write_record(training, self._folder.new / TRAINING)
        self._folder.publish()
        write_pipeline(pipeline, self._folder.new / PIPELINE)
        self._folder.publish()
        self._folder.finish()
        return training

    def _teacher_has_time(self) -> bool:
        return self._job.steps is not None or self._clock.seconds < _TEACHER_SHARE * self._budget

    def _save(self, **changes: Any) -> None:
        self._run = self._run.model_copy(update={"seconds": self._clock.seconds, **changes})
        self._folder.save(self._run)

    def _train_network(self, name: str, splits: Splits, plan: Plan, start: Start, end: float) -> int:
        """Return its number of steps."""
        from zoo._pose.training.learner import Learner

        job, state = self._job, self._folder.state(name)
        done = float(state["done"]) if state else 0.0
        if state and done >= 1 and self._folder.checkpoint(name).is_file():
            return int(state["steps"])
        network, variables = plan.pose, start.variables
        if name == "locator" and plan.locator:
            # Its share of the time that is left, less what it has had.
            share = plan.locator_share * (1 - done) / (1 - plan.locator_share * done)
            network, variables, end = plan.locator, {}, self._clock.seconds + share * (end - self._clock.seconds)
        job.progress(f"Training the {name} network: {network}")
        examples = examples_for(name, splits.training, plan, job.bit_depth)
        inputs = examples.plain(_SAVED_INPUTS)

        def save(learned: dict[str, Any]) -> None:
            self._folder.save_state(name, learned)
            self._save()

        def report(text: str) -> None:
            job.progress(f"Training the {name} network: {text}")

        with contextlib.closing(
            Learner(network.model_copy(update={"size": examples.size}), (job.seed, len(name)), variables, job.bf16)
        ) as learner:
            if state:
                learner.restore(state)
            rate = _FURTHER_TRAINING_RATE if variables else 1.0
            fit(learner, examples, plan, Budget(self._clock, end, job.steps), done, rate, save, report)
            delivery.save_checkpoint(self._folder, name, learner.variables(), inputs)
            return learner.steps

    def _measure(self, splits: Splits, labels: LabelledPoses, plan: Plan) -> tuple[HeldOut, ...]:
        job = self._job
        job.progress("Measuring the error on frames that were held out")
        described = delivery.describe(labels, plan, splits.model_labelled, self._folder.path)
        pipeline, sets = open_pipeline(described, Settings(job.threads)), list[tuple[Against, LabelledPoses]]()
        if splits.held:
            sets += [("teacher", splits.held)] if splits.is_taught else held_out.by_labeller(splits.held).items()
        if splits.test:
            sets += held_out.by_labeller(splits.test).items()
        return tuple(held_out.measure(pipeline, frames, against, job.bit_depth) for against, frames in sets)


def _warnings(plan: Plan, steps: dict[str, int], had_a_start: bool) -> list[str]:
    notes = []
    if not had_a_start and (seen := steps["pose"] * plan.lanes * plan.batch) < _FEW_EXAMPLES:
        notes.append(f"The pose network saw only {seen} examples, too few to learn well. Give it more time.")
    if plan.mirror_obstacle:
        notes.append(f"Examples were not mirrored: {plan.mirror_obstacle}.")
    if plan.upright_share:
        notes.append(
            "The labels do not show whether the animals are seen from above, so half of the examples were turned by "
            "any angle. --rotation 180 suits a view from above, and --rotation 20 one from the side."
        )
    return notes
