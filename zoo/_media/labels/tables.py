"""Label files in CSV. A header says which columns hold the names and the numbers; without one, there must be two."""

from __future__ import annotations

import csv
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
_ADD_A_HEADER = "Give it a header that calls the columns 'name' and 'id', or put each whole name in quotes."

Row = list[str]


def parse(rows: list[Row]) -> Listing | None:
    """Read a table. None if there is neither a header nor a column of numbers: commas are then part of the names."""
    numbered = [row for row in rows if len(row) > 1 and any(whole_number(cell) is not None for cell in row)]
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
    return _without_header(rows)


def rows_of(lines: Sequence[str]) -> list[Row]:
    """Split at the separator that most lines have. Of equals, that which names seldom hold wins."""
    separator = max("\t;|,", key=lambda each: sum(each in line for line in lines))
    # The space stands for the line break inside a quoted cell.
    rows = list(csv.reader((f"{line} " for line in lines), delimiter=separator, skipinitialspace=True))
    for row in rows:
        while row and not row[-1].strip():
            row.pop()
    return [list(map(unquoted, row)) for row in rows]


def unquoted(text: str) -> str:
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1].replace(text[0] * 2, text[0]).strip()
    return text


def _with_header(headings: Sequence[str], rows: list[Row]) -> Listing:
    if wide := [row for row in rows if len(row) > len(headings)]:
        raise ValueError(f"the row '{','.join(wide[0])}' has more cells than the header. Put its name in quotes.")
    rows = [row + [""] * (len(headings) - len(row)) for row in rows]
    listing = from_records([dict(zip(headings, row, strict=True)) for row in rows])
    if listing.numbers is not None:
        return listing
    if whole_numbers(listing.names) and not any("name" in heading for heading in headings):  # As in "label,text".
        raise _unclear(rows[0])
    # Under any other heading, numbers may be a count or a rank as well as the classes' own.
    for column, cells in enumerate(zip(*rows, strict=True), 1):
        if list(cells) != listing.names and (numbers := whole_numbers(cells)) and looks_like_numbering(numbers):
            if numbers != sorted(numbers):
                raise ValueError(
                    f"column {column} may hold the labels' numbers, in another order than the rows. "
                    "Head it 'id' if it does, or remove it."
                )
            return Listing(listing.names, numbers)
    return listing


def _without_header(rows: list[Row]) -> Listing:
    for row in rows:
        if len(row) < 2:
            raise ValueError(
                f"the line '{''.join(row)[:80]}' lacks the number that others have. Complete or remove it."
            )
        if len(row) > 2 or "" in row or all(whole_number(cell) is None for cell in row):
            raise _unclear(row)
    first, second = zip(*rows, strict=True)
    leading, trailing = whole_numbers(first), whole_numbers(second)
    if not (numbers := leading or trailing) or trailing not in (None, numbers):
        raise _unclear(rows[0])
    names = second if leading else first
    # A count may follow a name, and "1,000 yen" is one name.
    if looks_like_numbering(numbers) or (leading and all(name[0].isalpha() for name in names)):
        return Listing(names, numbers)
    doubt = f"the number in '{','.join(rows[0])}' may be the label's number, or something else. {_ADD_A_HEADER}"
    if len(set(numbers)) < len(numbers):
        raise ValueError(doubt)
    return Listing(names, numbers, doubt)


def _unclear(row: Row) -> ValueError:
    return ValueError(f"in the row '{','.join(row)[:80]}', zoo cannot tell the name and its number. {_ADD_A_HEADER}")
