"""The folder of `zoo train`: its record, and what an unfinished run keeps so that it can go on."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from zoo._core.errors import ZooError, blamed_on
from zoo._core.files import remove, replacing
from zoo._core.records import Array, Record
from zoo._pose.pipeline.pipeline_file import PIPELINE
from zoo._store.build_folder import is_unchanged_build
from zoo._store.json_files import read_record, write_record
from zoo._store.overwriting import RECEIPT_ONLY, Earlier, Proof, is_record
from zoo._store.staging import Staging
from zoo.validation.accuracy.pixel_error import PixelError

TRAINING = "training.json"
UNFINISHED = "unfinished"
MODEL_LABELLED = "model-labelled"
NETWORKS = ("locator", "pose")
Against: TypeAlias = Literal["labels", "teacher"]
"""People's labels, or a model's."""
_RUN, _EARLIER = "run.json", "earlier"
_OWN_WORK = re.compile(rf"(\.\d+\.)?(locator|pose)\.npz|\.\d+\.run\.json|labels|{MODEL_LABELLED}|{_EARLIER}")


class NetworkPlan(Record):
    """The hourglass's options. `size` is height and width."""

    size: tuple[int, int]
    width: float
    stacks: int
    parts: int

    def __str__(self) -> str:
        stacks = "1 stack" if self.stacks == 1 else f"{self.stacks} stacks"
        return f"{stacks} of width {self.width:g} on {self.size[0]}x{self.size[1]}"


class Plan(Record):
    """All that was derived from the labels, the budget and the machine."""

    pose: NetworkPlan
    locator: NetworkPlan | None
    """None where the animal fills the frame."""
    animal_sizes: tuple[float, ...]
    """With a locator: the usual side of an animal's box, as a share of the frame's longer side."""
    margin: float
    rotation: float
    upright_share: float = 0.0
    """Of the examples: those that are turned only a little, where the labels do not show whether there is an up."""
    mirror: tuple[int, ...] | None
    """For each part, the one whose place it takes in a mirror image."""
    mirror_obstacle: str | None = None
    """Why the labels allow no mirroring."""
    locator_share: float
    """Of the time."""
    lanes: int
    """How many batches are worked on at once, for one step."""
    batch: int


class HeldOut(Record):
    against: Against
    frames: int
    error: PixelError
    """In pixels, from the whole frame, by the written pipeline."""
    swapped_frames: int | None = None
    """Of several animals with names: the frames in which other names would fit better."""


class Training(Record):
    format_version: Literal[1] = 1
    request: dict[str, Any]
    """The options and the hashes of the data. The same request finds its run done."""
    model_labelled: bool
    frames: int
    """That it was trained on."""
    animals: tuple[str, ...] = ()
    """As the pipeline names them."""
    plan: Plan
    steps: dict[str, int]
    arithmetic: str
    machine: str
    seconds: float
    held_out: tuple[HeldOut, ...]
    held_out_pictures: tuple[str, ...]
    notes: tuple[str, ...]


class UnfinishedRun(Record):
    format_version: Literal[1] = 1
    request: dict[str, Any]
    seconds: float = 0.0
    """Of the budget, spent when it was last saved."""
    plan: Plan | None = None


def _differences(stored: Mapping[str, Any], request: Mapping[str, Any]) -> str:
    return ", ".join(name for name in request if stored.get(name) != request[name])


class TrainingFolder:
    """pipeline.toml is written last, so a folder without one is never taken for a pipeline."""

    def __init__(self, staging: Staging) -> None:
        self._staging, self.new, path = staging, staging.new, staging.folder
        self.path, self._unfinished = path, path / UNFINISHED
        self.pipeline, self.model_labelled = path / PIPELINE, path / MODEL_LABELLED

    def checkpoint(self, network: str) -> Path:
        return self.path / f"{network}.safetensors"

    def inputs(self, network: str) -> Path:
        """Images as the network sees them, for `--samples` and `--calibration`."""
        return self.path / f"{network}-inputs.npy"

    def _files(self) -> dict[str, Proof]:
        files = {PIPELINE: RECEIPT_ONLY, TRAINING: is_record(Training), MODEL_LABELLED: RECEIPT_ONLY}
        for name in NETWORKS:
            files |= {name: is_unchanged_build, self.checkpoint(name).name: RECEIPT_ONLY}
            files[self.inputs(name).name] = RECEIPT_ONLY
        return files

    def _training(self) -> Training | None:
        is_there = os.path.lexists(self.pipeline) and (self.path / TRAINING).is_file()
        return read_record(Training, self.path / TRAINING) if is_there else None

    def finished(self, request: dict[str, Any]) -> Training | None:
        """Return this request's finished run, if it is here."""
        if (done := self._training()) is None or done.request != request:
            return None
        self.finish()
        return done

    def begin(self, request: dict[str, Any], restart: bool, sources: Iterable[Path]) -> UnfinishedRun:
        """Return the run to go on with, which may be a new one. `sources` are the files that it reads."""
        files, has_run, loss = self._files(), (self._unfinished / _RUN).is_file(), None
        if os.path.lexists(self.pipeline):
            done = self._training()
            loss = "another pipeline" + (f" (it differs in: {_differences(done.request, request)})" if done else "")
        elif has_run and not restart:
            if (run := read_record(UnfinishedRun, self._unfinished / _RUN)).request == request:
                return run
            if not self._staging.overwrite:
                raise ZooError(
                    f"{self.path} holds an unfinished run that differs in: {_differences(run.request, request)}. "
                    "Repeat that command to finish it, or give --restart to discard it."
                )
        taken = [name for name in files if os.path.lexists(self.path / name)]
        # A run that was killed as it began leaves only hidden files.
        foreign = [UNFINISHED] if not has_run and any(self._unfinished.glob("[!.]*")) else []
        self._staging.protect(sources, [*taken, *foreign])
        self._staging.check([*taken, *foreign], Earlier(files if has_run else {}, loss))
        self._clear_work()
        self.save(run := UnfinishedRun(request=request))
        for name in taken:
            (self._unfinished / _EARLIER).mkdir(exist_ok=True)
            (self.path / name).rename(self._unfinished / _EARLIER / name)
        return run

    def publish(self) -> None:
        """Move what was written to `new` into place."""
        self._staging.publish(Earlier(self._files()))

    def save(self, run: UnfinishedRun) -> None:
        write_record(run, self._unfinished / _RUN)

    def discard_if_empty(self) -> None:
        """A run that was refused before it made anything leaves the folder as it found it."""
        if self.model_labelled.exists() or any(self._unfinished.glob("*.npz")):
            return
        if (self._unfinished / _EARLIER / PIPELINE).exists():
            for path in list((self._unfinished / _EARLIER).iterdir()):
                path.rename(self.path / path.name)
        self.finish()

    def save_state(self, network: str, state: Mapping[str, Any]) -> None:
        with replacing(self._unfinished / f"{network}.npz") as unfinished:
            np.savez(unfinished, **state)

    def state(self, network: str) -> dict[str, Array] | None:
        if not (path := self._unfinished / f"{network}.npz").is_file():
            return None
        with blamed_on(f"Cannot go on from {path}; --restart discards it"), np.load(path) as arrays:
            return dict(arrays)

    def scratch(self, name: str) -> Path:
        """An empty folder for what is moved into place once it is whole."""
        remove(path := self._unfinished / name)
        path.mkdir()
        return path

    def _clear_work(self) -> None:
        for path in list(self._unfinished.glob("*")):
            if _OWN_WORK.fullmatch(path.name):
                remove(path)

    def finish(self) -> None:
        if (self._unfinished / _RUN).is_file():
            self._clear_work()
            (self._unfinished / _RUN).unlink()
            with contextlib.suppress(OSError):
                self._unfinished.rmdir()
