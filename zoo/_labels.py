"""Label files: a name on each line, with or without its number."""

from __future__ import annotations

import csv
import json
import re
from pathlib import Path

from zoo._errors import ZooError, blamed_on
from zoo._limits import read_small
from zoo._text import decode_text

_HEADINGS = {"category", "class", "classes", "id", "index", "label", "labels", "name", "names", "part", "parts"}
_MOST_LABELS = 1_000_000
_NUMBERED = re.compile(r"""["']?(\d{1,6})["']?\s*[,;:\t ]\s*(.+)""")


def read_labels(path: Path, count: int | None = None) -> tuple[str, ...]:
    """`count` is how many names the model needs, where that is known."""
    if not path.is_file():
        raise ZooError(f"The labels file {path} does not exist.")
    text = decode_text(read_small(path)).strip()
    with blamed_on(f"Cannot read labels from {path}"):
        names = _from_json(text) if text.startswith(("[", "{")) else _from_lines(text, count)
    if not names or (count is not None and len(names) != count):
        raise ZooError(f"{path} holds {len(names)} labels, and the model needs {count or 'some'}.")
    return tuple(names)


def _by_number(names: dict[int, str], count: int | None) -> list[str]:
    if max(names) >= _MOST_LABELS:
        raise ValueError(f"label {max(names)} is beyond the limit of {_MOST_LABELS:,}.")
    first = 1 if min(names) == 1 and max(names) == count else 0
    return [names.get(number, str(number)) for number in range(first, max(names) + 1)]


def _from_json(text: str) -> list[str]:
    document = json.loads(text)
    if isinstance(document, dict):
        return _by_number({int(key): str(name) for key, name in document.get("id2label", document).items()}, None)
    return [str(name) for name in document]


def _from_lines(text: str, count: int | None) -> list[str]:
    lines = [line.strip().strip(",;").strip() for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith(("#", "sep="))]
    is_header = lines and set(re.findall("[a-z]+", lines[0].lower())) <= _HEADINGS and re.search("[a-zA-Z]", lines[0])
    if is_header and len(lines) != count:
        del lines[0]
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if lines and len(numbered) == len(lines):
        return _by_number({int(match[1]): _unquoted(match[2]) for match in numbered}, count)
    return [_unquoted(line) for line in lines]


def _unquoted(text: str) -> str:
    return next(csv.reader([text]))[0].strip() if text.startswith('"') and text.endswith('"') else text
