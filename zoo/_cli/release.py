from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.summaries import megabytes
from zoo._cli.terminal import terminal
from zoo._options.groups import OverwriteOptions


@options.flags(OverwriteOptions)
def command(
    builds: Annotated[list[Path], Argument(metavar="BUILD_DIR...", help="Builds that passed parity.")],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to publish.")],
    name: Annotated[
        list[str] | None,
        Option("--name", metavar="NAME", help="What `zoo pull` knows a build by. One for each, in order."),
    ] = None,
    licence: Annotated[str | None, Option(metavar="TEXT", help="The licence of your own weights.")] = None,
    allow_untrained: Annotated[bool, Option("--allow-untrained", help="Release untrained weights too.")] = False,
    tuned: Annotated[bool, Option("--tuned", help="Also what `zoo tune` chose, and the files it made.")] = False,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Turn builds into flat assets, with an index, checksums and model cards."""
    with terminal(as_json, debug) as screen:
        index = zoo.release(
            *builds,
            out=out,
            name=name,
            licence=licence,
            allow_untrained=allow_untrained,
            tuned=tuned,
            progress=screen.progress,
            **shared,
        )
        rows = [(b["name"], a["name"], megabytes(a["size"])) for b in index["builds"] for a in b["assets"].values()]
        screen.table(("name", "asset", "size"), rows)
        screen.say(f"Publish every file in {out}.")
        screen.document(index)
