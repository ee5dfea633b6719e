"""What every command does alike: progress on standard error, one result on standard output, errors as a few lines."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

import typer

from zoo._core.errors import ZooError, summary
from zoo._core.installed import not_installed
from zoo._core.libraries import DEBUG_KEY, silenced
from zoo._core.redaction import redact
from zoo._core.text import printable

_INTERRUPTED = 130
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_COLOURS = {"pass": "green", "fail": "bold red", "error": "bold red", "inconclusive": "yellow", "skipped": "yellow"}


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


@functools.cache
def _console(file: TextIO) -> Any:
    from rich.console import Console

    return Console(file=file, markup=False, highlight=False, emoji=False)


class Terminal:
    """Into a file or a pipe it writes plain lines, with nothing wrapped or cut.

    Names come from other people's files and must not steer the terminal, so all text passes through `printable`.
    """

    def __init__(self, out: TextIO, err: TextIO, as_json: bool) -> None:
        self.stream, self._err, self.as_json, self.has_document = out, err, as_json, False
        self._spinner: Any = None
        self._turn = threading.RLock()
        self.failure: ZooError | None = None

    def attempt(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Call it, and return a failed check's result too, so that it can be shown. The failure ends the command."""
        try:
            return function(*arguments, **keywords)
        except ZooError as error:
            if error.result is None:
                raise
            self.failure = error
            return error.result

    def progress(self, text: str) -> None:
        text = redact(text)
        with self._turn:
            if not self._err.isatty():
                print(printable(text), file=self._err, flush=True)
                return
            from rich.live import Live
            from rich.spinner import Spinner
            from rich.text import Text

            if self._spinner is None:
                self._spinner = Live(
                    console=_console(self._err), transient=True, redirect_stdout=False, redirect_stderr=False
                )
                self._spinner.start()
            self._spinner.update(Spinner("dots", Text(printable(text))))

    def end_progress(self) -> None:
        with self._turn:
            if self._spinner is not None:
                self._spinner.stop()
                self._spinner = None

    def _print(self, file: TextIO, text: str, style: str | None) -> None:
        self.end_progress()
        text = printable(redact(text), keep="\n\t")
        if style and file.isatty():
            _console(file).print(text, style=style, soft_wrap=True)
        else:
            print(text, file=file, flush=True)

    def warn(self, text: str, style: str = "yellow") -> None:
        self._print(self._err, text, style)

    def say(self, text: str = "", style: str | None = None) -> None:
        """Print for a reader. With --json that is standard error."""
        self._print(self._err if self.as_json else self.stream, text, style)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.end_progress()
        if self.as_json:
            return
        cells = [[printable(cell, keep="\n") for cell in row] for row in rows]
        if not self.stream.isatty():
            self.say("\n".join(aligned([headings, *cells] if any(headings) else cells)))
            return
        from rich.table import Column, Table
        from rich.text import Text

        table = Table(
            *(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False, show_header=any(headings)
        )
        for row in cells:
            table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in row))
        _console(self.stream).print(table)

    def document(self, content: Any) -> None:
        if self.as_json:
            self.end_progress()
            self.has_document = True
            print(json.dumps(content, indent=2, default=str), file=self.stream)


def _explain(error: BaseException, interrupted: str) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return interrupted, _INTERRUPTED
    if isinstance(error, ModuleNotFoundError) and error.name:
        error = not_installed(error.name)
    if isinstance(error, ZooError):
        return str(error), error.exit_status
    if isinstance(error, OSError):
        return f"{error.filename or 'Cannot go on'}: {error.strerror or error}.", 2
    if isinstance(error, MemoryError):
        return "Out of memory. Try fewer targets at a time, or a smaller model.", 2
    return f"Unexpected {type(error).__name__}: {summary(error)}\nRun again with --debug, and please report it.", 2


@contextlib.contextmanager
def _on_interruption(handler: Callable[..., None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, earlier in before.items():
            if signal.getsignal(number) is handler:
                signal.signal(number, earlier)


def _ignore_more() -> None:
    """A second Ctrl-C must not break into the cleaning up after the first."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _unwind(*_: object) -> None:
    _ignore_more()
    raise KeyboardInterrupt


@contextlib.contextmanager
def terminal(as_json: bool, debug: bool, interrupted: str, can_stop_at_once: bool) -> Iterator[Terminal]:
    """A command that `can_stop_at_once` leaves nothing to clean up, so Ctrl-C does not wait for its threads."""
    if debug:
        os.environ[DEBUG_KEY] = "1"
    with contextlib.ExitStack() as stack:
        # Our own copies of the two streams, since the originals are closed off to whatever libraries print.
        out, err = (
            stack.enter_context(open(os.dup(descriptor), "w", encoding=stream.encoding, errors="backslashreplace"))  # noqa: PTH123
            for descriptor, stream in ((1, sys.stdout), (2, sys.stderr))
        )
        stack.enter_context(silenced())
        screen = Terminal(out, err, as_json)

        def stop(*_: object) -> None:
            _ignore_more()
            try:
                screen.warn(interrupted, "red")
                screen.document({"error": interrupted, "exit_status": _INTERRUPTED})
                out.flush()
            finally:
                os._exit(_INTERRUPTED)

        stack.callback(screen.end_progress)
        try:
            with _on_interruption(stop if can_stop_at_once else _unwind):
                yield screen
            if screen.failure:
                raise screen.failure
        except (typer.Exit, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            message, status = _explain(error, interrupted)
            if os.environ.get(DEBUG_KEY):
                import traceback

                print(printable(redact(traceback.format_exc()), keep="\n\t"), file=err, end="")
            screen.warn(message if status == _INTERRUPTED else f"Error: {message}", "red")
            if not screen.has_document:
                screen.document({"error": redact(message), "exit_status": status})
            raise typer.Exit(status) from None
