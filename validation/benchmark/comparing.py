"""Comparing timings with a baseline: one that was timed in the same contest, or one that was saved."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.machine import Machine
from zoo.validation.benchmark import statistics
from zoo.validation.benchmark.contest import Contender
from zoo.validation.benchmark.page_results import UNKNOWN_CPU
from zoo.validation.benchmark.results import BenchmarkReport, Comparison, Measurement


def against_interleaved(
    ours: Sequence[Contender], theirs: Sequence[Contender], measured: Sequence[Measurement], threshold: float
) -> list[Comparison]:
    """Compare each of ours with the most similar of theirs. `measured` has the measurements of both, in that order."""
    comparisons = []
    for contender, measurement in zip(ours, measured, strict=False):
        baseline = theirs[_most_similar(measurement, measured[len(ours) :])]
        ratio = statistics.paired_ratio(contender.turn_medians, baseline.turn_medians)
        comparisons.append(_comparison(measurement, str(baseline.path), ratio, threshold))
    return comparisons


def between_saved(ours: BenchmarkReport, saved: BenchmarkReport, name: str, threshold: float) -> tuple[Comparison, ...]:
    """Compare each of our measurements that has a counterpart in the saved report, which is called `name`."""
    shared = (each for each in ours.measurements if _counterparts(each, saved.measurements))
    return tuple(against_saved(each, saved, name, threshold, ours.machine) for each in shared)


def against_saved(
    ours: Measurement, saved: BenchmarkReport, name: str, threshold: float, machine: Machine
) -> Comparison:
    usable = [
        m for m in saved.measurements if (m.batch, m.in_flight) == (ours.batch, ours.in_flight) and len(m.samples) > 1
    ]
    if not usable:
        raise ZooError(f"{name} has no measurement at batch {ours.batch} with {ours.in_flight} in flight.")
    is_from_a_page = UNKNOWN_CPU in (saved.machine.cpu, machine.cpu)
    if is_from_a_page:
        is_one_model = len({m.sha256 for m in usable}) == 1
        usable = _counterparts(ours, usable) or [m for m in usable if is_one_model and m.device == ours.device]
        if not usable:
            raise ZooError(f"{name} has no measurement of {ours.artifact} on {ours.device}. Time what it holds.")
    theirs = usable[_most_similar(ours, usable)]
    warnings = [
        "A saved result was not interleaved with this one: a change in the machine's load counts as the model's."
    ]
    if is_from_a_page and (saved.machine.cores, theirs.hardware) == (machine.cores, ours.hardware):
        warnings.append("A page cannot name its processor: the ratio is the model's only if the device was the same.")
    elif saved.machine.key != machine.key or theirs.hardware != ours.hardware:
        warnings = [f"{name} is from other hardware ({saved.machine}): this ratio compares the machines too."]
    if theirs.setting != ours.setting:
        warnings.append(f"It was measured with {theirs.setting}.")
    ratio = statistics.unpaired_ratio(ours.samples, theirs.samples)
    return _comparison(ours, f"{theirs.artifact} in {name}", ratio, threshold, *warnings)


def _counterparts(ours: Measurement, others: Sequence[Measurement]) -> list[Measurement]:
    """Return those of the same model on the same backend. A page's result holds many that only look alike."""
    fields = ("batch", "in_flight", "device", "target")
    alike = [other for other in others if all(getattr(other, f) == getattr(ours, f) for f in fields)]
    path = Path(ours.artifact).absolute()
    in_place = [other for other in alike if Path(other.artifact).parts[-2:] == path.parts[-2:]]
    of_its_name = [other for other in alike if Path(other.artifact).name == path.name]
    return in_place or [other for other in alike if other.sha256 == ours.sha256] or of_its_name


def _most_similar(ours: Measurement, others: Sequence[Measurement]) -> int:
    def likeness(other: Measurement) -> tuple[bool, ...]:
        same_name = Path(other.artifact).name == Path(ours.artifact).name
        fields = ("batch", "in_flight", "threads", "device", "target")
        return (
            *(getattr(other, f) == getattr(ours, f) for f in fields),
            other.runtime[:4] == ours.runtime[:4],
            same_name,
            other.sha256 == ours.sha256,
        )

    return max(range(len(others)), key=lambda index: likeness(others[index]))


def _comparison(
    ours: Measurement, baseline: str, ratio: statistics.Ratio, threshold: float, *warnings: str
) -> Comparison:
    regression = ratio.is_regression(threshold)
    if not regression and ratio.high > 1 + 2 * threshold and ratio.low <= 1:
        warnings += ("The interval is too wide to rule one out. Give more --processes, or quiet the machine.",)
    return Comparison(
        artifact=ours.artifact,
        baseline=baseline,
        setting=ours.setting,
        ratio=ratio.value,
        low=ratio.low,
        high=ratio.high,
        threshold=threshold,
        regression=regression,
        warnings=warnings,
    )
