"""What the page of `zoo web` saves: a benchmark.json that also holds what each backend computed.

Fields may be added within a version; none is removed or changes meaning. No verdict or statistic in it is trusted.
"""

from __future__ import annotations

import base64
from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from zoo._core.records import Array, Record
from zoo.validation.benchmark import statistics
from zoo.validation.benchmark.results import BenchmarkReport, Measurement

UNKNOWN_CPU = "unknown processor"
"""What a page says of its machine."""
_SHORTEST, _LONGEST = 1e-9, 1e9
"""Milliseconds."""


class SavedTensor(Record):
    dtype: str = Field(pattern=r"^(bool|float(16|32|64)|u?int(8|16|32|64))$")
    shape: tuple[NonNegativeInt, ...]
    data: str
    """Its bytes, little-endian, in base64."""

    @property
    def array(self) -> Array:
        return np.frombuffer(base64.b64decode(self.data, validate=True), self.dtype).reshape(self.shape)

    @model_validator(mode="after")
    def _fills_its_shape(self) -> Self:
        _ = self.array
        return self


class SavedNode(Record):
    name: str
    operator: str
    on_device: bool
    is_compute: bool


class PageRun(Record):
    """One artifact on one backend."""

    model: str
    artifact: str
    target: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    expected_sha256: str
    runtime: str
    device: Literal["cpu", "webgpu", "webnn"]
    hardware: str | None = None
    threads: int
    outputs: dict[int, tuple[SavedTensor, ...]] = {}
    """By the number of the run in expected.npz."""
    nodes: tuple[SavedNode, ...] = ()
    error: str | None = None
    """Why it did not run to its end."""
    preview: str | None = None
    """What the page made of it."""


class BrowserInfo(Record):
    name: str
    user_agent: str
    is_secure: bool
    is_isolated: bool
    """Otherwise it has one thread and a coarse clock."""
    missing: dict[str, str] = {}
    """By device, why the browser lacks it."""


class PageResult(BenchmarkReport):
    saved_by: Literal["zoo web"] = "zoo web"
    time: str
    browser: BrowserInfo
    runs: tuple[PageRun, ...]

    @model_validator(mode="after")
    def _has_usable_samples(self) -> Self:
        for measurement in self.measurements:
            processes = measurement.samples
            if len(processes) < 2 or not all(p and all(_SHORTEST < t < _LONGEST for t in p) for p in processes):
                raise ValueError(f"the samples of {measurement.artifact} are not the times of two or more workers")
        return self

    @property
    def timings(self) -> BenchmarkReport:
        measurements = tuple(map(_summed_up_again, self.measurements))
        return BenchmarkReport(machine=self.machine, libraries=self.libraries, measurements=measurements)


def _summed_up_again(measurement: Measurement) -> Measurement:
    latency = statistics.summarize(measurement.samples)
    warnings = tuple(dict.fromkeys([*measurement.warnings, *statistics.warnings_for(measurement.samples)]))
    throughput = 1000 * measurement.batch / latency.median
    return measurement.model_copy(update={"latency": latency, "throughput": throughput, "warnings": warnings})
