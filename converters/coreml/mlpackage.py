"""Core ML programs: .mlpackage folders."""

from __future__ import annotations

import sys
from pathlib import Path

from zoo._errors import ZooError
from zoo._records import Card
from zoo.converters.coreml import writer
from zoo.converters.coreml.source import read
from zoo.converters.model import Model

__all__ = ["check", "read", "write"]


def check(model: Model) -> None:
    if sys.platform == "win32":
        raise ZooError("coremltools cannot write an .mlpackage on Windows. Use the mlmodel target.")
    writer.check(model)


def write(model: Model, path: Path, card: Card) -> None:
    writer.convert(model, card, "mlprogram", card.signature.input_names, card.signature.output_names).save(str(path))
