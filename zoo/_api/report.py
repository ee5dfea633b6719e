"""`zoo.report`: many results as one report, in four formats."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import CheckFailed, ZooError
from zoo._core.libraries import quiet
from zoo._core.options import takes
from zoo._options.groups import OverwriteOptions, PathLike
from zoo._store.manifest import BENCHMARK, PARITY, TUNED
from zoo._store.report_files import REPORT, Source, read_results, write_report
from zoo._web.replaying import judge_page_result
from zoo._web.site_folder import PAGE_RESULTS, SITE
from zoo.validation.reports import Report


@takes(OverwriteOptions)
def report(
    *results: PathLike | Mapping[str, Any], out: PathLike = "report", **options: Unpack[OverwriteOptions]
) -> dict[str, Any]:
    """Write report.json, junit.xml, summary.md and report.html in `out`. Return what report.json holds.

    Each result is a folder to search, a JSON file of zoo's, or what `verify` or `bench` returned. What the page of
    `zoo web` saved is judged again. If any did not pass, the files are written all the same and CheckFailed is
    raised with the report as its `result`.
    """
    folder = Path(out).expanduser()
    given = [result if isinstance(result, Mapping) else Path(result).expanduser() for result in results]
    folders = [path for path in given if isinstance(path, Path) and path.is_dir()]
    sources = [source for result in given for source in _sources(result, folder)]
    if not sources:
        raise ZooError("Name the build folders or results to report on.")
    judge_page = functools.partial(judge_page_result, folders=folders)
    with quiet():
        merged = Report.of([result for source in sources for result in read_results(source, judge_page)])
    write_report(merged, folder, options["overwrite"])
    if not merged.passed:
        raise CheckFailed(
            f"Not everything passed: {merged.headline}. See {folder / 'report.html'}", merged.model_dump(mode="json")
        )
    return merged.model_dump(mode="json")


def _sources(result: Source, out: Path) -> Sequence[Source]:
    """A folder stands for the results in it, apart from the report that is about to be replaced."""
    if not isinstance(result, Path) or not result.is_dir():
        return [result]
    files = sorted(file for name in (PARITY, BENCHMARK, REPORT, PAGE_RESULTS) for file in result.rglob(name))
    files = [f for f in files if TUNED not in f.relative_to(result).parts and f.resolve() != (out / REPORT).resolve()]
    if not files and not (result / SITE).is_file():  # A site only has the builds that saved outputs came from.
        raise ZooError(f"{result} holds no {PARITY}, {BENCHMARK} or {REPORT}.")
    return files
