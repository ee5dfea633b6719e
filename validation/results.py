"""parity.json. Fields may be added within a version; none is removed or changes meaning."""

from __future__ import annotations

from typing import Literal, TypeAlias

from zoo._records import Record

Status: TypeAlias = Literal["pass", "fail", "inconclusive", "error", "skipped"]


class OutputResult(Record):
    name: str
    error: float | None
    """The largest over the runs. None where the outputs could not be compared."""
    tolerance: float
    unit: Literal["relative", "steps"] = "relative"
    """relative: max|a - b| / max|b|. steps: quantisation steps."""
    passed: bool
    problem: str | None = None


class ArtifactResult(Record):
    target: str
    artifact: str
    status: Status
    runtime: str | None = None
    outputs: tuple[OutputResult, ...] = ()
    message: str | None = None

    @property
    def failed(self) -> bool:
        return self.status in ("fail", "error")

    @property
    def cause(self) -> str:
        causes = [
            f"{output.name}: {output.problem or f'error {output.error:.2g}, over {output.tolerance:.2g}'}"
            for output in self.outputs
            if not output.passed
        ]
        return "; ".join([*causes[:3], *filter(None, [self.message])])


class ParityReport(Record):
    format_version: Literal[1] = 1
    model: str
    reference: str
    """What the artifacts were compared with, and who ran it."""
    inputs: str
    passed: bool
    results: tuple[ArtifactResult, ...]
