"""A JSON object whose arrays are too long for memory. Python writes NaN into JSON, which ijson would refuse."""

from __future__ import annotations

import itertools
import marshal
import re
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import json_stream
from json_stream.base import StreamingJSONList, StreamingJSONObject

from zoo._core.errors import ZooError, summary
from zoo._core.text import open_text

_BLOCK_ITEMS, _CHUNK_CHARACTERS = 1024, 2**20
# How Python writes a byte of a file's name that is not UTF-8. The parser refuses such half of a pair.
_LONE_SURROGATE = re.compile(r"\\udc(?<!\\ud[89ab]..\\udc)..")


class LongJson:
    """It is parsed once. Its arrays then wait in a temporary file, from which several can be read side by side."""

    def __init__(self, path: Path) -> None:
        self.values: dict[str, Any] = {}
        """Those that are not arrays."""
        self.arrays: dict[str, list[tuple[int, int]]] = {}
        """The offset and the size of each block."""
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as this object.
        weakref.finalize(self, self._spool.close)
        for _ in _chunks(path):  # The parser would disguise an error in reading or decoding.
            pass
        try:
            documents = json_stream.load_many(_chunks(path))
            if not isinstance(document := next(documents, None), StreamingJSONObject):
                raise ValueError("it does not start with {")
            for key, value in document.items():
                self._keep(key, value)
            for _ in documents:
                raise ValueError("more follows its end")
        except ValueError as error:
            raise ZooError(
                f"{path} is not a whole JSON object: {summary(error)}. If it was cut short, copy it or track again."
            ) from error

    def _keep(self, key: str, value: Any) -> None:
        if not isinstance(value, StreamingJSONList):
            self.values[key] = json_stream.to_standard_types(value)
            return
        self.arrays[key], items = [], map(json_stream.to_standard_types, value)
        while block := list(itertools.islice(items, _BLOCK_ITEMS)):
            self.arrays[key].append((self._spool.tell(), self._spool.write(marshal.dumps(block))))

    def items(self, key: str) -> Iterator[Any]:
        for offset, size in self.arrays[key]:
            self._spool.seek(offset)
            yield from marshal.loads(self._spool.read(size))


def _chunks(path: Path) -> Iterator[bytes]:
    with open_text(path) as file:
        while chunk := file.read(_CHUNK_CHARACTERS):
            yield _LONE_SURROGATE.sub("\ufffd", chunk).encode()
