"""Results that were saved apart from their files. Each counts only for the bytes that were checked."""

from __future__ import annotations

import glob
import itertools
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from zoo._core.errors import ZooError
from zoo._core.files import content_hash, location_hash
from zoo.converters.formats import FORMATS
from zoo.converters.formats.detection import identify
from zoo.validation.accuracy.results import Evaluation, Loss
from zoo.validation.parity.results import ArtifactResult, ParityReport, Status

_NOT_CHECKED = "Parity was skipped. Build it again without --no-parity."
_CHANGED = "It has changed since it was checked. Check it again."


def of_file(result: ArtifactResult, target: str, path: Path) -> ArtifactResult:
    """Record which file was judged, so that a later report can tell whether it is still that."""
    return result.model_copy(update={"sha256": _hash_of(path, target), "location_hash": location_hash(path)})


def lowered(result: ArtifactResult, status: Status, why: str) -> ArtifactResult:
    return result.model_copy(update={"status": status, "message": f"{why} {result.message or ''}".strip()})


def checked_or_doubted(result: ArtifactResult) -> ArtifactResult:
    """A check that skips a file for want of a runtime says so. Without a reason, the file was never checked at all."""
    return (
        lowered(result, "inconclusive", _NOT_CHECKED) if result.status == "skipped" and not result.message else result
    )


def with_failed_gate(result: ArtifactResult, loss: Loss) -> ArtifactResult:
    why = f"It failed `zoo evaluate --max-loss` against {PureWindowsPath(loss.baseline).name}."
    return lowered(result, "fail", why).model_copy(update={"accuracy": loss})


class SavedResults:
    """`folder` is where they were saved, if in a file. `builds` are the current reports of the build folders."""

    def __init__(self, folder: Path | None, builds: Sequence[ParityReport]) -> None:
        self._folder = folder
        self._in_builds = {r.location_hash: r for build in builds for r in build.results if r.location_hash}

    def current(self, report: ParityReport) -> ParityReport | None:
        """A result of a file that has changed fails, unless a build speaks for that file now. None if none is left."""
        results = [
            lowered(result, "fail", _CHANGED) if self._has_changed(result) and not result.failed else result
            for result in map(checked_or_doubted, report.results)
            if not self._is_superseded(result)
        ]
        if report.results and not results and not report.refused:
            return None
        return report.model_copy(update={"results": tuple(results), "passed": report.with_results(results).passed})

    def failed_gates(self, evaluation: Evaluation) -> list[ParityReport]:
        """Only of files that are still the ones evaluated. A build has its own, perhaps later, record of a gate."""
        reports, by_name = [], {result.model: result for result in evaluation.results}
        for loss in (loss for loss in evaluation.losses if not loss.passed and loss.model in by_name):
            model = by_name[loss.model]
            result = ArtifactResult(
                target="accuracy",
                artifact=model.model,
                status="fail",
                sha256=model.sha256,
                location_hash=model.location_hash,
            )
            own = self._in_builds.get(model.location_hash or "")
            is_in_build = own and own.accuracy and not own.accuracy.passed
            if not (is_in_build or self._is_superseded(result) or self._has_changed(result)):
                reports.append(ParityReport.of(PureWindowsPath(model.model).name, [with_failed_gate(result, loss)]))
        return reports

    def _is_superseded(self, result: ArtifactResult) -> bool:
        own = self._in_builds.get(result.location_hash or "")
        return own is not None and own.sha256 != result.sha256

    def _has_changed(self, result: ArtifactResult) -> bool:
        """A file that is not found may well be on another machine, which is what saved results are for."""
        if not result.sha256 or result.location_hash in self._in_builds or not (path := self._find(result)):
            return False
        if result.target in FORMATS:
            return _hash_of(path, result.target) != result.sha256
        try:
            return _hash_of(path, identify(path)[0].name) != result.sha256
        except ZooError:  # A pipeline, whose hash is not that of a file.
            return False

    def _find(self, result: ArtifactResult) -> Path | None:
        """A report names no folders, so look in the likely ones for a path with the recorded hash."""
        name = PureWindowsPath(result.artifact).name
        if not result.location_hash:  # A build's own parity.json, without its manifest. A folder may be only its JSON.
            return path if name and self._folder and (path := self._folder / name).is_file() else None
        roots = dict.fromkeys([Path.cwd(), *([self._folder, self._folder.parent] if self._folder else [])])
        deeper = (path for depth in (1, 2) for root in roots for path in root.glob("*/" * depth + glob.escape(name)))
        paths = itertools.chain((root / result.artifact for root in roots), deeper if name else ())
        return next((path for path in paths if location_hash(path) == result.location_hash and path.exists()), None)


def _hash_of(path: Path, target: str) -> str | None:
    try:
        return content_hash(FORMATS[target].source_files(path))
    except OSError:
        return None
