from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.terminal import outcome, terminal
from zoo._options.groups import OverwriteOptions


@options.flags(OverwriteOptions)
def command(
    results: Annotated[list[Path], Argument(metavar="PATH...", help="Folders of builds, or JSON results.")],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="Where the report's four files go.")] = Path("report"),
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Merge parity and benchmark results into JSON, JUnit XML, Markdown and one HTML page."""
    with terminal(as_json, debug) as screen, outcome() as attempt:
        from zoo.validation.reports import Report

        merged = attempt(zoo.report, *results, out=out, **shared)
        screen.say(
            f"{Report.model_validate(merged).headline}: report.html, report.json, junit.xml and summary.md in {out}"
        )
        screen.document(merged)
