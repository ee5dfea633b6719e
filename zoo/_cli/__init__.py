"""The `zoo` command. Each command has its own file, and is a thin call of a public function."""

from __future__ import annotations

import gc
import importlib
import os
import re
import sys
from typing import Annotated

import typer

from zoo._cli.commands import HELP, epilog
from zoo._core.libraries import DEBUG_KEY, claim_process

app = typer.Typer(
    name="zoo",
    help="Build, convert and run CNNs. Every artifact is checked against its source.",
    epilog="`zoo COMMAND --help` gives its options and some examples.",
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


def _with_lists_joined(arguments: list[str]) -> list[str]:
    """The shell splits `--mean 104, 117, 123` into three arguments."""
    joined: list[str] = []
    for argument in arguments:
        follows_scaling = joined[-2:-1] in (["--mean"], ["--std"]) and len(joined[-1].split()) < 3
        if follows_scaling and re.fullmatch(r"-?[\d.]+[,;\])]?", argument) and not os.path.lexists(argument):
            joined[-1] += f" {argument}"
        else:
            joined.append(argument)
    return joined


def _declare(arguments: list[str]) -> None:
    """Declaring a command's options takes time, so only the one that is called gets them."""
    called = next((argument for argument in arguments if not argument.startswith("-")), None)
    for name in [called] if called in HELP and called == arguments[0] else HELP:
        command = importlib.import_module(f"zoo._cli.{name}").command
        declare = app.command(name, help=command.__doc__, short_help=HELP[name][0], epilog=epilog(name))
        declare(command if name == called else lambda: None)


def main() -> None:
    claim_process()
    _declare(sys.argv[1:])
    sys.argv = _with_lists_joined(sys.argv)
    try:
        app(prog_name="zoo")
    finally:
        gc.freeze()  # Or Python walks every object of every framework once more as it ends.
