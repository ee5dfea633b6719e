"""One target of a build, as the cache keeps it."""

from __future__ import annotations

from typing import Literal

from zoo._core.records import Record
from zoo._store.manifest import Artifact, Origin
from zoo.validation.parity.results import ArtifactResult


class Exported(Record):
    format_version: Literal[1] = 1
    origin: Origin
    notes: tuple[str, ...]
    result: ArtifactResult
    artifact: Artifact | None
    """None if it failed."""
