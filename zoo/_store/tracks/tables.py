"""The files that are made from a run's rows. Each takes them a pass at a time, so that memory stays flat."""

from __future__ import annotations

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.libraries import library
from zoo._core.text import spreadsheet_cell
from zoo._inference.predictions import CORNERS

Row = dict[str, Any]
Rows = Callable[[], Iterable[Row]]
MARS_KEYS = ("keypoints", "scores", "bbox", "bscores")
_ARRAYS = {**{key: key for key in MARS_KEYS}, "found": "found", "timestamps": "time"}
"""Each array of the .json, and its entry in a row."""
_MAT_HEADER = b"MATLAB 5.0 MAT-file, written by zoo".ljust(116)


class Names(NamedTuple):
    animals: Sequence[str]
    parts: Sequence[str]
    """Fewer than there are, where the pose model leaves their number open."""

    def part(self, index: int) -> Any:
        return spreadsheet_cell(self.parts[index]) if index < len(self.parts) else index


def write_json(rows: Rows, path: Path, about: dict[str, Any]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(json.dumps({"zoo": about})[:-1])
        for name, key in _ARRAYS.items():
            file.write(f',\n"{name}": [')
            for number, row in enumerate(rows()):
                file.write("," * bool(number) + json.dumps(row[key]))
            file.write("]")
        file.write("}\n")


def stored_rows(path: Path) -> Rows:
    """Return the rows of a .json that `write_json` wrote. It is read whole."""
    document = json.loads(path.read_bytes())

    def rows() -> Iterator[Row]:
        columns = zip(*(document[name] for name in _ARRAYS), strict=True)
        for number, values in enumerate(columns, document["zoo"]["first_frame"]):
            yield dict(zip(_ARRAYS.values(), values, strict=True), frame=number)

    return rows


def write_csv(rows: Rows, path: Path, names: Names) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(("frame", "mouse", "part", "x", "y", "score", *CORNERS, "box_score", "time", "animal"))
        animals = list(map(spreadsheet_cell, names.animals))
        for row in rows():
            time = "" if row["time"] is None else f"{row['time']:.6f}"
            for mouse, (points, scores, box, box_score) in enumerate(
                zip(*(row[key] for key in MARS_KEYS), strict=True)
            ):
                shared = (*(f"{x:.7g}" for x in (*box, box_score)), time, animals[mouse])
                for part, values in enumerate(zip(*points, scores, strict=True)):
                    table.writerow((row["frame"], mouse, names.part(part), *(f"{x:.7g}" for x in values), *shared))


def write_deeplabcut(rows: Rows, path: Path, names: Names) -> None:
    """Its row of individuals is there only for several animals. An animal that was not found has empty cells."""
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        for number, row in enumerate(rows()):
            if not number:
                table.writerows(_deeplabcut_header(names, len(row["scores"][0])))
            cells = [row["frame"]]
            for (xs, ys), scores, is_found in zip(row["keypoints"], row["scores"], row["found"], strict=True):
                cells += [f"{x:.7g}" if is_found else "" for point in zip(xs, ys, scores, strict=True) for x in point]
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
    """MARS's four arrays, in doubles. SciPy takes them whole."""
    arrays = {}
    for key in MARS_KEYS:
        shape = np.shape(next(iter(rows()))[key])
        arrays[key] = np.fromiter((row[key] for row in rows()), np.dtype((np.float64, shape)))
    with path.open("wb") as file:
        library("scipy.io").savemat(file, arrays)
        file.seek(0)
        file.write(_MAT_HEADER)  # SciPy's holds the date, which would make equal results differ.
