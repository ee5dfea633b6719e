from typing import Annotated, Any

from typer import Argument

import zoo
from zoo._cli.declaring import cli_command
from zoo._cli.summaries import megabytes
from zoo._cli.terminal import Terminal
from zoo._options.groups import OverwriteOptions
from zoo._options.per_command import SiteOptions


@cli_command(SiteOptions, OverwriteOptions)
def command(
    screen: Terminal,
    builds: Annotated[
        list[str], Argument(metavar="BUILD_DIR...", help="Build folders, a folder of them, or a release.")
    ],
    **options: Any,
) -> None:
    """Write a web page that checks and times builds in any browser."""
    zoo.web(*builds, ready=lambda site: _show(screen, site), progress=screen.progress, **options)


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
