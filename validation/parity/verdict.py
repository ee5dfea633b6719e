"""Rule 5. Every command gives one verdict and one exit status for one file.

A later check can lower a verdict, and raises it only on new evidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from zoo._core.errors import CheckFailed, ZooError
from zoo.validation.parity.evidence import Evidence
from zoo.validation.parity.results import ArtifactResult, Status


def verdict_on(evidence: Evidence) -> tuple[Status, str | None]:
    if evidence.faults or evidence.differs:
        return "fail", " ".join(dict.fromkeys(evidence.faults)) or None
    return ("inconclusive", " ".join(dict.fromkeys(evidence.doubts))) if evidence.doubts else ("pass", None)


def without_new_evidence(result: ArtifactResult, earlier_doubt: str | None) -> ArtifactResult:
    if earlier_doubt is None or result.failed:
        return result
    return result.model_copy(update={"status": "inconclusive", "message": earlier_doubt})


def causes_of(results: Sequence[ArtifactResult]) -> list[str]:
    """Return lines that say why these did not pass, each cause once."""
    by_cause: dict[tuple[str, ...], list[str]] = {}
    for result in results:
        if result.status not in ("pass", "skipped"):
            by_cause.setdefault(tuple(result.causes), []).append(result.artifact)
    return [f"  {', '.join(names)}: " + "\n    ".join(causes) for causes, names in by_cause.items()]


def raise_unless_passed(results: Sequence[ArtifactResult], outcome: Any) -> None:
    """A failure exits 1, and an inconclusive check 2. The error carries `outcome` as its result."""
    if any(result.failed for result in results):
        raise CheckFailed("\n".join(["Parity failed.", *causes_of(results)]), outcome)
    if causes := causes_of(results):
        raise ZooError("\n".join(["Inconclusive.", *causes]), outcome)
