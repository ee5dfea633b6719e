"""Where two models part, as parity.json stores it."""

from __future__ import annotations

from zoo._core.records import Record


class Divergence(Record):
    tensor: str
    """The reference's first tensor that the artifact does not reproduce."""
    operator: str
    error: float | None
    measured_at: str | None
    """`tensor`, or where a writer fused that with what follows, the end of the fused operators."""
    artifact_tensor: str | None
    artifact_operator: str | None
    last_agreeing: str
    last_agreeing_error: float

    @property
    def sentences(self) -> tuple[str, str]:
        size = "it has no counterpart" if self.error is None else f"error {self.error:.1e}"
        size += f" at {self.measured_at}" if self.measured_at not in (None, self.tensor) else ""
        there = f"; in the artifact {self.artifact_tensor} ({self.artifact_operator})" if self.artifact_tensor else ""
        return (
            f"First tensor that diverges: {self.tensor} ({self.operator}), {size}{there}.",
            f"Last that agrees: {self.last_agreeing}, error {self.last_agreeing_error:.1e}.",
        )

    def __str__(self) -> str:
        return " ".join(self.sentences)


class LayerError(Record):
    name: str
    error: float
