from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli.declaring import cli_command
from zoo._cli.summaries import megabytes
from zoo._cli.terminal import Terminal
from zoo._options.groups import OverwriteOptions
from zoo._options.per_command import PackingOptions


@cli_command(PackingOptions, OverwriteOptions)
def command(
    screen: Terminal,
    builds: Annotated[list[Path], Argument(metavar="BUILD_DIR...", help="Builds that passed parity.")],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to publish.")],
    **options: Any,
) -> None:
    """Turn builds into flat assets, with an index, checksums and model cards."""
    index = zoo.release(*builds, out=out, progress=screen.progress, **options)
    rows = [(b["name"], a["name"], megabytes(a["size"])) for b in index["builds"] for a in b["assets"].values()]
    screen.table(("name", "asset", "size"), rows)
    screen.say(f"Publish every file in {out}.")
    screen.document(index)
