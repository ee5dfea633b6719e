"""tuning.json: the fastest way to run a build, for each machine that it was tuned on."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from zoo._core.files import content_hash
from zoo._core.machine import Machine, this_machine
from zoo._core.records import Precision, Record
from zoo._inference.runner import Settings
from zoo._store.build_folder import BuildFolder
from zoo._store.json_files import read_if_valid, read_record, write_record
from zoo._store.manifest import TUNED, TUNING, FileName
from zoo._store.overwriting import Earlier, check_replaceable, is_record
from zoo._store.staging import staged
from zoo.converters.formats.detection import identify
from zoo.validation.accuracy.results import Loss


class Trial(Record):
    artifact: FileName
    precision: Precision
    is_variant: bool = False
    """Whether tuning made it, in tuned/PRECISION of the build folder."""
    bf16: bool = False
    """Whether the runtime computes this fp32 file in bfloat16."""
    sha256: str
    runtime: str
    device: str
    threads: int
    milliseconds: float | None = None
    accuracy: Loss | None = None
    """What it loses against fp32, where labelled images were given."""
    dropped: str | None = None
    """Why it cannot be chosen."""

    def path(self, folder: Path) -> Path:
        return (folder / TUNED / self.precision if self.is_variant else folder) / self.artifact

    @property
    def settings(self) -> Settings:
        return Settings(self.threads, runtime=self.runtime, device=self.device, bf16=self.bf16)

    @property
    def arithmetic(self) -> str:
        return "bf16" if self.bf16 else self.precision


class Throughput(Record):
    """How the choice takes most inputs in a second."""

    streams: PositiveInt
    """Runs at once."""
    threads: NonNegativeInt
    """Of each."""
    batch: PositiveInt
    inputs_per_second: float


class Tuned(Record):
    machine: Machine
    artifacts: dict[str, str]
    """The SHA-256 of each target at the time. Once the build changes, the choice is ignored."""
    choice: Trial
    trials: tuple[Trial, ...]
    throughput: Throughput | None = None

    def is_of(self, build: BuildFolder) -> bool:
        current = {target: artifact.sha256 for target, artifact in build.manifest.artifacts.items()}
        return self.artifacts.items() <= current.items()

    def holds_for(self, build: BuildFolder) -> bool:
        """Whether the build and the chosen file are as they were."""
        if not self.is_of(build) or not self.choice.path(build.folder).exists():
            return False
        kind, path = identify(self.choice.path(build.folder))
        return content_hash(kind.files(path)) == self.choice.sha256


class Tuning(Record):
    format_version: Literal[1] = 1
    machines: dict[str, Tuned] = {}

    @property
    def variants(self) -> list[Precision]:
        """Those that were chosen on some machine."""
        return sorted({tuned.choice.precision for tuned in self.machines.values() if tuned.choice.is_variant})


def read_tuning(folder: Path) -> Tuning:
    return read_record(Tuning, folder / TUNING) if (folder / TUNING).exists() else Tuning()


_EARLIER = Earlier({TUNING: is_record(Tuning)})


def check_tuning_replaceable(folder: Path) -> None:
    check_replaceable(folder, [TUNING], _EARLIER, None)


def add_tuning(folder: Path, machines: dict[str, Tuned], overwrite: bool) -> None:
    """Those of other machines stay."""
    with staged(folder, overwrite, None) as staging:
        staging.check([TUNING], _EARLIER)
        write_record(Tuning(machines=readable_tuning(folder).machines | machines), staging.new / TUNING)
        staging.publish(_EARLIER)


def readable_tuning(folder: Path) -> Tuning:
    """For a command that is about to replace it."""
    return read_if_valid(Tuning, folder / TUNING) or Tuning()


def tuned_here(build: BuildFolder) -> Tuned | None:
    machines = read_tuning(build.folder).machines
    tuned = machines.get(this_machine().key) if machines else None
    return tuned if tuned and tuned.holds_for(build) else None
