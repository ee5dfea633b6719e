"""A run's results so far, a line for each frame, and the lab's files made from them."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo._errors import ZooError
from zoo._files import replacing
from zoo._prediction.wording import CORNERS
from zoo._text import spreadsheet_cell

FORMAT_VERSION = 1
_LAB_KEYS = ("keypoints", "scores", "bbox", "bscores")


class Journal:
    """Its first line says which video, models and options the rest belongs to."""

    def __init__(self, path: Path, identity: dict[str, Any], restart: bool) -> None:
        self.path, self.count = path, 0
        self.state: list[dict[str, Any]] | None = None
        header = _line({"format_version": FORMAT_VERSION, **identity})
        if restart or not path.exists() or not path.stat().st_size:
            path.write_bytes(header)
        with path.open("r+b") as file:
            if file.readline() != header:
                raise ZooError(
                    f"{path} holds an unfinished run of another video, other models or other options. "
                    "Repeat that command to finish it, or give --restart to discard it."
                )
            end = file.tell()
            while (line := file.readline()).endswith(b"}\n"):
                try:
                    self.state = json.loads(line)["state"]
                except ValueError:
                    break
                self.count, end = self.count + 1, file.tell()
            file.truncate(end)  # A line that was being written when the run ended.

    def append(self, row: dict[str, Any], state: list[dict[str, Any]]) -> None:
        with self.path.open("ab") as file:
            file.write(_line({"row": row, "state": state}))
        self.count += 1

    def rows(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            file.readline()
            yield from (json.loads(line)["row"] for line in file)

    def write_json(self, path: Path, about: dict[str, Any]) -> None:
        """One pass for each key, so that memory stays flat."""
        with replacing(path) as unfinished, unfinished.open("w", encoding="utf-8") as file:
            file.write(json.dumps({"zoo": {"format_version": FORMAT_VERSION, **about}})[:-1])
            for key in _LAB_KEYS:
                file.write(f',\n"{key}": [')
                file.writelines("," * bool(number) + json.dumps(row[key]) for number, row in enumerate(self.rows()))
                file.write("]")
            file.write("}\n")

    def write_csv(self, path: Path, labels: Sequence[str]) -> None:
        with replacing(path) as unfinished, unfinished.open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(("frame", "mouse", "part", "x", "y", "score", *CORNERS, "box_score"))
            for row in self.rows():
                for mouse, (points, scores, box, box_score) in enumerate(zip(*map(row.get, _LAB_KEYS), strict=True)):
                    for part, values in enumerate(zip(*points, scores, strict=True)):
                        name = spreadsheet_cell(labels[part]) if part < len(labels) else part
                        table.writerow((row["frame"], mouse, name, *(f"{x:.7g}" for x in (*values, *box, box_score))))


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8) == b'{"zoo": '


def _line(content: dict[str, Any]) -> bytes:
    return json.dumps(content, sort_keys=True).encode() + b"\n"
