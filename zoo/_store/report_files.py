"""The four files of `zoo report`."""

from __future__ import annotations

import contextlib
from pathlib import Path, PureWindowsPath

from zoo._core.errors import ZooError, abridge
from zoo._store.json_files import read_record, write_record
from zoo._store.overwriting import Earlier, has_text, is_record
from zoo._store.staging import staged
from zoo._store.timing_files import lost_timings
from zoo.validation.parity.results import ArtifactResult, ParityReport
from zoo.validation.reports import Report, column_of, junit, markdown, page

REPORT = "report.json"
_RENDERERS = {"junit.xml": junit.render, "summary.md": markdown.render, "report.html": page.render}


def write_report(report: Report, folder: Path, overwrite: bool) -> None:
    with staged(folder, overwrite) as staging:
        write_record(report, staging.new / REPORT)
        for name, render in _RENDERERS.items():
            (staging.new / name).write_text(render(report), "utf-8", errors="replace")
        staging.publish(_earlier(folder, report))


def _earlier(folder: Path, new: Report) -> Earlier:
    with contextlib.suppress(ZooError):
        old = read_record(Report, folder / REPORT)
        files = {name: has_text(render, old) for name, render in _RENDERERS.items()} | {REPORT: is_record(Report)}
        return Earlier(files, _lost_results(old, new) or lost_timings(old.benchmarks, new.benchmarks))
    return Earlier()


def _lost_results(old: Report, new: Report) -> str | None:
    """Each earlier result needs one of its own: of the same source, in the same format and on the same device."""
    free, lost = [(report, result) for report in new.parity for result in report.results], []
    for report in old.parity:
        for result in report.results:
            if repeated := next((each for each in free if _repeats(*each, report, result)), None):
                free.remove(repeated)
            else:
                lost.append(f"{report.title} as {column_of(result)}")
    return f"a report on {abridge(lost, 3)}" if lost else None


def _repeats(report: ParityReport, result: ArtifactResult, old_report: ParityReport, old: ArtifactResult) -> bool:
    # An untrained build has no ids, nor has a report of zoo 0.1.
    is_same_source = not old_report.source_ids or not set(old_report.source_ids).isdisjoint(report.source_ids)
    is_same_file = PureWindowsPath(result.artifact).name == PureWindowsPath(old.artifact).name
    return is_same_source and is_same_file and column_of(result) == column_of(old)
