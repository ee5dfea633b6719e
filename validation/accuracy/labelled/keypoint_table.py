"""DeepLabCut's table of keypoints, as it writes it or as a spreadsheet saves it again. Labels and tracks share it."""

from __future__ import annotations

import csv
import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo._core.errors import ZooError, blamed_on
from zoo._core.records import Array
from zoo._core.text import open_text, unescape_formula
from zoo.validation.accuracy.labelled.missing import without_placeholders
from zoo.validation.accuracy.labelled.poses import ONE_ANIMAL, check_spellings

_HEADINGS = ("scorer", "individuals", "bodyparts", "coords")
_COORDS_ROW = re.compile(r"""(?:^|(?<=\r))[ ,;\t|"]*coords[" ]*([,;\t|])""", re.IGNORECASE | re.MULTILINE)
_NO_VALUE = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
# 1,234 may be a little over one, or over a thousand. No image is wide enough for that doubt about 21,521.
_DOUBTFUL = re.compile(r"[1-9][.,]\d{3}")
_PLAIN = re.compile(rf"(?!{_DOUBTFUL.pattern}$)-?\d+(\.\d+)?")
_HEAD_CHARACTERS = 2**20
# DeepLabCut's individual for landmarks of the arena.
_NOT_AN_ANIMAL = "single"


class Row(NamedTuple):
    number: int
    cells: list[str]


class Block(NamedTuple):
    """Consecutive rows of a table."""

    names: list[str]
    """What each is about: an image's path or a frame's number."""
    origins: list[str]
    points: Array
    """[rows, animals, parts, (x, y)], with NaN for a point that is missing."""


class KeypointTable:
    """Opening it reads the header. The rows are read when they are asked for, since a tracking may have millions."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._header = _header(path, _rows(path))
        columns = _columns(path, self._header)
        self._values = slice(min(min(at.values()) for at in columns.values()), len(self._header["coords"].cells))
        self._columns = {key: at for key, at in columns.items() if key[0] != _NOT_AN_ANIMAL} or columns
        self.landmarks = tuple(part for animal, part in columns if (animal, part) not in self._columns)
        """Points that belong to no animal, which are left out."""
        self.animals, self.parts = (tuple(dict.fromkeys(names)) for names in zip(*self._columns, strict=True))
        self.has_likelihoods = any("likelihood" in at for at in self._columns.values())
        self.parts_origin = f"{path}, row {self._header['bodyparts'].number}"

    def _body(self) -> Iterator[Row]:
        start, headings = self._header["coords"].number, [row.cells for row in self._header.values()]
        return (row for row in _rows(self._path) if row.number > start and row.cells not in headings)

    def blocks(self, length: int | None) -> Iterator[Block]:
        """With no `length`, one block has all rows."""
        rows = self._body()
        marks = functools.cache(lambda: _decimal_marks(x for row in self._body() for x in row.cells[self._values]))
        animals = [self.animals.index(animal) for animal, _ in self._columns]
        parts = [self.parts.index(part) for _, part in self._columns]
        while block := list(itertools.islice(rows, length)):
            origins = [f"{self._path}, row {row.number}" for row in block]
            values = np.full((len(block), len(self.animals), len(self.parts), 3), np.nan)
            for own, row, origin in zip(values, block, origins, strict=True):
                own[animals, parts] = list(self._points(row, marks, origin))
            names = ["/".join(filter(None, row.cells[: self._values.start])) for row in block]
            yield Block(names, origins, without_placeholders(values[..., :2], values[..., 2]))

    def _points(self, row: Row, marks: Callable[[], set[str]], origin: str) -> Iterator[tuple[float, float, float]]:
        width = self._values.stop
        if any(_NUMBER.fullmatch(cell) for cell in row.cells[width:]):
            raise ZooError(
                f"{origin} has {len(row.cells)} cells, and the header has {width}. "
                "If its numbers have decimal commas, save the file with semicolons between the cells."
            )
        cells = row.cells + [""] * (width - len(row.cells))
        for (_, part), at in self._columns.items():
            x, y = _number(cells[at["x"]], marks, origin), _number(cells[at["y"]], marks, origin)
            if math.isnan(x) != math.isnan(y):
                raise ZooError(f"{origin}: '{part}' has only one of x and y. Fill in or clear both.")
            # No likelihood is in the thousands, so either mark is a decimal one.
            likelihood = cells[at["likelihood"]].replace(",", ".") if "likelihood" in at else ""
            yield x, y, _number(likelihood, set, origin)


def _rows(path: Path) -> Iterator[Row]:
    """Rows that are not empty, numbered as a spreadsheet shows them."""
    with blamed_on(f"Cannot read {path}"), open_text(path) as file:
        if not (found := _COORDS_ROW.search(file.read(_HEAD_CHARACTERS))):
            raise ZooError(
                f"{path} is not a table of keypoints as DeepLabCut writes it: no row starts with 'coords'. "
                "It needs the header rows 'scorer', 'bodyparts' and 'coords', and must be saved as CSV."
            )
        file.seek(0)
        lines = (line.replace("\ufeff", "") for line in file)
        for number, written in enumerate(csv.reader(lines, delimiter=found[1], skipinitialspace=True), 1):
            cells = [cell.strip() for cell in written]
            while cells and not cells[-1]:
                cells.pop()
            is_comment = bool(cells) and cells[0].startswith("#") and not any(map(_NUMBER.fullmatch, cells))
            if cells and not is_comment:
                yield Row(number, cells)


def _header(path: Path, rows: Iterable[Row]) -> dict[str, Row]:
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
        name = unescape_formula(cell) or name
        yield name


def _decimal_marks(cells: Iterator[str]) -> set[str]:
    """The marks that the file's numbers leave no doubt about."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    return {max(".,", key=cell.rfind) for cell in marked if _NUMBER.fullmatch(cell) and not _DOUBTFUL.fullmatch(cell)}


def _number(cell: str, marks_of_file: Callable[[], set[str]], origin: str) -> float:
    if _PLAIN.fullmatch(cell):
        return float(cell)
    if cell.lower() in _NO_VALUE:
        return math.nan
    text = re.sub(r"[\s'\u2019]", "", cell).replace("\u2212", "-")
    mark = max(".,", key=text.rfind)
    if _DOUBTFUL.fullmatch(text):
        marks = marks_of_file()
        if len(marks) == 2 or (not marks and mark == ","):
            raise ZooError(
                f"{origin}: '{cell}' may be about {text[0]} or about {text[0]}000. "
                "Save the numbers with one kind of decimal mark, and without separators of thousands."
            )
        mark = next(iter(marks), ".")
    if not _NUMBER.fullmatch(text) or text.count(mark) > 1:
        raise ZooError(f"{origin}: '{cell}' is not a number. Correct it, or clear the cell if the point has no label.")
    return float(text.replace("," if mark == "." else ".", "").replace(",", "."))
