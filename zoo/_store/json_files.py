"""Reading and writing a stored record, with its format's version checked."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from zoo._core.errors import ZooError
from zoo._core.files import replacing
from zoo._core.limits import TEXT_BYTES, read_small
from zoo._core.records import Record
from zoo._core.text import decode_text

Stored = TypeVar("Stored", bound=Record)


def read_json(path: Path, name: str | None = None, limit: int = TEXT_BYTES) -> Any:
    if not path.is_file():
        raise ZooError(f"{path} does not exist.")
    try:
        return json.loads(decode_text(read_small(path, limit)))
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{name or path} is not valid JSON: {error}") from error


def read_record(kind: type[Stored], path: Path, name: str | None = None, limit: int = TEXT_BYTES) -> Stored:
    """`name` stands for the path in messages, and `limit` is in bytes."""
    document = read_json(path, name, limit)
    version = document.get("format_version") if isinstance(document, dict) else None
    known = kind.model_fields["format_version"].default
    if isinstance(version, int) and version > known:
        raise ZooError(f"{name or path} has format version {version}, and this zoo reads up to {known}. Upgrade zoo.")
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise ZooError(
            f"{name or path} is not as zoo writes it: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        ) from error


def read_if_valid(kind: type[Stored], path: Path) -> Stored | None:
    """Return None for a file that is missing, or is not such a record."""
    try:
        return read_record(kind, path)
    except ZooError:
        return None


def write_record(record: Record, path: Path) -> None:
    with replacing(path) as unfinished:
        unfinished.write_bytes(record.model_dump_json(indent=2).encode() + b"\n")
