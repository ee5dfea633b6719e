"""The files that are made from a run's rows. Each takes them a pass at a time, so that memory stays flat."""

from __future__ import annotations

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.records import Progress
from zoo._core.text import spreadsheet_cell
from zoo._inference.results.predictions import CORNERS
from zoo._media.video import Video
from zoo._pose.tracking.outputs.long_json import LongJson
from zoo._pose.tracking.outputs.mat_file import write_arrays

Row = dict[str, Any]
Rows = Callable[[], Iterable[Row]]
MARS_KEYS = ("keypoints", "scores", "bbox", "bscores")
_ARRAYS = {**{key: key for key in MARS_KEYS}, "found": "found", "timestamps": "time"}
"""Each array of the .json, and its entry in a row."""
RESULT_VERSION = 2
"""Of the .json. In version 1, an animal that was not found had the keypoints of its last box in every layout."""


class Names(NamedTuple):
    animals: Sequence[str]
    parts: Sequence[str]
    """Fewer than there are, where the pose model leaves their number open."""

    def part(self, index: int) -> Any:
        return spreadsheet_cell(self.parts[index]) if index < len(self.parts) else index


class TrackedVideo(NamedTuple):
    """All that an output may be made from."""

    rows: Rows
    names: Names
    edges: Sequence[tuple[int, int]]
    """The skeleton, as pairs of parts."""
    video: Video
    first_frame: int
    min_score: float
    possible_swaps: Sequence[dict[str, Any]]
    progress: Progress


def blanked(row: Row, missing: float | None = None) -> Row:
    """The pose model saw a stale box or a corner where an animal was not found, so what it said there is dropped."""
    if all(row["found"]):
        return row

    def blank(key: str, value: float | None) -> list[Any]:
        pairs = zip(row[key], row["found"], strict=True)
        return [own if is_found else np.full(np.shape(own), value).tolist() for own, is_found in pairs]

    return row | {key: blank(key, 0.0 if key == "bscores" else missing) for key in MARS_KEYS}


def _cell(value: float | None) -> str:
    return "" if value is None else f"{value:.7g}"


def write_json(rows: Rows, path: Path, about: dict[str, Any]) -> None:
    """In MARS's layout it is the twin of the .mat, and MARS's later stages need numbers in every frame of both."""
    is_for_mars = "mat" in about["files"]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(json.dumps({"zoo": {"format_version": RESULT_VERSION} | about})[:-1])
        for name, key in _ARRAYS.items():
            file.write(f',\n"{name}": [')
            for number, row in enumerate(rows() if is_for_mars else map(blanked, rows())):
                file.write(("," if number else "") + json.dumps(row[key]))
            file.write("]")
        file.write("}\n")


def stored_rows(path: Path) -> Rows:
    """Return the rows of a .json that `write_json` wrote."""
    document = LongJson(path)

    def rows() -> Iterator[Row]:
        columns = zip(*map(document.items, _ARRAYS), strict=True)
        for number, values in enumerate(columns, document.values["zoo"]["first_frame"]):
            yield dict(zip(_ARRAYS.values(), values, strict=True), frame=number)

    return rows


def write_csv(rows: Rows, path: Path, names: Names) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(("frame", "mouse", "part", "x", "y", "score", *CORNERS, "box_score", "time", "animal"))
        animals = list(map(spreadsheet_cell, names.animals))
        for row in map(blanked, rows()):
            time = "" if row["time"] is None else f"{row['time']:.6f}"
            for number, animal in enumerate(animals):
                points, scores, box, box_score = (row[key][number] for key in MARS_KEYS)
                shared = (*map(_cell, (*box, box_score)), time, animal)
                for part, values in enumerate(zip(*points, scores, strict=True)):
                    table.writerow((row["frame"], number, names.part(part), *map(_cell, values), *shared))


def write_deeplabcut(rows: Rows, path: Path, names: Names) -> None:
    """Its row of individuals is there only for several animals."""
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        for number, row in enumerate(map(blanked, rows())):
            if not number:
                table.writerows(_deeplabcut_header(names, len(row["scores"][0])))
            cells = [row["frame"]]
            for (xs, ys), scores in zip(row["keypoints"], row["scores"], strict=True):
                cells += [_cell(x) for point in zip(xs, ys, scores, strict=True) for x in point]
            table.writerow(cells)


def _deeplabcut_header(names: Names, parts: int) -> list[list[Any]]:
    columns = [
        ("zoo", spreadsheet_cell(animal), names.part(part), coordinate)
        for animal in names.animals
        for part in range(parts)
        for coordinate in ("x", "y", "likelihood")
    ]
    lines = zip(("scorer", "individuals", "bodyparts", "coords"), *columns, strict=True)
    return [list(line) for line in lines if line[0] != "individuals" or len(names.animals) > 1]


def write_mat(rows: Rows, path: Path) -> None:
    """MARS's four arrays, in doubles."""
    count, first = sum(1 for _ in rows()), next(iter(rows()))
    write_arrays(path, {key: (count, *np.shape(first[key])) for key in MARS_KEYS}, rows())
