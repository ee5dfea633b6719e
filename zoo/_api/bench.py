"""`zoo.bench`: timing artifacts, and telling a regression from noise."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import CheckFailed, ZooError
from zoo._core.files import content_hash, location_hash
from zoo._core.installed import library_versions
from zoo._core.libraries import quiet, usable_cores
from zoo._core.machine import Machine, this_machine
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.opening import parse_settings, ways_to_run
from zoo._inference.runner import Settings
from zoo._inference.runtimes import can_be_timed
from zoo._options.groups import (
    BenchOptions,
    PathLike,
)
from zoo._store.build_folder import BuildFolder, is_build_folder
from zoo._store.json_files import read_record
from zoo._store.manifest import BENCHMARK
from zoo._store.overwriting import WouldOverwrite
from zoo._store.timing_files import check_before_timing, is_page_result, keep_in_build, read_page_result, save_timings
from zoo.converters.formats.detection import identify
from zoo.validation.benchmark import statistics
from zoo.validation.benchmark.contest import Contender, run_contest
from zoo.validation.benchmark.page_results import UNKNOWN_CPU
from zoo.validation.benchmark.results import BenchmarkReport, Comparison, Measurement

Counts = int | str | Sequence[int] | None


@takes(BenchOptions)
def bench(
    *artifacts: str | os.PathLike[str],
    runtime: str | Sequence[str] | None = None,
    batch: Counts = None,
    threads: Counts = None,
    in_flight: int = 1,
    against: str | os.PathLike[str] | None = None,
    threshold: float = 5.0,
    processes: int = 6,
    seconds: float = 3.0,
    profile: bool = False,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Unpack[BenchOptions],
) -> dict[str, Any]:
    """Time artifacts or build folders. Return what benchmark.json holds.

    The arguments are those of `zoo bench`; `threshold` is in percent. A regression, or with `require_gpu` any compute
    on the CPU, raises CheckFailed with the report as its `result`.
    """
    if not artifacts:
        raise ZooError("Name the artifacts or build folders to time.")
    if not (processes >= 2 and 0 < seconds < 1e6 and threshold >= 0 and 1 <= in_flight <= 256):
        raise ZooError("--processes must be 2 or more, --seconds above 0, --threshold 0 or more, --in-flight 1 to 256.")
    device, require_gpu = options["device"] or "cpu", options["require_gpu"]
    if require_gpu and device.lower() in ("cpu", "wasm"):
        raise ZooError("--require-gpu needs --device.")
    progress = progress or (lambda _: None)
    names = runtime.split(",") if isinstance(runtime, str) else runtime
    ways = [parse_settings(device, name, None, options["software_adapter"]) for name in names or [""]]
    given = [Path(artifact).expanduser() for artifact in artifacts]
    if any(map(is_page_result, given)):
        return _checked(_between_results(given, against, threshold / 100, out), require_gpu)
    entries = [entry for path in given for entry in _entries(path, ways, progress)]
    other = Path(against).expanduser() if against is not None else None
    saved = _saved_report(other) if other else None
    baselines = _entries(other, ways, progress) if other and not saved else []
    out = Path(out).expanduser() if out is not None else None
    if out and other and out.resolve() == other.resolve():
        raise ZooError(f"{out} is the baseline, and would be replaced. Choose another --out.")
    if out:
        _check_out(out, {path for path, _ in (*entries, *baselines)}, options["overwrite"])
    measurements, comparisons = [], []
    for size, count in itertools.product(_counts("batch", batch), _counts("threads", threads)):
        count = count or (max(usable_cores() // in_flight, 1) if in_flight > 1 else 0)
        ours, theirs = (
            [Contender(path, dataclasses.replace(way, threads=count, streams=in_flight), size) for path, way in group]
            for group in (entries, baselines)
        )
        with quiet():
            run_contest([*ours, *theirs], processes, seconds, profile, progress)
            measured = [contender.measurement() for contender in (*ours, *theirs)]
        measurements += measured
        for contender, measurement in zip(ours, measured, strict=False):
            if saved:
                comparisons.append(_against_saved(measurement, saved, str(other), threshold / 100, this_machine()))
            elif theirs:
                index = _likest(measurement, measured[len(ours) :])
                ratio = statistics.paired_ratio(contender.turn_medians, theirs[index].turn_medians)
                comparisons.append(_comparison(measurement, str(theirs[index].path), ratio, threshold / 100))
    report = BenchmarkReport(
        machine=this_machine(),
        libraries=library_versions(),
        measurements=tuple(measurements),
        comparisons=tuple(comparisons),
    )
    _save_in_builds(report, given, other, options["overwrite"], progress)
    if out:
        try:
            save_timings(report, out, options["overwrite"])
        except WouldOverwrite as error:
            raise ZooError(str(error), report.model_dump(mode="json")) from None
    return _checked(report, require_gpu)


def _check_out(out: Path, timed: Collection[Path], overwrite: bool) -> None:
    files = [kind.source_files(path) for kind, path in map(identify, timed)]
    if out.is_dir() or any(out.resolve() == file.resolve() for group in files for file in group):
        raise ZooError(f"{out} is a folder or a model, and --out names the file for the result. Choose another.")
    if out.exists() and not overwrite:
        check_before_timing(out, [*map(content_hash, files), *map(location_hash, timed)])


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


def _entries(path: Path, ways: Sequence[Settings], progress: Progress) -> list[tuple[Path, Settings]]:
    """Of a build folder, what cannot be timed as asked is left out. A named file is refused."""
    if is_build_folder(path):
        build = BuildFolder.open(path)
        files = {build.path(target): target for target in build.manifest.artifacts}
    else:
        kind, path = identify(path)
        files = {path: kind.name}
    if not any(map(can_be_timed, files.values())):
        raise ZooError(f"{path} is Core ML, which can be timed only on macOS. Our reader's speed would say nothing.")
    for file in [file for file, target in files.items() if not can_be_timed(target)]:
        progress(f"Not timed off macOS: {file.name}")
        del files[file]
    entries = [(file, way) for file, target in files.items() for way in ways if ways_to_run(target, way)]
    return entries or [(next(iter(files)), ways[0])]  # Opening it says why it cannot run.


def _between_results(
    given: Sequence[Path], against: PathLike | None, threshold: float, out: PathLike | None
) -> BenchmarkReport:
    """A phone cannot be timed from here, so what its page saved is compared with what it saved before."""
    baseline = _saved_report(Path(against).expanduser()) if against is not None else None
    if len(given) > 1 or baseline is None or out is not None:
        raise ZooError(
            "A page's result can only be compared with another: zoo bench NEW.json --against OLD.json. "
            "`zoo report` shows it, and --report DIR saves the comparison."
        )
    ours = read_page_result(given[0]).timings
    comparisons = tuple(
        _against_saved(measurement, baseline, str(against), threshold, ours.machine)
        for measurement in ours.measurements
        if _counterparts(measurement, baseline.measurements)
    )
    if not comparisons:
        raise ZooError(f"{given[0]} and {against} have no model on a backend in common, so nothing can be compared.")
    return ours.model_copy(update={"comparisons": comparisons})


def _counterparts(ours: Measurement, others: Sequence[Measurement]) -> list[Measurement]:
    """Return those of the same model on the same backend. A page's result holds many that only look alike."""
    fields = ("batch", "in_flight", "device", "target")
    alike = [other for other in others if all(getattr(other, f) == getattr(ours, f) for f in fields)]
    path = Path(ours.artifact).absolute()
    in_place = [other for other in alike if Path(other.artifact).parts[-2:] == path.parts[-2:]]
    of_its_name = [other for other in alike if Path(other.artifact).name == path.name]
    return in_place or [other for other in alike if other.sha256 == ours.sha256] or of_its_name


def _saved_report(path: Path) -> BenchmarkReport | None:
    if is_page_result(path):
        return read_page_result(path).timings
    if not path.is_file():
        return None
    with path.open("rb") as file:
        is_json = file.read(64).lstrip(b"\xef\xbb\xbf\xff\xfe \r\n\t").startswith(b"{")
    return read_record(BenchmarkReport, path) if is_json or path.suffix.lower() == ".json" else None


def _likest(ours: Measurement, others: Sequence[Measurement]) -> int:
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


def _against_saved(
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
    theirs = usable[_likest(ours, usable)]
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


def _save_in_builds(
    report: BenchmarkReport, given: Sequence[Path], against: Path | None, overwrite: bool, progress: Progress
) -> None:
    """A build folder keeps its own measurements, for reports and releases. A baseline is never replaced."""
    for folder in filter(is_build_folder, given):
        own = tuple(m for m in report.measurements if Path(m.artifact).parent == folder)
        if against is None or against.resolve() != (folder / BENCHMARK).resolve():
            try:
                keep_in_build(report.model_copy(update={"measurements": own}), folder, overwrite)
            except (OSError, ZooError) as error:
                progress(f"These timings were not saved in the build. {error}")
