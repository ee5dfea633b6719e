"""Where timings are kept: a build folder's benchmark.json, and the file of `zoo bench --out`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from zoo._core.errors import ZooError, abridge
from zoo._core.files import content_hash, location_hash, replacing
from zoo._core.limits import PAGE_RESULT_BYTES
from zoo._core.records import Progress
from zoo._store.build_folder import BuildFolder, is_build_folder
from zoo._store.json_files import read_if_valid, read_record, write_record
from zoo._store.manifest import BENCHMARK, Manifest
from zoo._store.overwriting import Earlier, check_replaceable, is_record, seal, sealed_text
from zoo._store.staging import staged
from zoo.converters.formats.detection import identify
from zoo.validation.benchmark.page_results import PageResult
from zoo.validation.benchmark.results import BenchmarkReport, Measurement

_MARK = re.compile(rb'"saved_by"\s*:\s*"zoo web"')
_END_BYTES = 4096


def _ids(measurement: Measurement) -> set[str]:
    """Those of an artifact that was moved or rebuilt overlap with these."""
    path = Path(measurement.artifact)
    return {measurement.sha256, measurement.location_hash or (location_hash(path) if path.is_absolute() else str(path))}


def _repeats(new: Measurement, old: Measurement) -> bool:
    def way(each: Measurement) -> tuple[object, ...]:
        engine = each.runtime.partition(" ")[0]  # Without its version.
        return engine, each.device, each.batch, each.threads, each.in_flight

    return bool(_ids(new) & _ids(old)) and way(new) == way(old)


def lost_timings(earlier: Iterable[BenchmarkReport], new: Collection[BenchmarkReport]) -> str | None:
    """Return what the new timings do not measure again on the same kind of machine."""
    lost = []
    for report in earlier:
        here = [each for other in new if other.machine.key == report.machine.key for each in other.measurements]
        if new and report.measurements and not here:
            return f"timings of another machine ({report.machine})"
        lost += [f"{m.artifact} ({m.setting})" for m in report.measurements if not any(_repeats(n, m) for n in here)]
    return f"timings of {abridge(lost, 3)}" if lost else None


def still_current(report: BenchmarkReport, manifest: Manifest) -> BenchmarkReport:
    """Leave out the timings of artifacts that were since replaced."""
    current = {artifact.sha256 for artifact in manifest.artifacts.values()}
    return report.model_copy(update={"measurements": tuple(m for m in report.measurements if m.sha256 in current)})


def _saved(path: Path) -> BenchmarkReport | None:
    return None if is_page_result(path) else read_if_valid(BenchmarkReport, path)


def read_baseline(path: Path) -> BenchmarkReport | None:
    """Return the timings that --against names, or None if it names a model."""
    if is_page_result(path):
        return read_page_result(path).timings
    if not path.is_file():
        return None
    with path.open("rb") as file:
        is_json = file.read(64).lstrip(b"\xef\xbb\xbf\xff\xfe \r\n\t").startswith(b"{")
    return read_record(BenchmarkReport, path) if is_json or path.suffix.lower() == ".json" else None


def check_before_timing(out: Path, timed: Collection[Path], overwrite: bool) -> None:
    """Refuse an --out that the timings of these artifacts may not replace."""
    files = [kind.source_files(path) for kind, path in map(identify, timed)]
    if out.is_dir() or any(out.resolve() == file.resolve() for group in files for file in group):
        raise ZooError(f"{out} is a folder or a model, and --out names the file for the result. Choose another.")
    if out.exists() and not overwrite:
        saved, ids = _saved(out), {*map(content_hash, files), *map(location_hash, timed)}
        lost = [m.artifact for m in saved.measurements if not _ids(m) & ids] if saved else []
        _check(out, saved, f"timings of {abridge(list(dict.fromkeys(lost)))}" if lost else None)


def _check(out: Path, saved: BenchmarkReport | None, loss: str | None) -> None:
    files = {out.name: is_record(BenchmarkReport)} if saved else {}
    check_replaceable(out.parent, [out.name], Earlier(files, loss and f"{loss} in {out.name}"))


def save_timings(report: BenchmarkReport, out: Path, overwrite: bool) -> None:
    if not overwrite:
        _check(out, saved := _saved(out), lost_timings(filter(None, [saved]), [report]))
    with replacing(out) as unfinished:
        unfinished.write_bytes(sealed_text(report))
        seal(unfinished)


def keep_in_builds(
    report: BenchmarkReport, given: Iterable[Path], against: Path | None, overwrite: bool, progress: Progress
) -> None:
    """A build folder keeps its own measurements, for reports and releases. A baseline is never replaced."""
    for folder in filter(is_build_folder, given):
        own = tuple(m for m in report.measurements if Path(m.artifact).parent == folder)
        if against is None or against.resolve() != (folder / BENCHMARK).resolve():
            try:
                _keep_in_build(report.model_copy(update={"measurements": own}), folder, overwrite)
            except (OSError, ZooError) as error:
                progress(f"These timings were not saved in the build. {error}")


def _keep_in_build(report: BenchmarkReport, folder: Path, overwrite: bool) -> None:
    """Add to the timings of the build's present artifacts. A file holds those of one kind of machine."""
    with staged(folder, overwrite, None) as staging:
        saved, loss = _saved(folder / BENCHMARK), None
        manifest = BuildFolder.open(folder).manifest
        earlier = still_current(saved, manifest).measurements if saved else ()
        if saved and earlier and saved.machine.key != report.machine.key:
            earlier, loss = (), lost_timings([saved], [report])
        kept = [old for old in earlier if not any(_repeats(new, old) for new in report.measurements)]
        write_record(report.model_copy(update={"measurements": (*report.measurements, *kept)}), staging.new / BENCHMARK)
        staging.publish(Earlier({BENCHMARK: is_record(BenchmarkReport)} if saved else {}, loss))


def is_page_result(path: Path) -> bool:
    """The mark is the first field, or the last but one after a tool has sorted them. NULs are those of UTF-16."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_END_BYTES)
        file.seek(max(path.stat().st_size - _END_BYTES, 0))
        return bool(_MARK.search((head + file.read()).replace(b"\0", b"")))


def read_page_result(path: Path) -> PageResult:
    return read_record(PageResult, path, limit=PAGE_RESULT_BYTES)
