from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.summaries import save_report, show_parity
from zoo._cli.terminal import outcome, terminal
from zoo._options.groups import OverwriteOptions, VerifyOptions


@options.flags(VerifyOptions, OverwriteOptions)
def command(
    reference: Annotated[
        str, Argument(metavar="BUILD_DIR|REFERENCE", help="A build folder, or the model to compare with.")
    ],
    candidates: Annotated[
        list[Path] | None, Argument(metavar="[CANDIDATE...]", help="Model files of any format.")
    ] = None,
    *,
    precision: Annotated[str | None, Option(metavar="NAME", help="Judge other tools' files as fp16 or int8.")] = None,
    layers: Annotated[bool, Option("--layers", help="Measure each layer's error even where parity holds.")] = False,
    report: options.Report = None,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Check a build again, or compare model files and find the first layer whose output differs."""
    with terminal(as_json, debug) as screen, outcome() as attempt:
        overwrite = shared.pop("overwrite")
        result = attempt(
            zoo.verify,
            reference,
            *candidates or [],
            precision=precision,
            layers=layers,
            progress=screen.progress,
            **shared,
        )
        show_parity(screen, result)
        if report:
            save_report(result, report, overwrite)
        screen.document(result)
