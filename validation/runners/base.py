"""What every runtime offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zoo._records import Array, Card, Signature


@dataclass(frozen=True)
class Settings:
    threads: int = 0
    """0 leaves the choice to the runtime."""
    optimize: bool = True
    """Without it, the runtime executes the model as written: how a reference is run."""


class Probe(NamedTuple):
    """A tensor inside a model, as one run computed it."""

    name: str
    operator: str
    value: Array
    inputs: Sequence[str] = ()


class Runner(ABC):
    """An artifact loaded from disk. Its signature is what the file itself declares."""

    signature: Signature
    card: Card | None = None
    runtime: str
    """Who does the arithmetic, for reports."""
    half_precision: bool = False
    thread_safe: bool = False

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Inputs and results are in the signature's order."""

    @abstractmethod
    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        """Return every tensor that depends on the inputs, producers first."""
