"""An entry of the cache: the files that zoo put in a folder, which may hold others."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import NamedTuple

from zoo._core.files import remove, total_size


class CacheEntry(NamedTuple):
    folder: Path
    name: str
    files: list[Path]
    """Each is zoo's throughout, also where it is a folder."""

    @property
    def size(self) -> int:
        return total_size(filter(Path.exists, self.files))

    def remove(self) -> None:
        for file in self.files:
            remove(file)
        inner = {parent for file in self.files for parent in file.parents if parent.is_relative_to(self.folder)}
        for folder in sorted(inner, reverse=True):
            with contextlib.suppress(OSError):  # It holds something else.
                folder.rmdir()
