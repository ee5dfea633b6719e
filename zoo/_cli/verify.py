from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli.declaring import ReportOptions, cli_command
from zoo._cli.summaries import save_report, show_parity
from zoo._cli.terminal import Terminal
from zoo._options.groups import OverwriteOptions, VerifyOptions


@cli_command(ReportOptions, VerifyOptions, OverwriteOptions)
def command(
    screen: Terminal,
    reference: Annotated[
        str, Argument(metavar="BUILD_DIR|REFERENCE", help="A build folder, or the model to compare with.")
    ],
    candidates: Annotated[
        list[Path] | None, Argument(metavar="[CANDIDATE...]", help="Model files of any format.")
    ] = None,
    *,
    precision: Annotated[str | None, Option(metavar="NAME", help="Judge other tools' files as fp16 or int8.")] = None,
    pair: Annotated[
        list[str] | None,
        Option(metavar="NAME=NAME[@AXES]", help="Which of a candidate's tensors is which of the reference's."),
    ] = None,
    layers: Annotated[bool, Option("--layers", help="Measure each layer's error even where parity holds.")] = False,
    **options: Any,
) -> None:
    """Check a build again, or compare model files and find the first layer whose output differs."""
    report, overwrite = options.pop("report"), options.pop("overwrite")
    options |= {"precision": precision, "pair": pair, "layers": layers}
    result = screen.attempt(zoo.verify, reference, *candidates or [], progress=screen.progress, **options)
    show_parity(screen, result)
    if report:
        save_report(result, report, overwrite)
    screen.document(result)
