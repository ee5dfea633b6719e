"""Reading a JSON object whose arrays are too long for memory.

Python writes NaN into JSON, as MARS and zoo do. Its own decoder reads that, and ijson's does not.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from zoo._core.errors import ZooError
from zoo._core.limits import TEXT_BYTES
from zoo.validation.labelled.text_files import open_text

_LOOKAHEAD = 2**16
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


class JsonStream:
    """Opening it checks the whole file, and notes where each key's value starts."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._starts: dict[str, int] = {}
        with self._cursor(0) as cursor:
            for _ in cursor.members("{", "}"):
                key = str(cursor.value())
                cursor.take(":")
                self._starts[key] = cursor.position
                for _ in cursor.members("[", "]") if cursor.peek() == "[" else [None]:
                    cursor.value()
            cursor.take("")

    def __contains__(self, key: str) -> bool:
        return key in self._starts

    def value(self, key: str) -> Any:
        with self._cursor(self._starts[key]) as cursor:
            return cursor.value()

    def items(self, key: str) -> Iterator[Any]:
        with self._cursor(self._starts[key]) as cursor:
            for _ in cursor.members("[", "]"):
                yield cursor.value()

    @contextlib.contextmanager
    def _cursor(self, start: int) -> Iterator[_Cursor]:
        with open_text(self._path) as file:
            cursor = _Cursor(file, start)
            try:
                yield cursor
            except (ValueError, RecursionError) as error:
                raise ZooError(
                    f"{self._path} is not a whole JSON object: {getattr(error, 'msg', error)}, near character "
                    f"{cursor.position}. If it was cut short, copy it or track again."
                ) from error


class _Cursor:
    def __init__(self, file: TextIO, start: int) -> None:
        for skipped in range(0, start, _LOOKAHEAD):
            file.read(min(_LOOKAHEAD, start - skipped))
        self._file, self._text, self._start, self._index = file, "", start, 0

    @property
    def position(self) -> int:
        return self._start + self._index

    def _read(self, count: int) -> bool:
        if more := self._file.read(count):
            self._text, self._start, self._index = self._text[self._index :] + more, self.position, 0
        return bool(more)

    def peek(self) -> str:
        """Return the next character that is not a space. Enough follows it that no number is cut in two."""
        while True:
            self._index = _SPACE.match(self._text, self._index).end()  # type: ignore[union-attr]
            if len(self._text) - self._index >= _LOOKAHEAD or not self._read(2 * _LOOKAHEAD):
                return self._text[self._index : self._index + 1]

    def take(self, *expected: str) -> str:
        if (found := self.peek()) not in expected:
            raise ValueError(f"unexpected {repr(found) if found else 'end'}")
        self._index += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self._index = _DECODER.raw_decode(self._text, self._index)
            except ValueError:
                if len(self._text) > TEXT_BYTES or not self._read(len(self._text)):
                    raise
            else:
                return value

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each member of an array or an object, for the caller to read it."""
        self.take(opening)
        mark = self.take(closing) if self.peek() == closing else ","
        while mark == ",":
            yield
            mark = self.take(",", closing)
