"""Opening a text file that may be too long for memory."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TextIO

from zoo._core.text import decode_text


def open_text(path: Path) -> TextIO:
    """It is read as Unicode. The bytes of another encoding are kept for `decoded`."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors="surrogateescape", newline="")


def decoded(text: str) -> str:
    """Decode a piece of an `open_text` file as its user saved it."""
    return text if text.isascii() else decode_text(text.encode(errors="surrogateescape"))
