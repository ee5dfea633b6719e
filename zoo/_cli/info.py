from typing import Annotated, Any

from typer import Argument

import zoo
from zoo._cli.declaring import cli_command
from zoo._cli.terminal import Terminal
from zoo._core.options import flag


@cli_command()
def command(screen: Terminal, model: Annotated[str, Argument(help="A name from `zoo list`.")]) -> None:
    """Show a model's options, preprocessing, licence and published weights."""
    manifest = zoo.info(model)
    screen.say(f"{manifest['name']}: {manifest['title']}", "bold")
    rows = [(key, manifest[key]) for key in ("task", "inputs", "outputs", "paper", "licence")]
    rows += [("options", _flags(manifest["options"]))]
    if "variants" in manifest:
        rows.append(("variants", ", ".join(manifest["variants"])))
    rows += [("preprocessing", ", ".join(f"{key} {value}" for key, value in manifest["preprocessing"].items()))]
    for entry in manifest["weights"]:
        checked = "" if "checksum" in entry else " (no published checksum)"
        checked += f", {entry['accuracy']}" if "accuracy" in entry else ""
        rows.append(
            (f"--weights {entry['tag']}", f"{_flags(entry.get('options', {}))} {entry['url']}{checked}".strip())
        )
    screen.table(("", ""), rows)
    screen.document(manifest)


def _flags(values: dict[str, Any]) -> str:
    return " ".join(f"{flag(name)} {value}" for name, value in values.items())
