"""tuning.json: the fastest way to run a build, for each machine that it was tuned on."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from zoo._core.files import content_hash
from zoo._core.machine import Machine, this_machine
from zoo._core.records import Precision, Record
from zoo._inference.runner import Settings
from zoo._store.build_folder import BuildFolder
from zoo._store.json_files import read_record
from zoo._store.manifest import TUNED, TUNING, FileName
from zoo.converters.formats.detection import identify
from zoo.validation.accuracy.results import Loss


class Trial(Record):
    artifact: FileName
    precision: Precision
    is_variant: bool = False
    """Whether tuning made it, in tuned/PRECISION of the build folder."""
    sha256: str
    runtime: str
    device: str
    threads: int
    milliseconds: float | None = None
    accuracy: Loss | None = None
    """What it loses against fp32, where labelled pictures were given."""
    dropped: str | None = None
    """Why it cannot be chosen."""

    def path(self, folder: Path) -> Path:
        return (folder / TUNED / self.precision if self.is_variant else folder) / self.artifact

    @property
    def settings(self) -> Settings:
        return Settings(self.threads, runtime=self.runtime, device=self.device)


class Tuned(Record):
    machine: Machine
    artifacts: dict[str, str]
    """The SHA-256 of each target at the time. Once the build changes, the choice is ignored."""
    choice: Trial
    trials: tuple[Trial, ...]


class Tuning(Record):
    format_version: Literal[1] = 1
    machines: dict[str, Tuned] = {}


def read_tuning(folder: Path) -> Tuning:
    return read_record(Tuning, folder / TUNING) if (folder / TUNING).exists() else Tuning()


def tuned_choice(build: BuildFolder) -> Trial | None:
    machines = read_tuning(build.folder).machines
    tuned = machines.get(this_machine().key) if machines else None
    current = {target: artifact.sha256 for target, artifact in build.manifest.artifacts.items()}
    if tuned is None or not tuned.artifacts.items() <= current.items() or not tuned.choice.path(build.folder).exists():
        return None
    kind, path = identify(tuned.choice.path(build.folder))
    return tuned.choice if content_hash(kind.files(path)) == tuned.choice.sha256 else None
