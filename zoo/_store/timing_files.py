"""Where timings are kept: a build folder's benchmark.json, and the file of `zoo bench --out`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from zoo._core.errors import ZooError, abridge
from zoo._core.files import location_hash, replacing
from zoo._core.limits import PAGE_RESULT_BYTES
from zoo._store.build_folder import BuildFolder
from zoo._store.json_files import read_record, write_record
from zoo._store.manifest import BENCHMARK
from zoo._store.overwriting import Earlier, check_replaceable, is_record, seal, sealed_text
from zoo._store.staging import staged
from zoo.validation.benchmark.page_results import PageResult
from zoo.validation.benchmark.results import BenchmarkReport, Measurement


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


def _saved(path: Path) -> BenchmarkReport | None:
    with contextlib.suppress(ZooError):
        return None if is_page_result(path) else read_record(BenchmarkReport, path)
    return None


def check_before_timing(out: Path, ids: Collection[str]) -> None:
    """`ids` are the hashes and the location hashes of what is about to be timed."""
    saved = _saved(out)
    lost = [m.artifact for m in saved.measurements if not _ids(m) & set(ids)] if saved else []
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


def keep_in_build(report: BenchmarkReport, folder: Path, overwrite: bool) -> None:
    """Add to the timings of the build's present artifacts. A file holds those of one kind of machine."""
    with staged(folder, overwrite, None) as staging:
        saved, loss = _saved(folder / BENCHMARK), None
        current = {artifact.sha256 for artifact in BuildFolder.open(folder).manifest.artifacts.values()}
        earlier = [each for each in (saved.measurements if saved else ()) if each.sha256 in current]
        if saved and earlier and saved.machine.key != report.machine.key:
            earlier, loss = [], lost_timings([saved], [report])
        kept = [old for old in earlier if not any(_repeats(new, old) for new in report.measurements)]
        write_record(report.model_copy(update={"measurements": (*report.measurements, *kept)}), staging.new / BENCHMARK)
        staging.publish(Earlier({BENCHMARK: is_record(BenchmarkReport)} if saved else {}, loss))


_MARK = re.compile(rb'"saved_by"\s*:\s*"zoo web"')


_END_BYTES = 4096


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
