"""index.json of a release. Fields may be added within a version; none is removed or changes meaning."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from zoo._core.errors import ZooError
from zoo._core.files import file_hash
from zoo._core.records import Record
from zoo._store.json_files import read_record
from zoo._store.manifest import FileName, Manifest
from zoo._store.overwriting import Earlier, has_hash
from zoo._store.tuned_choice import Tuning
from zoo.validation.accuracy.results import Accuracy
from zoo.validation.benchmark.results import BenchmarkReport
from zoo.validation.parity.results import ParityReport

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


def sums_text(index: Index, folder: Path) -> str:
    """Return SHA256SUMS for the index that lies in this folder."""
    sums = {asset.name: asset.sha256 for asset in index.assets} | {INDEX: file_hash(folder / INDEX)}
    return "".join(f"{sums[name]}  {name}\n" for name in sorted(sums))


def earlier_release(folder: Path, builds: Mapping[str, Manifest]) -> Earlier:
    """`builds` are those of the new release, by name."""
    try:
        index = read_record(Index, folder / INDEX)
    except ZooError:
        return Earlier()

    def agree(_: Path) -> bool:
        """An edit of either shows in the other."""
        return (folder / SUMS).read_bytes() == sums_text(index, folder).encode()

    files = {SUMS: agree, INDEX: agree} | {asset.name: has_hash(asset.sha256) for asset in index.assets}
    losses = (
        build.manifest.lost_to_all([builds[build.name]] if build.name in builds else [], f"the build {build.name}")
        for build in index.builds
    )
    return Earlier(files, next(filter(None, losses), None))
