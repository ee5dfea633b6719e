"""manifest.json. Fields may be added within a version; none is removed or changes meaning."""

from __future__ import annotations

import json
import re
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, ValidationError

from zoo._errors import ZooError
from zoo._files import replacing
from zoo._limits import read_small
from zoo._records import Precision, Preprocessing, Record, Signature, Task
from zoo._text import decode_text

MANIFEST, PARITY, EXPECTED = "manifest.json", "parity.json", "expected.npz"
BENCHMARK, TUNING, TUNED = "benchmark.json", "tuning.json", "tuned"
UNTRAINED = "untrained"

Stored = TypeVar("Stored", bound=Record)


def _plain_name(name: str) -> str:
    if (
        name in ("", "..")
        or re.search(r"[\x00-\x1f]", name)
        or any(kind(name).name != name for kind in (PurePosixPath, PureWindowsPath))
    ):
        raise ValueError(f"'{name}' is not a plain file name, so it could lead outside the folder")
    return name


FileName = Annotated[str, AfterValidator(_plain_name)]


class Weights(Record):
    origin: str
    """'untrained', or the path or URL that the weights came from."""
    trained: bool
    sha256: str
    moving_averages: int = 0
    """How many variables were taken from their moving average."""
    licence: str | None = None
    path: str | None = None
    """For a URL: where the download lay on the machine that built it."""
    priors: str | None = None
    """The path of the detector's priors."""

    @property
    def file_name(self) -> str:
        return self.origin.replace("\\", "/").rpartition("/")[2]


class Artifact(Record):
    path: FileName
    companions: tuple[FileName, ...] = ()
    size: int
    sha256: str
    names: dict[str, str] = {}
    """The stored name of each input or output that does not have the signature's."""
    image_input: bool = False
    precision: Precision = "fp32"
    expected_error: float | None = None
    """For fp16 and int8: its rms error on the samples of expected.npz, where it was built."""

    @property
    def files(self) -> list[str]:
        return [self.path, *self.companions]


class Origin(Record):
    """Everything that decides what a build computes."""

    model: str
    source_format: str | None = None
    """For a conversion, whose weights are its source file."""
    options: dict[str, Any] = {}
    weights: Weights
    signature: Signature
    task: Task | None = None
    preprocessing: Preprocessing | None = None

    @property
    def title(self) -> str:
        shown = {name: value for name, value in self.options.items() if not name.endswith("sha256")}
        shown |= {"size": "x".join(map(str, shown["size"]))} if "size" in shown else {}
        return self.model + f" ({', '.join(f'{name} {value}' for name, value in shown.items())})" * bool(shown)


class Manifest(Origin):
    format_version: Literal[1] = 1
    artifacts: dict[str, Artifact]
    """By target. Only those that did not fail."""
    expected_sha256: str | None = None
    """Of expected.npz: seeded inputs with the source's answers."""
    notes: tuple[str, ...] = ()
    libraries: dict[str, str]

    @property
    def files(self) -> list[str]:
        names = [name for artifact in self.artifacts.values() for name in artifact.files]
        return [*names, *([EXPECTED] if self.expected_sha256 else [])]

    def has_origin(self, origin: Origin) -> bool:
        def essence(record: Origin) -> Any:
            return record.model_dump(
                mode="json", include=set(Origin.model_fields), exclude={"weights": {"origin", "path", "priors"}}
            )

        return bool(essence(self) == essence(origin))


def read_json(path: Path, name: str | None = None) -> Any:
    if not path.is_file():
        raise ZooError(f"{path} does not exist.")
    try:
        return json.loads(decode_text(read_small(path)))
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{name or path} is not valid JSON: {error}") from error


def read_record(kind: type[Stored], path: Path, name: str | None = None) -> Stored:
    """`name` stands for the path in messages."""
    document = read_json(path, name)
    version, known = (
        document.get("format_version") if isinstance(document, dict) else None,
        kind.model_fields["format_version"].default,
    )
    if isinstance(version, int) and version > known:
        raise ZooError(f"{name or path} has format version {version}, and this zoo reads up to {known}. Upgrade zoo.")
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise ZooError(
            f"{name or path} is not as zoo writes it: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        ) from error


def write_record(record: Record, path: Path) -> None:
    with replacing(path) as unfinished:
        unfinished.write_bytes(record.model_dump_json(indent=2).encode() + b"\n")
