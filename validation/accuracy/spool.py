"""An array with a row for each frame of a video, which is kept in a temporary file and read in blocks."""

from __future__ import annotations

import math
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

from zoo._core.records import Array

BLOCK_ROWS = 1024


class Spool:
    def __init__(self, blocks: Iterable[Array]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the spool.
        weakref.finalize(self, self._file.close)
        self.shape: tuple[int, ...] = (0,)
        for block in blocks:
            if self.shape[0] and block.shape[1:] != self.shape[1:]:
                raise ValueError("its frames differ in their numbers of animals or parts")
            self._file.write(block.astype(np.float64).tobytes())
            self.shape = (self.shape[0] + len(block), *block.shape[1:])

    def __iter__(self) -> Iterator[Array]:
        return self.blocks(0, self.shape[0])

    def blocks(self, start: int, stop: int) -> Iterator[Array]:
        row_bytes = 8 * math.prod(self.shape[1:])
        for first in range(start, stop, BLOCK_ROWS):
            self._file.seek(first * row_bytes)
            content = self._file.read(min(BLOCK_ROWS, stop - first) * row_bytes)
            yield np.frombuffer(content, np.float64).reshape(-1, *self.shape[1:])
