"""MATLAB's MAT-file of level 5, written a block of rows at a time. SciPy's writer needs each array whole."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError

_HEADER = b"MATLAB 5.0 MAT-file, written by zoo".ljust(116) + bytes(8) + b"\x00\x01IM"
_INT8, _INT32, _UINT32, _DOUBLE, _MATRIX = 1, 5, 6, 9, 14
_DOUBLE_CLASS = 6
_MOST_BYTES = 2**31  # Of one array.
_BLOCK_ROWS = 1024


def write_arrays(path: Path, shapes: Mapping[str, tuple[int, ...]], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write arrays of doubles. Each row has the next entry along the first axis of every array."""
    with path.open("wb") as file:
        file.write(_HEADER)
        starts = {}
        for name, shape in shapes.items():
            if (size := 8 * math.prod(shape)) >= _MOST_BYTES:
                raise ZooError(f"'{name}' takes over 2 GB, which a .mat file cannot hold. Leave out --layout mars.")
            head = (
                _element(_UINT32, struct.pack("<II", _DOUBLE_CLASS, 0))
                + _element(_INT32, struct.pack(f"<{len(shape)}i", *shape))
                + _element(_INT8, name.encode())
                + struct.pack("<II", _DOUBLE, size)
            )
            file.write(struct.pack("<II", _MATRIX, len(head) + size) + head)
            starts[name] = file.tell()
            file.seek(starts[name] + size)
        remaining, done = iter(rows), 0
        while block := list(itertools.islice(remaining, _BLOCK_ROWS)):
            for name, shape in shapes.items():
                # MATLAB stores the first axis fastest, so a block has a piece in every column.
                columns = np.array([row[name] for row in block], "<f8").T.reshape(-1, len(block))
                for number, column in enumerate(columns):
                    file.seek(starts[name] + 8 * (number * shape[0] + done))
                    file.write(column.tobytes())
            done += len(block)


def _element(kind: int, content: bytes) -> bytes:
    if len(content) <= 4:  # The format's short form, which SciPy writes too.
        return struct.pack("<HH4s", kind, len(content), content)
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)
