"""Timing several artifacts together: each in its own fresh process, taking short turns, over several rounds."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError
from zoo._core.files import content_hash, location_hash
from zoo._core.records import Progress
from zoo._core.workers import Crashed, Worker, retire_idle
from zoo._inference.opening import ways_to_run
from zoo._inference.runner import Settings
from zoo.converters.formats.detection import identify
from zoo.validation.benchmark import statistics, subject
from zoo.validation.benchmark.results import Measurement

_LEAST_TURNS = 3
_STORED_SAMPLES = 250
_PIPELINED_TURN = 0.3  # Long enough that filling and draining do not count for much.


@dataclass
class Contender:
    path: Path
    settings: Settings
    batch: int | None = None
    loads: list[dict[str, Any]] = field(default_factory=list)
    turns: list[list[list[float]]] = field(default_factory=list)
    """Each call's time, by process and turn."""
    rates: list[float] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def turn_medians(self) -> list[list[float]]:
        return [[float(np.median(turn)) for turn in process] for process in self.turns]

    def measurement(self) -> Measurement:
        kind, path = identify(self.path)
        samples = [[time for turn in process for time in turn] for process in self.turns]
        last, latency = self.loads[-1], statistics.summarize(samples)
        throughput = last["batch"] * (
            float(np.median(self.rates)) if self.settings.streams > 1 else 1000 / latency.median
        )
        warnings = statistics.warnings_for(samples)
        if not all(load["settled"] for load in self.loads):
            warnings.append("It was still getting faster when warming up ended.")
        if (last["hardware"] or "").startswith("software"):
            warnings.append("A software adapter: these times say nothing about a GPU.")
        if (placement := self.details.get("placement")) and placement.complaint:
            warnings.append(placement.complaint)
        flops = None
        with contextlib.suppress(ZooError, ImportError):  # An install that only runs models cannot count them.
            flops = kind.describe(path).flops
        return Measurement(
            artifact=str(self.path),
            sha256=content_hash(kind.source_files(path)),
            location_hash=location_hash(self.path),
            target=kind.name,
            device=last["settings"].device,
            in_flight=self.settings.streams,
            latency=latency,
            throughput=throughput,
            gflops=flops and flops * throughput / 1e9,
            peak_memory=max(load["peak_memory"] for load in self.loads),
            warnings=tuple(warnings),
            samples=tuple(tuple(float(f"{t:.5g}") for t in s[:: ceil_div(len(s), _STORED_SAMPLES)]) for s in samples),
            **{name: last[name] for name in ("precision", "runtime", "hardware", "batch", "threads")},
            **{
                name: np.median([load[name] for load in self.loads])
                for name in ("import_time", "load_time", "first_call")
            },
            **self.details,
        )


def run_contest(
    contenders: Sequence[Contender], processes: int, seconds: float, profile: bool, progress: Progress
) -> None:
    """`seconds` is each contender's time in steady state, over all its processes."""
    retire_idle()
    for number in range(processes):
        progress(
            f"Timing {', '.join(dict.fromkeys(c.path.name for c in contenders))}: process {number + 1} of {processes}"
        )
        # Who goes first changes, since that may be worth something.
        order = [contenders[(index + number) % len(contenders)] for index in range(len(contenders))]
        with contextlib.ExitStack() as stack:
            workers = [stack.enter_context(contextlib.closing(Worker())) for _ in order]
            try:
                _round(list(zip(order, workers, strict=True)), seconds / processes, profile if number == 0 else None)
            except Crashed as error:
                raise ZooError(f"Cannot time {', '.join(str(c.path) for c in order)}: {error}.") from error


def _round(pairs: list[tuple[Contender, Worker]], seconds: float, profile: bool | None) -> None:
    """With `profile` None, the details have been taken already."""

    def start(pair: tuple[Contender, Worker]) -> float:
        contender, worker = pair
        ways = ways_to_run(identify(contender.path)[0].name, contender.settings)
        return worker.call(subject.import_runtime, ways[0].runtime) if ways else 0.0

    with ThreadPoolExecutor(len(pairs)) as pool:
        imports = list(pool.map(start, pairs))
    for (contender, worker), import_time in zip(pairs, imports, strict=True):
        loaded = worker.call(subject.load, contender.path.absolute(), contender.settings, contender.batch)
        contender.loads.append({"import_time": import_time} | loaded)
        contender.turns.append([])
    slowest = max(contender.loads[-1]["warm_turn"] for contender, _ in pairs) / 1000
    pipelined = any(contender.settings.streams > 1 for contender, _ in pairs)
    length = max(_PIPELINED_TURN, 4 * slowest) if pipelined else max(subject.TURN_SECONDS, slowest)
    for turn in range(max(round(seconds / length), _LEAST_TURNS)):
        for contender, worker in pairs[:: -1 if turn % 2 else 1]:
            times, rate = worker.call(subject.take_turn, length)
            contender.turns[-1].append(times)
            contender.rates.append(rate)
    for contender, worker in pairs:
        contender.loads[-1]["peak_memory"] = worker.call(subject.peak_memory)
        if profile is not None:
            contender.details = worker.call(subject.details, profile)
        worker.call(subject.unload)  # A browser ends here, and not while the next round is timed.
