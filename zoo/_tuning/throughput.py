"""For many images: how to divide the cores among runs, and how many images go into one."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from pathlib import Path

from zoo._core import workers
from zoo._core.errors import ZooError
from zoo._core.libraries import usable_cores
from zoo._core.records import Progress, Signature
from zoo._inference.runner import Settings
from zoo._store.tuned_choice import Throughput
from zoo._tuning.screening import time_briefly

_CPU_BATCHES, _GPU_BATCHES = (1, 4), (1, 8, 32)
_SECONDS = 1.0
_CLEAR_GAIN = 1.03
"""A larger batch or more runs at once take more memory, so they must gain more than a timing's noise."""


def best_split(path: Path, settings: Settings, signature: Signature, progress: Progress) -> Throughput | None:
    cores, best = usable_cores(), None
    if settings.device == "cpu":
        shares = [(streams, cores // streams) for streams in sorted({1, min(2, cores), max(cores // 2, 1), cores})]
        batches: tuple[int, ...] = _CPU_BATCHES
    else:
        shares, batches = [(1, 0), (2, 0)], _GPU_BATCHES
    if fixed := (signature.inputs[0].shape or (1,))[0]:
        batches = (fixed,)
    for batch, (streams, threads) in itertools.product(batches, shares):
        progress(f"Trying {streams} at once, in batches of {batch}")
        # It may take no batch, or lack the memory for one.
        with contextlib.suppress(ZooError, RuntimeError, MemoryError), workers.borrowed() as worker:
            shared = dataclasses.replace(settings, streams=streams, threads=threads)
            speed = batch * worker.call(time_briefly, path.absolute(), shared, batch, _SECONDS)[1]
            if best is None or speed > _CLEAR_GAIN * best.inputs_per_second:
                best = Throughput(streams=streams, threads=threads, batch=batch, inputs_per_second=speed)
    return best
