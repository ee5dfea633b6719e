"""The `zoo` command. Each command has its own file, and is a thin call of a public function."""

from __future__ import annotations

import os
from typing import Annotated

import typer

from zoo._cli import (
    bench,
    build,
    cache,
    convert,
    doctor,
    info,
    inspect,
    list_models,
    pull,
    release,
    report,
    run,
    track,
    tune,
    verify,
)
from zoo._libraries import DEBUG_KEY, claim_process

app = typer.Typer(
    name="zoo",
    help="Build, convert and run CNNs. Every artifact is checked against its source.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        import zoo

        print(f"zoo {zoo.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks and the frameworks' logs.")] = False,
) -> None:
    if debug:
        os.environ[DEBUG_KEY] = "1"


_COMMANDS = (
    list_models,
    info,
    build,
    convert,
    inspect,
    verify,
    report,
    run,
    track,
    bench,
    tune,
    doctor,
    release,
    pull,
    cache,
)
for _module in _COMMANDS:
    app.command(_module.__name__.rpartition(".")[2].removesuffix("_models"))(_module.command)


def main() -> None:
    claim_process()
    app(prog_name="zoo")
