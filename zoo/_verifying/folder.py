"""A build folder against its source.

The stored answers are enough to pass. The source itself is opened for other inputs, and to locate a fault.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable

from zoo._builds import BuildFolder
from zoo._errors import NotInstalled, ZooError
from zoo._libraries import not_installed
from zoo._manifest import Artifact
from zoo._verifying.check import Check
from zoo.validation.precision_gate import open_as_judged
from zoo.validation.recording import Reference
from zoo.validation.results import ArtifactResult, ParityReport
from zoo.validation.runners.base import NoDevice, Runner
from zoo.validation.tasks import Decoder

# Integer runtimes round differently, so on another machine a reduced artifact's error is only like the recorded one.
_DRIFT_FACTOR, _LEAST_DRIFT = 2, 5e-3


class FolderCheck:
    def __init__(self, check: Check, build: BuildFolder) -> None:
        self._check, self._build = check, build
        self._stored = Reference.load(path) if (path := build.expected()) else None

    def run(self, targets: Iterable[str]) -> ParityReport:
        """What cannot run on this machine or device is skipped. If that is everything, its cause is raised."""
        build, results, absent = self._build, [], list[ZooError]()
        for target in targets:
            artifact, damage = build.manifest.artifacts[target], build.damage(target)
            self._check.progress(f"Checking {artifact.path}")
            try:
                runner = open_as_judged(build.path(target), artifact.precision, self._check.settings)
            except (NoDevice, NotInstalled, ModuleNotFoundError) as error:
                absent.append(error if isinstance(error, ZooError) else not_installed(error.name or ""))
                result = ArtifactResult(status="skipped", message=str(absent[-1]).partition("\n")[0])
            except ZooError as error:
                result = ArtifactResult(status="error", message=str(error))
            else:
                result = self._judge(runner, artifact)
            changed = {"status": "fail", "message": f"{damage} {result.message or ''}".strip()} if damage else {}
            results.append(result.model_copy(update={"target": target, "artifact": artifact.path} | changed))
        if all(result.status == "skipped" for result in results):
            raise max(absent, key=lambda error: len(str(error)))
        return ParityReport.of(build.manifest.model, results)

    def _judge(self, runner: Runner, artifact: Artifact) -> ArtifactResult:
        check, manifest, drift = self._check, self._build.manifest, artifact.expected_error
        decoder = Decoder.of(manifest.task, manifest.signature, manifest.preprocessing, runner.quantization)
        tolerance = None if drift is None or check.sample_files else max(_DRIFT_FACTOR * drift, _LEAST_DRIFT)

        def judge(reference: Reference) -> ArtifactResult:
            return check.judge(reference, runner, decoder, artifact.precision, tolerance)

        if self._stored is None or check.sample_files or check.layers:
            return judge(self._source)
        result = judge(self._stored)
        if result.failed:
            with contextlib.suppress(ZooError, ModuleNotFoundError):
                return judge(self._source)
        return result

    @functools.cached_property
    def _source(self) -> Reference:
        from zoo._building.reopen import reopen

        try:
            runner = reopen(self._build.manifest, self._check.progress).open_reference()
        except ZooError as error:
            raise ZooError(f"This check needs the model that {self._build.folder} was built from. {error}") from error
        return self._check.record(runner, self._build.manifest.preprocessing, "the source")
