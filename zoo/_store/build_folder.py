"""A build folder: its manifest, its artifacts and their checksums."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo._core.errors import CheckFailed, ZooError, abridge
from zoo._core.files import content_hash, file_hash, is_litter
from zoo._store.json_files import read_if_valid, read_record, write_record
from zoo._store.manifest import EXPECTED, MANIFEST, PARITY, Manifest
from zoo._store.overwriting import RECEIPT, Earlier, Proof, check_replaceable, has_hash, is_record, read_receipt
from zoo._store.staging import Staging
from zoo._store.usage_notes import README, is_own_readme, write_readme
from zoo.validation.parity.results import ArtifactResult, ParityReport

FAILED = "failed-parity"


def doubt_of(result: ArtifactResult) -> str | None:
    return (result.cause or "Its check could not decide.") if result.status == "inconclusive" else None


def is_build_folder(path: Path) -> bool:
    """Where case does not matter, an .mlpackage seems to have a manifest.json too."""
    return (path / MANIFEST).is_file() and not (path / "Data" / "com.apple.CoreML").is_dir()


@dataclass(frozen=True)
class BuildFolder:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> BuildFolder:
        if not is_build_folder(folder):
            cause = f"is not a build folder: it has no {MANIFEST}" if folder.exists() else "does not exist"
            inside = [str(path.parent) for path in sorted(folder.glob(f"*/{MANIFEST}"))]
            remedy = f" Name one of those in it: {abridge(inside)}." if inside else ""
            raise ZooError(f"{folder} {cause}.{remedy}")
        manifest = read_record(Manifest, folder / MANIFEST)
        if not manifest.artifacts:
            raise ZooError(f"The build in {folder} failed, and holds no artifact.")
        return cls(folder, manifest)

    def path(self, target: str) -> Path:
        return self.folder / self.manifest.artifacts[target].path

    def files(self, target: str) -> list[Path]:
        return [self.folder / name for name in self.manifest.artifacts[target].files]

    def damage(self, target: str) -> str | None:
        if missing := [file for file in self.files(target) if not file.exists()]:
            return f"{missing[0]} is missing."
        if content_hash(self.files(target)) != self.manifest.artifacts[target].sha256:
            return f"{self.path(target)} has changed since it was built: its SHA-256 is not the manifest's."
        return None

    def result(self, target: str) -> ArtifactResult | None:
        """Return what parity.json says of this very artifact. None if that is missing, or is of another build."""
        report, artifact = read_if_valid(ParityReport, self.folder / PARITY), self.manifest.artifacts[target]
        result = next((each for each in report.results if each.target == target), None) if report else None
        if report is None or result is None:
            return None
        if report.source_ids and self.manifest.weights.sha256 not in report.source_ids:
            return None
        if result.sha256:
            return result if result.sha256 == artifact.sha256 else None
        # Earlier releases stored no hash with a result.
        written = read_receipt(self.folder).get(PARITY)
        is_own = written is None or written == file_hash(self.folder / PARITY)
        is_alike = (report.model, result.artifact) == (self.manifest.model, artifact.path)
        return result if result.failed or (is_own and is_alike) else None

    def doubt(self, target: str) -> str | None:
        """Return why the build found this artifact inconclusive. Earlier releases say so only in parity.json."""
        if doubt := self.manifest.artifacts[target].doubt:
            return doubt
        result = self.result(target)
        return doubt_of(result) if result else None

    def expected(self) -> Path | None:
        """Return the file of the source's stored outputs."""
        path = self.folder / EXPECTED
        if self.manifest.expected_sha256 is None or not path.is_file():
            return None
        if file_hash(path) != self.manifest.expected_sha256:
            raise CheckFailed(f"{path} has changed since it was built: its SHA-256 is not the manifest's.")
        return path


@dataclass(frozen=True)
class Build:
    """A build folder, as `build`, `convert` or `pull` left it."""

    folder: Path
    artifacts: dict[str, Path]
    """By target."""
    manifest: dict[str, Any]
    """The content of manifest.json."""
    parity: dict[str, Any]
    """The content of parity.json."""


def as_build(folder: Path, manifest: Manifest, report: ParityReport) -> Build:
    paths = {name: folder / artifact.path for name, artifact in manifest.artifacts.items()}
    return Build(folder, paths, manifest.model_dump(mode="json"), report.model_dump(mode="json"))


def previous_build(folder: Path) -> Manifest | None:
    """Without the artifacts that were deleted. None also where manifest.json is not zoo's."""
    if not (manifest := read_if_valid(Manifest, folder / MANIFEST)):
        return None
    present = {t: a for t, a in manifest.artifacts.items() if any((folder / name).exists() for name in a.files)}
    return manifest.model_copy(update={"artifacts": present})


def build_files(folder: Path, manifest: Manifest | None) -> dict[str, Proof]:
    """Return the files of the build that is there."""
    if manifest is None:
        # Where every target was refused, the record of that is all there is.
        report = read_if_valid(ParityReport, folder / PARITY)
        return {PARITY: is_record(ParityReport)} if report and report.refused and not report.results else {}
    files = {MANIFEST: is_record(Manifest), PARITY: is_record(ParityReport), FAILED: _holds_only_failures}
    for artifact in manifest.artifacts.values():
        files |= dict.fromkeys(artifact.files, has_hash(artifact.sha256, *(folder / name for name in artifact.files)))
    return files | {EXPECTED: has_hash(manifest.expected_sha256), README: is_own_readme}


def is_unchanged_build(folder: Path) -> bool:
    """Raises unless the folder holds a build as zoo wrote it, and nothing else."""
    names = [path.name for path in folder.iterdir() if path.name != RECEIPT and not is_litter(path.name)]
    check_replaceable(folder, names, Earlier(build_files(folder, previous_build(folder))))
    return True


def publish_build(
    staging: Staging, manifest: Manifest, previous: Manifest | None, outdated: Iterable[str] = ()
) -> None:
    """Write the manifest and the README, and put the new build in the previous one's place."""
    write_record(manifest, staging.new / MANIFEST)
    if manifest.artifacts:
        write_readme(manifest, staging)
    earlier = Earlier(build_files(staging.folder, previous), previous.lost_to(manifest) if previous else None)
    unused = set(previous.files if previous else ()) - set(manifest.files)
    staging.publish(earlier, [*outdated, *unused], [*manifest.files, README])


def _holds_only_failures(folder: Path) -> bool:
    return all(path.suffix == ".failed" or path.name == PARITY or is_litter(path.name) for path in folder.iterdir())
