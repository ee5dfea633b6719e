"""DeepLabCut's table of keypoints, as it writes it or as a spreadsheet saves it again. Labels and tracks share it."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo._core.errors import ZooError, blamed_on
from zoo._core.records import Array
from zoo._core.text import decode_text
from zoo.validation.labelled.poses import ONE_ANIMAL, check_spellings

_HEADINGS = ("scorer", "individuals", "bodyparts", "coords")
_COORDS_ROW = re.compile(r"""(?:^|(?<=\r))[ ,;\t|"]*coords[" ]*([,;\t|])""", re.IGNORECASE | re.MULTILINE)
_NO_VALUE = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
# 1,234 may be a little over one, or over a thousand. No picture is wide enough for that doubt about 21,521.
_DOUBTFUL = re.compile(r"[1-9][.,]\d{3}")
# DeepLabCut's individual for landmarks of the arena.
_NOT_AN_ANIMAL = "single"


class Row(NamedTuple):
    number: int
    cells: list[str]


class KeypointTable(NamedTuple):
    parts: tuple[str, ...]
    animals: tuple[str, ...]
    names: list[str]
    """What each row is about: a picture's path or a frame's number."""
    origins: list[str]
    points: Array
    """[rows, animals, parts, (x, y)]"""
    has_likelihoods: bool
    parts_origin: str
    landmarks: tuple[str, ...]
    """Points that belong to no animal, which are left out."""


def parse_table(path: Path, content: bytes) -> KeypointTable:
    rows = _rows(path, decode_text(content))
    header = _header(path, rows)
    columns = _columns(path, header)
    first_value = min(min(places.values()) for places in columns.values())
    landmarks = [part for animal, part in columns if animal == _NOT_AN_ANIMAL]
    if len(landmarks) == len(columns):
        landmarks = []
    columns = {key: places for key, places in columns.items() if not landmarks or key[0] != _NOT_AN_ANIMAL}
    animals, parts = (tuple(dict.fromkeys(names)) for names in zip(*columns, strict=True))

    headings = [row.cells for row in header.values()]
    body = [row for row in rows if row.number > header["coords"].number and row.cells not in headings]
    origins = [f"{path}, row {row.number}" for row in body]
    width = len(header["coords"].cells)
    marks = _decimal_marks(cell for row in body for cell in row.cells[first_value:width])
    points = np.full((len(body), len(animals), len(parts), 2), np.nan)
    targets = [(animals.index(animal), parts.index(part), at["x"], at["y"]) for (animal, part), at in columns.items()]
    for index, (row, origin) in enumerate(zip(body, origins, strict=True)):
        if any(_NUMBER.fullmatch(cell) for cell in row.cells[width:]):
            raise ZooError(
                f"{origin} has {len(row.cells)} cells, and the header has {width}. "
                "If its numbers have decimal commas, save the file with semicolons between the cells."
            )
        cells = row.cells + [""] * (width - len(row.cells))
        for animal, part, x_column, y_column in targets:
            x, y = (_number(cells[column], marks, origin) for column in (x_column, y_column))
            if (x is None) != (y is None):
                raise ZooError(f"{origin}: '{parts[part]}' has only one of x and y. Fill in or clear both.")
            if x is not None:
                points[index, animal, part] = x, y
    return KeypointTable(
        parts=parts,
        animals=animals,
        names=["/".join(filter(None, row.cells[:first_value])) for row in body],
        origins=origins,
        points=points,
        has_likelihoods=any("likelihood" in places for places in columns.values()),
        parts_origin=f"{path}, row {header['bodyparts'].number}",
        landmarks=tuple(landmarks),
    )


def _rows(path: Path, text: str) -> list[Row]:
    """Rows that are not empty, numbered as a spreadsheet shows them."""
    if not (found := _COORDS_ROW.search(text)):
        raise ZooError(
            f"{path} is not a table of keypoints as DeepLabCut writes it: no row starts with 'coords'. "
            "It needs the header rows 'scorer', 'bodyparts' and 'coords', and must be saved as CSV."
        )
    reader = csv.reader(io.StringIO(text.replace("\ufeff", ""), newline=""), delimiter=found[1], skipinitialspace=True)
    rows = []
    with blamed_on(f"Cannot read {path}"):
        for number, written in enumerate(reader, 1):
            cells = [cell.strip() for cell in written]
            while cells and not cells[-1]:
                cells.pop()
            is_comment = bool(cells) and cells[0].startswith("#") and not any(map(_NUMBER.fullmatch, cells))
            if cells and not is_comment:
                rows.append(Row(number, cells))
    return rows


def _header(path: Path, rows: Sequence[Row]) -> dict[str, Row]:
    header = {}
    for row in rows:
        if (heading := next(filter(None, row.cells)).lower()) in _HEADINGS:
            header[heading] = row
        if heading == "coords":
            break
    for heading in ("bodyparts", "coords"):
        if heading not in header:
            raise ZooError(f"{path} lacks the header row '{heading}'. Its last two are 'bodyparts' and 'coords'.")
    return header


def _columns(path: Path, header: dict[str, Row]) -> dict[tuple[str, str], dict[str, int]]:
    """For each animal and part, the columns of its x and its y."""
    coords = [cell.lower() for cell in header["coords"].cells]
    used = [column for column, cell in enumerate(coords) if cell in ("x", "y", "likelihood")]
    if not used:
        raise ZooError(f"{path}, row {header['coords'].number}: no column is headed 'x' or 'y'.")
    parts = list(_names_over(path, header["bodyparts"], used, "part"))
    animals = [ONE_ANIMAL] * len(used)
    if "individuals" in header:
        animals = list(_names_over(path, header["individuals"], used, "animal"))
    origin = f"{path}, row {header['bodyparts'].number}"
    columns: dict[tuple[str, str], dict[str, int]] = {}
    for column, animal, part in zip(used, animals, parts, strict=True):
        if columns.setdefault((animal, part), {}).setdefault(coords[column], column) != column:
            raise ZooError(f"{origin}: '{part}' has two columns for {coords[column]}. Rename or remove one.")
    if lonely := [part for (_, part), places in columns.items() if not {"x", "y"} <= set(places)]:
        names = " and ".join(f"'{part}'" for part in lonely[:2])
        raise ZooError(f"{origin}: a part needs an x and a y column under one spelling, and {names} do not have both.")
    return columns


def _names_over(path: Path, row: Row, columns: Sequence[int], kind: str) -> Iterator[str]:
    """An empty cell continues the name to its left, as merged cells do."""
    origin = f"{path}, row {row.number}"
    cells = [unicodedata.normalize("NFC", row.cells[column]) if column < len(row.cells) else "" for column in columns]
    if not cells[0]:
        raise ZooError(f"{origin}: column {columns[0] + 1} names no {kind}. Fill it in.")
    check_spellings(list(filter(None, cells)), kind, origin)
    name = ""
    for cell in cells:
        name = cell or name
        yield name


def _decimal_marks(cells: Iterator[str]) -> set[str]:
    """The marks that the file's numbers leave no doubt about."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    return {max(".,", key=cell.rfind) for cell in marked if _NUMBER.fullmatch(cell) and not _DOUBTFUL.fullmatch(cell)}


def _number(cell: str, marks: set[str], origin: str) -> float | None:
    if cell.lower() in _NO_VALUE:
        return None
    text = re.sub(r"[\s'\u2019]", "", cell).replace("\u2212", "-")
    mark = max(".,", key=text.rfind)
    if _DOUBTFUL.fullmatch(text):
        if len(marks) == 2 or (not marks and mark == ","):
            raise ZooError(
                f"{origin}: '{cell}' may be about {text[0]} or about {text[0]}000. "
                "Save the numbers with one kind of decimal mark, and without separators of thousands."
            )
        mark = next(iter(marks), ".")
    if not _NUMBER.fullmatch(text) or text.count(mark) > 1:
        raise ZooError(f"{origin}: '{cell}' is not a number. Correct it, or clear the cell if the point has no label.")
    return float(text.replace("," if mark == "." else ".", "").replace(",", "."))
