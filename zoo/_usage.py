"""How a model from elsewhere is to be used: what the user says, over what its card says."""

from __future__ import annotations

import os
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo._errors import ZooError, unknown
from zoo._labels import read_labels
from zoo._records import Card, Preprocessing, Signature, Task, picture_geometry

Numbers = str | float | Sequence[float] | None


@dataclass(frozen=True)
class Usage:
    scaling: dict[str, Any]
    task: Task | None
    labels_file: Path | None

    @classmethod
    def parse(
        cls, mean: Numbers, std: Numbers, bgr: bool, task: str | None, labels: str | os.PathLike[str] | None
    ) -> Usage:
        scaling: dict[str, Any] = {
            name: _numbers(name, v) for name, v in (("mean", mean), ("std", std)) if v is not None
        }
        if 0 in scaling.get("std", ()):
            raise ZooError("--std cannot be 0.")
        if task is not None and task not in typing.get_args(Task):
            raise unknown("task", task, typing.get_args(Task))
        return cls(
            scaling | ({"channels": "BGR"} if bgr else {}),
            typing.cast("Task | None", task),
            Path(labels) if labels else None,
        )

    def preprocessing(self, signature: Signature, card: Card | None) -> Preprocessing | None:
        known = card.preprocessing if card else None
        geometry = picture_geometry([spec.shape for spec in signature.inputs])
        takes_bytes = geometry is not None and signature.inputs[0].dtype in ("uint8", "int8")
        if not self.scaling and known is None and not takes_bytes:
            return None
        if geometry and known is None and signature.inputs[0].dtype == "int8":
            geometry["mean"] = (128,)
        if geometry is None and (known is None or known.layout != "flat"):
            if not self.scaling:
                return None
            raise ZooError(
                "--mean, --std and --bgr need one input that is a picture of fixed size, and this model takes "
                f"{'; '.join(map(str, signature.inputs))}. Fix a free size with --inputs NAME:SHAPE."
            )
        result = Preprocessing.model_validate((dict(known) if known else {}) | (geometry or {}) | self.scaling)
        if max(len(result.mean), len(result.std)) > result.depth or result.depth != (
            1 if geometry and "channels" in geometry else 3
        ):
            raise ZooError("This model takes grey pictures: give one number for --mean and --std, and no --bgr.")
        return result

    def labels(self, signature: Signature, card: Card | None) -> tuple[str, ...]:
        if self.labels_file is None:
            return card.labels if card else ()
        sizes = [size for size in signature.outputs[0].shape[1:] if size != 1]
        is_classifier = len(signature.outputs) <= 2 and len(sizes) == 1
        return read_labels(self.labels_file, sizes[0] if is_classifier else None)


def _numbers(name: str, given: str | float | Sequence[float]) -> tuple[float, ...]:
    try:
        values = np.array(given.split(",") if isinstance(given, str) else given, float).ravel()
    except ValueError:
        values = np.array([])
    if len(values) not in (1, 3) or not np.isfinite(values).all():
        raise ZooError(f"--{name} takes one number or three, such as 127.5 or 123.7,116.3,103.5; not '{given}'.")
    return tuple(values.tolist())
