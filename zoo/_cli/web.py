from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.summaries import megabytes
from zoo._cli.terminal import Terminal, terminal
from zoo._options.groups import OverwriteOptions


@options.flags(OverwriteOptions)
def command(
    builds: Annotated[
        list[str],
        Argument(metavar="BUILD_DIR...", help="Build folders, a folder of them, or a release."),
    ],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The site's folder.")] = Path("site"),
    serve: Annotated[bool, Option("--serve", help="Then serve it, until Ctrl-C.")] = False,
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Where to listen. By default 127.0.0.1: for this machine only.")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", help="By default 8000, or any if that is taken.")] = None,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Write a web page that checks and times builds in any browser."""
    with terminal(as_json, debug) as screen:
        zoo.web(
            *builds,
            out=out,
            serve=serve,
            host=host,
            port=port,
            ready=lambda site: _show(screen, site),
            progress=screen.progress,
            **shared,
        )


def _show(screen: Terminal, site: dict[str, Any]) -> None:
    rows = [(artifact["model"], artifact["path"], megabytes(artifact["size"])) for artifact in site["artifacts"]]
    screen.table(("model", "artifact", "size"), rows)
    for note in site["notes"]:
        screen.say(note, "yellow")
    runtimes = " and ".join(f"{name} {version}" for name, version in site["runtimes"].items())
    screen.say(f"The site is in {site['folder']}: {megabytes(site['size'])}, with {runtimes}.")
    if site["url"]:
        screen.say(f"Open {site['url']} (Ctrl-C ends the server).", "bold")
    else:
        screen.say("Publish that folder on any static host, or look at it with --serve.")
    screen.document(site)
    screen.stream.flush()
