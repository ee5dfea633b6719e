"""Which nodes a GPU really ran."""

from __future__ import annotations

from collections import Counter

import numpy as np

from zoo._core.errors import abridge
from zoo._core.records import Record
from zoo._inference.runner import NoDevice, Runner
from zoo.validation.inputs.seeded import seeded_inputs


class Placement(Record):
    on_device: dict[str, int]
    """How many nodes of each operator."""
    on_cpu: tuple[str, ...]
    """The nodes that compute there, each with its operator. Arithmetic on shapes does not count."""

    @property
    def complaint(self) -> str | None:
        return f"{len(self.on_cpu)} nodes fell back to the CPU: {abridge(self.on_cpu)}." if self.on_cpu else None


def place(runner: Runner) -> Placement:
    preprocessing = runner.card.preprocessing if runner.card else None
    nodes = runner.placement(seeded_inputs(np.random.default_rng(0), runner.signature, preprocessing, 1))
    on_device = Counter(node.operator for node in nodes if node.on_device)
    on_cpu = [f"{node.name} ({node.operator})" for node in nodes if not node.on_device and node.is_compute]
    if not on_device:
        raise NoDevice(f"{runner.settings.device} takes none of this model's nodes: all would run on the CPU.")
    return Placement(on_device=on_device, on_cpu=tuple(on_cpu))
