"""`zoo.report`: many results as one report, in four formats."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from pydantic import ValidationError

from zoo._core.errors import CheckFailed, ZooError
from zoo._core.libraries import quiet
from zoo._core.options import takes
from zoo._options.groups import OverwriteOptions
from zoo._store.build_folder import is_build_folder
from zoo._store.json_files import read_json, read_record
from zoo._store.manifest import BENCHMARK, MANIFEST, PARITY, TUNED, Manifest
from zoo._store.report_files import REPORT, write_report
from zoo._store.timing_files import is_page_result, read_page_result
from zoo._web.replaying import judge_page_result
from zoo._web.site_folder import PAGE_RESULTS, SITE
from zoo.validation.benchmark.page_results import PageResult
from zoo.validation.benchmark.results import BenchmarkReport
from zoo.validation.parity.results import ParityReport
from zoo.validation.reports import Report
from zoo.validation.reports.merging import LocatedReport, merge_benchmarks, merge_parity
from zoo.validation.reports.privacy import public_parity, public_timings

_KINDS: dict[str, type[Report | ParityReport | BenchmarkReport]] = {
    "benchmarks": Report,
    "results": ParityReport,
    "measurements": BenchmarkReport,
}


class _Result(NamedTuple):
    record: Report | ParityReport | BenchmarkReport
    manifest: Manifest | None = None
    """Of the build folder that it lies in."""
    place: tuple[str, ...] = ()


@takes(OverwriteOptions)
def report(
    *results: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] = "report",
    **options: Unpack[OverwriteOptions],
) -> dict[str, Any]:
    """Write report.json, junit.xml, summary.md and report.html in `out`. Return what report.json holds.

    Each result is a folder to search, a JSON file of zoo's, or what `verify` or `bench` returned. What the page of
    `zoo web` saved is judged again. If any did not pass, the files are written all the same and CheckFailed is
    raised with the report as its `result`.
    """
    folder = Path(out).expanduser()
    folders = [path for r in results if not isinstance(r, Mapping) and (path := Path(r).expanduser()).is_dir()]
    records = [record for result in results for record in _records(result, folder, folders)]
    if not records:
        raise ZooError("Name the build folders or results to report on.")
    parity: list[LocatedReport] = []
    timed: list[BenchmarkReport] = []
    for record, manifest, place in records:
        if isinstance(record, Report):
            parity += [
                LocatedReport(each, None, (*place, *filter(None, [each.told_apart_by]))) for each in record.parity
            ]
            timed += record.benchmarks
        elif isinstance(record, BenchmarkReport):
            timed.append(_still_current(record, manifest) if manifest else record)
        else:
            parity.append(LocatedReport(record, manifest.title if manifest else None, place))
    parity = [found._replace(report=public_parity(found.report)) for found in parity]
    merged = Report.of(merge_parity(parity), merge_benchmarks(map(public_timings, timed)))
    write_report(merged, folder, options["overwrite"])
    if not merged.passed:
        raise CheckFailed(
            f"Not everything passed: {merged.headline}. See {folder / 'report.html'}", merged.model_dump(mode="json")
        )
    return merged.model_dump(mode="json")


def _kind_of(document: Any, name: object) -> type[Report | ParityReport | BenchmarkReport]:
    for key, kind in _KINDS.items():
        if isinstance(document, Mapping) and key in document:
            return kind
    raise ZooError(f"{name} is not a parity report or a benchmark result of zoo's.")


def _records(
    result: str | os.PathLike[str] | Mapping[str, Any], out: Path, folders: Sequence[Path]
) -> Iterator[_Result]:
    """`folders` are all that were named."""
    if isinstance(result, Mapping):
        try:
            if "runs" in result:
                yield from _judged_again(PageResult.model_validate(result), "That result", folders)
                return
            yield _Result(_kind_of(result, "That").model_validate(result))
        except ValidationError as error:
            raise ZooError(f"That is not a result as zoo returns it: {error.errors()[0]['msg']}") from error
        return
    path = Path(result).expanduser()
    files = [path]
    if path.is_dir():
        files = sorted(file for name in (PARITY, BENCHMARK, REPORT, PAGE_RESULTS) for file in path.rglob(name))
        files = [f for f in files if TUNED not in f.relative_to(path).parts and f.resolve() != (out / REPORT).resolve()]
        if not files and not (path / SITE).is_file():  # A site only has the builds that saved outputs came from.
            raise ZooError(f"{path} holds no {PARITY}, {BENCHMARK} or {REPORT}.")
    for file in files:
        document = None if is_page_result(file) else read_json(file)
        if document is None or (isinstance(document, dict) and "runs" in document):
            yield from _judged_again(read_page_result(file), str(file), folders)
            continue
        record = read_record(_kind_of(document, file), file)
        # What a later, failed attempt left lies a folder deeper, and is reported too.
        build = next(filter(is_build_folder, file.parents[: {PARITY: 2, BENCHMARK: 1}.get(file.name, 0)]), None)
        place = file.absolute().parts[1 : -1 if file.name in (PARITY, REPORT) else None]
        yield _Result(record, read_record(Manifest, build / MANIFEST) if build else None, place)


def _judged_again(saved: PageResult, name: str, folders: Sequence[Path]) -> list[_Result]:
    with quiet():
        judged = judge_page_result(saved, name, folders)
    return [*(_Result(parity, None, Path(name).parts[-2:]) for parity in judged), _Result(saved.timings)]


def _still_current(record: BenchmarkReport, manifest: Manifest) -> BenchmarkReport:
    """Leave out the timings of artifacts that were since replaced."""
    current = {artifact.sha256 for artifact in manifest.artifacts.values()}
    return record.model_copy(update={"measurements": tuple(m for m in record.measurements if m.sha256 in current)})
