"""What the checks found. Only `judge` turns it into a verdict."""

from __future__ import annotations

from dataclasses import dataclass, field

from zoo.validation.parity.results import Agreement, OutputResult

GIVE_SAMPLES = "Give inputs like those that the model is made for: --samples IMAGES or .npy files."


@dataclass
class Evidence:
    outputs: list[OutputResult] = field(default_factory=list)
    excused: list[OutputResult] = field(default_factory=list)
    """Those over their limit for which a doubt has been raised instead."""
    agreement: Agreement | None = None
    faults: list[str] = field(default_factory=list)
    """Each one fails the artifact."""
    doubts: list[str] = field(default_factory=list)
    """Each one keeps it from passing."""
    weaknesses: dict[str, str] = field(default_factory=dict)
    """By output: why agreeing with the reference on it shows nothing."""
    notes: list[str] = field(default_factory=list)

    @property
    def shows_a_difference(self) -> bool:
        disagrees = self.agreement is not None and not self.agreement.passed
        return disagrees or not all(output.passed or output in self.excused for output in self.outputs)
