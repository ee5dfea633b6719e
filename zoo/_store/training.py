"""The folder of `zoo train`: its record, and what an unfinished run keeps so that it can go on."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from zoo._core.errors import ZooError, abridge, blamed_on
from zoo._core.files import remove, replacing
from zoo._core.records import Array, Record
from zoo._store.json_files import read_record, write_record
from zoo._store.pipeline_file import PIPELINE
from zoo.validation.accuracy.pixel_error import PixelError

TRAINING = "training.json"
UNFINISHED = "unfinished"
MODEL_LABELLED = "model-labelled"
NETWORKS = ("locator", "pose")
_RUN = "run.json"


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
    """For each of the locator's maps: the usual length of its animal, as a share of the frame's longer side."""
    margin: float
    rotation: float
    mirror: tuple[int, ...] | None
    """For each part, the one whose place it takes in a mirror image."""
    locator_share: float
    """Of the time."""
    lanes: int
    """How many batches are worked on at once, for one step."""
    batch: int


class HeldOut(Record):
    against: Literal["labels", "teacher"]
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
    plan: Plan
    steps: dict[str, int]
    arithmetic: str
    machine: str
    seconds: float
    held_out: tuple[HeldOut, ...]
    held_out_pictures: tuple[str, ...]
    notes: tuple[str, ...]


class Run(Record):
    format_version: Literal[1] = 1
    request: dict[str, Any]
    seconds: float = 0.0
    """Of the budget, spent when it was last saved."""
    plan: Plan | None = None


class TrainingFolder:
    """pipeline.toml is written last, so a folder without one is never taken for a pipeline."""

    def __init__(self, path: Path) -> None:
        self.path, self._unfinished = path, path / UNFINISHED
        self.pipeline, self.model_labelled = path / PIPELINE, path / MODEL_LABELLED

    def checkpoint(self, network: str) -> Path:
        return self.path / f"{network}.safetensors"

    def inputs(self, network: str) -> Path:
        """Pictures as the network sees them, for `--samples` and `--calibration`."""
        return self.path / f"{network}-inputs.npy"

    def finished(self, request: dict[str, Any]) -> Training | None:
        """Return this request's finished run, if it is here. Another's is never replaced."""
        if not os.path.lexists(self.pipeline):
            return None
        if (self.path / TRAINING).is_file() and (
            done := read_record(Training, self.path / TRAINING)
        ).request == request:
            remove(self._unfinished)
            return done
        raise ZooError(f"{self.path} holds another pipeline, which would be lost. Choose another --out, or remove it.")

    def begin(self, request: dict[str, Any], restart: bool) -> Run:
        """Return the run to go on with, which may be a new one."""
        own = [self.path / TRAINING, self.model_labelled, self._unfinished]
        own += [path for name in NETWORKS for path in (self.path / name, self.checkpoint(name), self.inputs(name))]
        if not (self._unfinished / _RUN).is_file():
            if self._unfinished.is_dir() and not any(self._unfinished.glob("[!.]*")):
                own.remove(self._unfinished)  # Of a run that was killed as it began.
            if taken := [str(path) for path in own if os.path.lexists(path)]:
                raise ZooError(f"{abridge(taken, 3)} would be replaced. Choose another --out.")
        elif restart:
            for path in own:
                remove(path)
        elif (run := read_record(Run, self._unfinished / _RUN)).request == request:
            return run
        else:
            changed = [name for name in request if run.request.get(name) != request[name]]
            raise ZooError(
                f"{self.path} holds an unfinished run that differs in: {', '.join(changed)}. "
                "Repeat that command to finish it, or give --restart to discard it."
            )
        self.save(run := Run(request=request))
        return run

    def save(self, run: Run) -> None:
        write_record(run, self._unfinished / _RUN)

    def discard_if_empty(self) -> None:
        """A run that was refused before it made anything leaves nothing in the way of the corrected command."""
        if not self.model_labelled.exists() and not any(self._unfinished.glob("*.npz")):
            remove(self._unfinished)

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

    def finish(self) -> None:
        remove(self._unfinished)
