"""Label files with columns. A header says which holds the names; without one, only one column may hold words."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence

from zoo._media.labels.listing import (
    NAME_KEYS,
    NUMBER_KEYS,
    Listing,
    from_records,
    looks_like_numbering,
    plain,
    whole_number,
    whole_numbers,
)

MOST_TITLES = 8
# A measurement, a colour or a WordNet identifier.
_NOT_A_NAME = re.compile(r"\s*+([-+]?[\d.,]*\d(%|[eE][-+]\d+)?|#[0-9a-fA-F]{3,8}|n\d+|/[mg]/\w+|)")
_ADD_A_HEADER = "Add a header that calls the columns 'name' and 'id', or put each whole name in quotes."

Row = list[str]


def parse(lines: Sequence[str]) -> Listing | None:
    """None if there is neither a header nor a column of numbers. Commas are then part of the names."""
    rows = rows_of(lines)
    wide = [row for row in rows if len(row) > 1]
    numbered = [row for row in wide if any(whole_number(cell) is not None for cell in row)]
    start = rows.index(numbered[0]) if numbered else len(rows)
    above = rows[: min(start, MOST_TITLES + 1)]
    # Of several, the one with most known headings: a title may be "Labels, version 2".
    headers = [row for row in above if len(row) > 1 and any(plain(cell) in NAME_KEYS for cell in row)]
    if header := max(headers, key=lambda row: len({*map(plain, row)} & {*NAME_KEYS, *NUMBER_KEYS}), default=None):
        body = rows[rows.index(header) + 1 :]
        if body and 2 * sum(len(row) > 1 for row in body) >= len(body):
            return _with_header(list(map(plain, header)), [row for row in body if row != header])
        if not body and "id" in map(plain, header):
            return Listing([])
    if start > MOST_TITLES or 2 * len(numbered) <= len(rows) - start or len(numbered) < min(2, len(rows)):
        return None
    return _without_header(rows[start:], has_titles=start > 0)


def rows_of(lines: Sequence[str]) -> list[Row]:
    """Split at the separator that most lines have. Of equals, that which names seldom hold wins."""
    separator = max("\t;|,", key=lambda each: sum(each in line for line in lines))
    # The space stands for the line break inside a quoted cell.
    rows = list(csv.reader((f"{line} " for line in lines), delimiter=separator))
    for row in rows:
        while row and not row[-1].strip():
            row.pop()
    return [[cell.rstrip() for cell in row] for row in rows]


def unquoted(text: str) -> str:
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1].replace(text[0] * 2, text[0]).strip()
    return text


def _with_header(headings: Sequence[str], rows: list[Row]) -> Listing:
    rows = [_cells(row, len(headings)) for row in rows]
    if wide := [row for row in rows if len(row) > len(headings)]:
        raise ValueError(f"the row '{','.join(wide[0])}' has more cells than the header. Put its name in quotes.")
    columns = dict(zip(headings, zip(*rows, strict=True), strict=True))
    if len(columns) == 2 and whole_numbers(columns.get("label", "-")) and not columns.keys() & {*NUMBER_KEYS}:
        return _without_header(rows, has_titles=True)  # "label,text": the known heading is that of the numbers.
    listing = from_records([dict(zip(headings, row, strict=True)) for row in rows])
    if listing.numbers is not None:
        return listing
    # Under any other heading, numbers may be a count or a rank as well as the classes' own.
    for heading, cells in columns.items():
        if list(cells) != listing.names and (numbers := whole_numbers(cells)) and looks_like_numbering(numbers):
            if numbers != sorted(numbers):
                raise ValueError(
                    f"column {headings.index(heading) + 1} may hold the labels' numbers, in another order than the "
                    "rows. Head it 'id' if it does, or remove it."
                )
            return Listing(listing.names, numbers)
    return listing


def _without_header(rows: list[Row], has_titles: bool) -> Listing:
    if short := [row for row in rows if len(row) < 2]:
        raise ValueError(
            f"the line '{short[0][0][:80]}' lacks the number or name that others have. Complete or remove it."
        )
    rows = [_cells(row, 2) for row in rows]
    if len({len(row) for row in rows}) > 1:
        widest = max(rows, key=len)
        raise ValueError(f"the row '{','.join(widest)}' has more cells than others. {_ADD_A_HEADER}")
    columns = list(zip(*rows, strict=True))
    words = [cells for cells in columns if not all(map(_NOT_A_NAME.fullmatch, cells))]
    numeric = [numbers for cells in columns if (numbers := whole_numbers(cells))]
    if not words and len(columns) == 2 and not has_titles:
        words, numeric = columns[1:], numeric[:1]
    row = ",".join(rows[0])
    if len(words) != 1 or "" in words[0] or not numeric:
        raise ValueError(f"in rows such as '{row}', zoo cannot tell the name and its number. {_ADD_A_HEADER}")
    # A count may follow a name, "1,000 yen" is one name, and of red, green and blue none numbers the labels.
    is_first = numeric[0] == whole_numbers(columns[0]) and all(name[0].isalpha() for name in words[0])
    is_sure = looks_like_numbering(numeric[0]) or (is_first and len(numeric) == 1)
    if has_titles and 0 not in numeric[0]:  # The title may be label 0, with its number mistyped.
        is_sure = False
    doubt = f"the number in '{row}' may be the label's number, or something else. {_ADD_A_HEADER}"
    if len(set(numeric[0])) < len(rows) and not is_sure:
        raise ValueError(doubt)
    return Listing(words[0], numeric[0], None if is_sure else doubt)


def _cells(row: Row, width: int) -> Row:
    """Fill the row up to `width`. In one that is wider, a comma and a space between words is part of the name."""
    cells = row[:1]
    for cell in row[1:]:
        if len(row) > width and cell.startswith(" ") and not any(map(_NOT_A_NAME.fullmatch, (cells[-1], cell))):
            cells[-1] += f",{cell}"
        else:
            cells.append(cell)
    return [*map(unquoted, cells), *[""] * (width - len(cells))]
