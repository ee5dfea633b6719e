"""What the rules found. Only `verdict` turns it into a status."""

from __future__ import annotations

from dataclasses import dataclass, field

from zoo.validation.parity.results import Agreement, OutputResult

GIVE_SAMPLES = "Give inputs like those that the model is made for: --samples IMAGES or .npy files."


@dataclass
class Evidence:
    outputs: list[OutputResult] = field(default_factory=list)
    agreement: Agreement | None = None
    differs: bool = False
    """The runs show a difference that rounding does not explain."""
    faults: list[str] = field(default_factory=list)
    """Each one fails the artifact."""
    doubts: list[str] = field(default_factory=list)
    """Each one keeps it from passing."""
    notes: list[str] = field(default_factory=list)
    """For the report."""
    advice: list[str] = field(default_factory=list)
    """Notes that a user can act on, which are printed too."""
