"""Opening a text file that may be too long for memory."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from zoo._core.errors import ZooError


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Only Unicode is read, since a code page cannot be told from its bytes."""
    with path.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 12, 0) : error.end + 12]
        raise ZooError(
            f"{path} is not Unicode text, near {repr(near)[1:]}. Save it as UTF-8; in Excel, as 'CSV UTF-8'."
        ) from None
