"""Making a command of a function: its flags from groups of options, and what only the command line has."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypedDict

import typer

from zoo._cli.terminal import terminal
from zoo._core.options import Option, flag, options_of

Command = Callable[..., None]

RESUMABLE = "Interrupted. The same command goes on from here."


class ReportOptions(TypedDict):
    report: Annotated[Path | None, Option("Also write the result as JSON, JUnit, Markdown and HTML.", "DIR")]


class _OutputOptions(TypedDict):
    json: Annotated[bool, Option("Print one JSON document instead.", default=False)]
    debug: Annotated[bool, Option("Show tracebacks and the frameworks' logs.", default=False)]


def cli_command(
    *groups: type, interrupted: str = "Interrupted. Nothing unfinished was kept.", can_stop_at_once: bool = False
) -> Callable[[Command], Command]:
    """Give a function a Terminal as its first argument, and a flag for each option of these groups.

    Those arrive in its `**options`. Its other parameters are typer's, and come first in the help.
    """
    shared = {name: declared for group in (*groups, _OutputOptions) for name, declared in options_of(group).items()}

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def command(*, json: bool, debug: bool, **options: Any) -> None:
            with terminal(json, debug, interrupted, can_stop_at_once) as screen:
                function(screen, **options)

        _, *parameters = inspect.signature(function).parameters.values()
        own = [each for each in parameters if each.kind != each.VAR_KEYWORD]
        flags = [_parameter(name, *declared) for name, declared in shared.items()]
        command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        return command

    return decorate


def _parameter(name: str, kind: Any, option: Option) -> inspect.Parameter:
    kind = option.typed_as or kind
    # Without a name, typer would give a switch that is off a --no- form too, and would spell --name as its metavar.
    names = [] if option.default is True else [flag(name)]
    declared = typer.Option(*names, metavar=option.metavar, help=option.help)
    annotation = Annotated[kind | None if option.default is None else kind, declared]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation)
