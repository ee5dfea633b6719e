"""`zoo.bench`: timing artifacts, and telling a regression from noise."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import CheckFailed, ZooError
from zoo._core.installed import library_versions
from zoo._core.libraries import quiet, usable_cores
from zoo._core.machine import this_machine
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.opening import parse_settings
from zoo._options.groups import PathLike
from zoo._options.per_command import BenchOptions, Counts
from zoo._store import timing_files
from zoo._store.opening_builds import ways_to_time
from zoo._store.overwriting import WouldOverwrite
from zoo.validation.benchmark import comparing
from zoo.validation.benchmark.contest import Contender, run_contest
from zoo.validation.benchmark.results import BenchmarkReport


@takes(BenchOptions)
def bench(
    *artifacts: PathLike,
    progress: Progress | None = None,
    **options: Unpack[BenchOptions],
) -> dict[str, Any]:
    """Time artifacts or build folders. Return what benchmark.json holds.

    The arguments are those of `zoo bench`; `threshold` is in percent. A regression, or with `require_gpu` any compute
    on the CPU, raises CheckFailed with the report as its `result`.
    """
    if not artifacts:
        raise ZooError("Name the artifacts or build folders to time.")
    processes, seconds, in_flight = options["processes"], options["seconds"], options["in_flight"]
    threshold, against, out, runtime = options["threshold"], options["against"], options["out"], options["runtime"]
    if not (processes >= 2 and 0 < seconds < 1e6 and threshold >= 0 and 1 <= in_flight <= 256):
        raise ZooError("--processes must be 2 or more, --seconds above 0, --threshold 0 or more, --in-flight 1 to 256.")
    device, require_gpu = options["device"] or "cpu", options["require_gpu"]
    if require_gpu and device.lower() in ("cpu", "wasm"):
        raise ZooError("--require-gpu needs --device.")
    progress, threshold = progress or (lambda _: None), threshold / 100
    names = runtime.split(",") if isinstance(runtime, str) else runtime
    ways = [parse_settings(device, name, None, options["software_adapter"]) for name in names or [""]]
    given = [Path(artifact).expanduser() for artifact in artifacts]
    if any(map(timing_files.is_page_result, given)):
        return _checked(_between_results(given, against, threshold, out), require_gpu)
    entries = [entry for path in given for entry in ways_to_time(path, ways, progress)]
    other = Path(against).expanduser() if against is not None else None
    saved = timing_files.read_baseline(other) if other else None
    baselines = ways_to_time(other, ways, progress) if other and not saved else []
    out = Path(out).expanduser() if out is not None else None
    if out and other and out.resolve() == other.resolve():
        raise ZooError(f"{out} is the baseline, and would be replaced. Choose another --out.")
    if out:
        timing_files.check_before_timing(out, {path for path, _ in (*entries, *baselines)}, options["overwrite"])
    measurements, comparisons = [], []
    for size, count in itertools.product(_counts("batch", options["batch"]), _counts("threads", options["threads"])):
        count = count or (max(usable_cores() // in_flight, 1) if in_flight > 1 else 0)
        ours, theirs = (
            [Contender(path, dataclasses.replace(way, threads=count, streams=in_flight), size) for path, way in group]
            for group in (entries, baselines)
        )
        with quiet():
            run_contest([*ours, *theirs], processes, seconds, options["profile"], progress)
            measured = [contender.measurement() for contender in (*ours, *theirs)]
        measurements += measured
        if saved:
            comparisons += [comparing.against_saved(m, saved, str(other), threshold, this_machine()) for m in measured]
        elif theirs:
            comparisons += comparing.against_interleaved(ours, theirs, measured, threshold)
    report = BenchmarkReport(
        machine=this_machine(),
        libraries=library_versions(),
        measurements=tuple(measurements),
        comparisons=tuple(comparisons),
    )
    timing_files.keep_in_builds(report, given, other, options["overwrite"], progress)
    if out:
        try:
            timing_files.save_timings(report, out, options["overwrite"])
        except WouldOverwrite as error:
            raise ZooError(str(error), report.model_dump(mode="json")) from None
    return _checked(report, require_gpu)


def _checked(report: BenchmarkReport, require_gpu: bool) -> dict[str, Any]:
    failures = [str(comparison) for comparison in report.comparisons if comparison.regression]
    failures += [
        f"{m.artifact}: {m.placement.complaint}"
        for m in report.measurements
        if require_gpu and m.placement and m.placement.on_cpu
    ]
    if failures:
        raise CheckFailed("\n".join(failures), report.model_dump(mode="json"))
    return report.model_dump(mode="json")


def _counts(name: str, given: Counts) -> Sequence[int | None]:
    if given is None:
        return [None]
    words = given.split(",") if isinstance(given, str) else [given] if isinstance(given, int) else given
    if not words or not all(str(word).strip().isdecimal() and 1 <= int(word) <= 4096 for word in words):
        raise ZooError(f"--{name} takes numbers from 1 to 4096, such as 1,2,4; not '{given}'.")
    return list(dict.fromkeys(map(int, words)))


def _between_results(
    given: Sequence[Path], against: PathLike | None, threshold: float, out: PathLike | None
) -> BenchmarkReport:
    """A phone cannot be timed from here, so what its page saved is compared with what it saved before."""
    baseline = timing_files.read_baseline(Path(against).expanduser()) if against is not None else None
    if len(given) > 1 or baseline is None or out is not None:
        raise ZooError(
            "A page's result can only be compared with another: zoo bench NEW.json --against OLD.json. "
            "`zoo report` shows it, and --report DIR saves the comparison."
        )
    ours = timing_files.read_page_result(given[0]).timings
    comparisons = comparing.between_saved(ours, baseline, str(against), threshold)
    if not comparisons:
        raise ZooError(f"{given[0]} and {against} have no model on a backend in common, so nothing can be compared.")
    return ours.model_copy(update={"comparisons": comparisons})
