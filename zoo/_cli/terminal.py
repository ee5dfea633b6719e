"""What every command does alike: progress on standard error, one result on standard output, errors as a few lines."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

import typer

from zoo._errors import ZooError, summary
from zoo._libraries import DEBUG_KEY, not_installed, silenced

_INTERRUPTED = 130
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _printable(text: object) -> str:
    """Names come from other people's files, and must not steer the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(text))


class Terminal:
    def __init__(self, out: TextIO, err: TextIO, as_json: bool) -> None:
        from rich.console import Console

        self.stream, self.as_json, self.has_document = out, as_json, False
        # Into a file or a pipe, nothing is wrapped or cut.
        self._out, self._err = (
            Console(file=file, markup=False, highlight=False, emoji=False, width=None if file.isatty() else 10_000)
            for file in (out, err)
        )
        self._spinner: Any = None

    def progress(self, text: str) -> None:
        from rich.text import Text

        if not self._err.is_terminal:
            self._err.print(_printable(text))
            return
        if self._spinner is None:
            from rich.live import Live

            self._spinner = Live(console=self._err, transient=True, redirect_stdout=False, redirect_stderr=False)
            self._spinner.start()
        from rich.spinner import Spinner

        self._spinner.update(Spinner("dots", Text(_printable(text))))

    def end_progress(self) -> None:
        if self._spinner is not None:
            self._spinner.stop()
            self._spinner = None

    def warn(self, text: str, style: str = "yellow") -> None:
        self.end_progress()
        self._err.print(_printable(text), style=style, soft_wrap=True)

    def say(self, text: str = "", style: str | None = None) -> None:
        """Print for a reader. With --json that is standard error."""
        self.end_progress()
        (self._err if self.as_json else self._out).print(_printable(text), style=style, soft_wrap=True)

    def plain(self, text: str) -> None:
        """Print at a small part of the cost of `say`."""
        print(_printable(text), file=self.stream, flush=self._out.is_terminal)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        from rich.table import Column, Table
        from rich.text import Text

        colours = {
            "pass": "green",
            "fail": "bold red",
            "error": "bold red",
            "inconclusive": "yellow",
            "skipped": "yellow",
        }
        table = Table(
            *(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False, show_header=any(headings)
        )
        for row in rows:
            table.add_row(*(Text(_printable(cell), colours.get(str(cell), "")) for cell in row))
        self.end_progress()
        if not self.as_json:
            self._out.print(table)

    def document(self, content: Any) -> None:
        if self.as_json:
            self.end_progress()
            self.has_document = True
            print(json.dumps(content, indent=2, default=str), file=self.stream)


@contextlib.contextmanager
def outcome() -> Iterator[Callable[..., Any]]:
    """Yield a caller that returns a failed check's result too, so that it can be shown. The failure is raised after."""
    failures = []

    def attempt(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except ZooError as error:
            if error.result is None:
                raise
            failures.append(error)
            return error.result

    yield attempt
    if failures:
        raise failures[0]


def _explain(error: BaseException, interrupted: str) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return interrupted, _INTERRUPTED
    if isinstance(error, ModuleNotFoundError) and error.name:
        error = not_installed(error.name.partition(".")[0])
    if isinstance(error, ZooError):
        return str(error), error.exit_status
    if isinstance(error, OSError):
        return f"{error.filename or 'Cannot go on'}: {error.strerror or error}.", 2
    if isinstance(error, MemoryError):
        return "Out of memory. Try fewer targets at a time, or a smaller model.", 2
    return f"Unexpected {type(error).__name__}: {summary(error)}\nRun again with --debug, and please report it.", 2


@contextlib.contextmanager
def terminal(
    as_json: bool, debug: bool, interrupted: str = "Interrupted. Nothing unfinished was kept."
) -> Iterator[Terminal]:
    if debug:
        os.environ[DEBUG_KEY] = "1"
    with contextlib.ExitStack() as stack:
        # Our own copies of the two streams, since the originals are closed off to whatever libraries print.
        out, err = (
            stack.enter_context(open(os.dup(descriptor), "w", encoding=stream.encoding, errors="backslashreplace"))  # noqa: PTH123
            for descriptor, stream in ((1, sys.stdout), (2, sys.stderr))
        )
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        stack.enter_context(silenced())
        screen = Terminal(out, err, as_json)
        stack.callback(screen.end_progress)
        try:
            yield screen
        except (typer.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            message, status = _explain(error, interrupted)
            if os.environ.get(DEBUG_KEY):
                import traceback

                traceback.print_exc(file=err)
            screen.warn(message if status == _INTERRUPTED else f"Error: {message}", "red")
            if not screen.has_document:
                screen.document({"error": message, "exit_status": status})
            raise typer.Exit(status) from None
