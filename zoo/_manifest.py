"""manifest.json. Fields may be added within a version; none is removed or changes meaning."""

from __future__ import annotations

import json
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, ValidationError

from zoo._errors import ZooError
from zoo._records import Preprocessing, Record, Signature, Task
from zoo._text import decode_text

MANIFEST, PARITY = "manifest.json", "parity.json"
UNTRAINED = "untrained"

Stored = TypeVar("Stored", bound=Record)


def _plain_name(name: str) -> str:
    if name in ("", "..") or any(kind(name).name != name for kind in (PurePosixPath, PureWindowsPath)):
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


class Artifact(Record):
    path: FileName
    companions: tuple[FileName, ...] = ()
    size: int
    sha256: str
    names: dict[str, str] = {}
    """The stored name of each input or output that does not have the signature's."""
    image_input: bool = False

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


class Manifest(Origin):
    format_version: Literal[1] = 1
    artifacts: dict[str, Artifact]
    """By target. Only those that did not fail."""
    notes: tuple[str, ...] = ()
    libraries: dict[str, str]

    def has_origin(self, origin: Origin) -> bool:
        def essence(record: Origin) -> Any:
            return record.model_dump(mode="json", include=set(Origin.model_fields), exclude={"weights": {"origin"}})

        return bool(essence(self) == essence(origin))


def read_record(kind: type[Stored], path: Path) -> Stored:
    try:
        document = json.loads(decode_text(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{path} is not valid JSON: {error}") from error
    version, known = (
        document.get("format_version") if isinstance(document, dict) else None,
        kind.model_fields["format_version"].default,
    )
    if isinstance(version, int) and version > known:
        raise ZooError(f"{path} has format version {version}, and this zoo reads up to {known}. Upgrade zoo.")
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise ZooError(f"{path} is not as zoo writes it: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def write_record(record: Record, path: Path) -> None:
    path.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
