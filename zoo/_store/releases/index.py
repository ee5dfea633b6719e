"""index.json of a release. Fields may be added within a version; none is removed or changes meaning."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from zoo._core.records import Record
from zoo._store.manifest import FileName, Manifest
from zoo._store.tuned_choice import Tuning
from zoo.validation.accuracy.results import Accuracy
from zoo.validation.benchmark.results import BenchmarkReport
from zoo.validation.results import ParityReport

INDEX, SUMS = "index.json", "SHA256SUMS"


class Asset(Record):
    name: FileName
    size: Annotated[int, Field(ge=0)]
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    archived: bool = False
    """A .tar.gz of the artifact's folder or files."""


class Released(Record):
    """One build. Its parity results and measurements name an asset by its target."""

    name: FileName
    licence: str
    assets: dict[str, Asset]
    """By target."""
    expected: Asset
    card: Asset
    manifest: Manifest
    """With the weights' origin and hash, and the SHA-256 of each artifact as unpacked."""
    parity: ParityReport
    benchmarks: BenchmarkReport | None = None
    accuracy: Accuracy | None = None
    """What `zoo evaluate` measured of these very artifacts."""
    tuning: Tuning | None = None
    """What `zoo tune` chose. A variant that it made is another build of the release, named NAME-PRECISION."""


class Index(Record):
    format_version: Literal[1] = 1
    builds: tuple[Released, ...]

    @property
    def assets(self) -> list[Asset]:
        return [asset for build in self.builds for asset in (*build.assets.values(), build.expected, build.card)]
