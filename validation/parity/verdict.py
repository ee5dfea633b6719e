"""Rule 5. Every command gives one verdict and one exit status for one file.

A later check can lower a verdict, and raises it only on new evidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from zoo._core.errors import CheckFailed, Inconclusive, by_cause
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


def raise_unless_passed(results: Sequence[ArtifactResult], outcome: Any) -> None:
    """A failure exits 1, and an inconclusive check 2. The error carries `outcome` as its result."""
    causes = by_cause({each.artifact: each.causes for each in results if each.status not in ("pass", "skipped")})
    if any(result.failed for result in results):
        raise CheckFailed("\n".join(["Parity failed.", *causes]), outcome)
    if causes:
        raise Inconclusive("\n".join(["Inconclusive.", *causes]), outcome)
