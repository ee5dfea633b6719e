from typing import Annotated

from typer import Argument

import zoo
from zoo._cli.declaring import cli_command
from zoo._cli.summaries import megabytes
from zoo._cli.terminal import Terminal
from zoo._core.errors import unknown


@cli_command()
def command(
    screen: Terminal,
    action: Annotated[str, Argument(help="list or clear.")] = "list",
    kind: Annotated[str | None, Argument(help="Only builds, models, weights, releases, web or engines.")] = None,
) -> None:
    """List or clear the cache of builds, named models, weights, releases, web runtimes and TensorRT engines."""
    if action not in ("list", "clear"):
        raise unknown("action", action, ("list", "clear"))
    entries = zoo.clear_cache(kind) if action == "clear" else [e for e in zoo.list_cache() if kind in (None, e["kind"])]
    if action == "list" and entries:
        screen.table(
            ("kind", "name", "size", "used"),
            [(e["kind"], e["name"], megabytes(e["size"]), e["time"]) for e in entries],
        )
    total = megabytes(sum(entry["size"] for entry in entries))
    screen.say(f"{len(entries)} entries, {total}{', removed' if action == 'clear' else ''}.")
    screen.document(entries)
