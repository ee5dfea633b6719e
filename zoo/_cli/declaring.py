"""Options that only the command line has, and the flags for those that a public function declares."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from zoo._core.options import flag, options_of
from zoo.converters.formats import TARGETS

Command = Callable[..., None]

Json = Annotated[bool, Option("--json", help="Print one JSON document instead.")]
Debug = Annotated[bool, Option("--debug", help="Show tracebacks and the frameworks' logs.")]
Targets = Annotated[str, Option(metavar="LIST", help=f"Any of {', '.join(TARGETS)}; or all.")]
Report = Annotated[
    Path | None, Option("--report", metavar="DIR", help="Also write the result as JSON, JUnit, Markdown and HTML.")
]


def flags(*groups: type) -> Callable[[Command], Command]:
    """Give a command a flag for each option of these groups. They arrive in its last parameter, `**shared`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, as_json, debug, _ = signature.parameters.values()
        shared = [_parameter(name, *declared) for group in groups for name, declared in options_of(group).items()]
        command.__signature__ = signature.replace(parameters=[*own, *shared, as_json, debug])  # type: ignore[attr-defined]
        return command

    return decorate


def _parameter(name: str, kind: Any, option: Any) -> inspect.Parameter:
    kind = option.typed_as or kind
    # Without a name, typer would give a switch that is off a --no- form too.
    names = [flag(name)] if option.default is False else []
    declared = Option(*names, metavar=option.metavar, help=option.help)
    annotation = Annotated[kind | None if option.default is None else kind, declared]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation)
