"""A loaded model, with all that exporting it or checking against it needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from zoo._inference.runner import Runner
from zoo._store.manifest import Origin
from zoo.converters.ir.model import Model


@dataclass(frozen=True)
class LoadedSource:
    model: Model
    origin: Origin
    labels: tuple[str, ...]
    open_reference: Callable[[], Runner]
