"""Label files with a label on each line: a name, a name with its number, or a row of a table."""

from __future__ import annotations

import re
from collections.abc import Sequence

from zoo._media.labels import tables
from zoo._media.labels.listing import NAME_KEYS, Listing, check_count, looks_like_numbering, plain
from zoo._media.labels.tables import MOST_TITLES, unquoted

# WordNet's and Open Images' identifiers, as in "n01440764 tench, Tinca tinca".
_IDENTIFIER = re.compile(r"(?:n\d+|/[mg]/\w+)[\s,;:]+(?=\S)")
# "0: nose", "1. nose", "1) nose", "0 = nose" and "0 - nose", but not "16:9".
_MARKED = re.compile(r"""(["']?)(?P<number>\d{1,9})\1(?:\s*[:=](?!\d)|[.)]\s|\s+-\s)\s*(?P<name>.+)""")
_NUMBER_FIRST = re.compile(r"(?P<number>\d{1,9})(?:\.0+)?\s+(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.*[^\s:=])\s*[\s:=](?P<number>\d{1,9})")


def parse(text: str) -> Listing:
    lines = [line for line in text.splitlines() if line.strip(",; \t\xa0")]
    check_count(len(lines) - MOST_TITLES)
    if all(map(_IDENTIFIER.match, lines)):
        lines = [_IDENTIFIER.sub("", line, count=1) for line in lines]
    if not lines:
        return Listing([])
    if table := tables.parse(lines):
        return table
    lines = [line.strip().strip(",;").strip() for line in lines]
    numbered = (_numbered(lines, form) for form in (_MARKED, _NUMBER_FIRST, _NUMBER_LAST))
    return next(filter(None, numbered), None) or _names(lines)


def _numbered(lines: Sequence[str], form: re.Pattern[str]) -> Listing | None:
    """None if the lines lack numbers in this form, or the numbers belong to the names."""
    matches = list(filter(None, map(form.fullmatch, lines)))
    if 2 * len(matches) <= len(lines):
        return None
    names, numbers = [unquoted(match["name"]) for match in matches], [int(match["number"]) for match in matches]
    doubt = None
    if form is not _MARKED:  # Only a space parts them: "1 nose" and "nose 1", but "1 cent" and "mouse 1".
        words = [name.lower().removesuffix("s") for name in names if plain(name) not in ("", "na", "unused")]
        if min(numbers) > 1 or len(set(numbers)) < len(numbers) or len(words) > len(set(words)) == 1:
            return None
        doubt = (
            f"the number in '{matches[0][0]}' may be the label's number or part of its name. "
            "Put a comma between each number and its name, or put each whole name in quotes."
        )
        if len(set(words)) < 0.8 * len(words):
            raise ValueError(doubt)
    if len(matches) < len(lines):
        line = next(line for line in lines if not form.fullmatch(line))
        raise ValueError(
            f"the line '{line[:80]}' lacks the number that others have. Complete or remove it. "
            "If the numbers are part of the names, put each whole name in quotes."
        )
    return Listing(names, numbers, None if looks_like_numbering(numbers) else doubt)


def _names(lines: Sequence[str]) -> Listing:
    """A word such as 'name' may head the column or be a label, and a single line may be one name or all."""
    names = list(map(unquoted, lines))
    if len(lines) == 1 and len(cells := tables.rows_of(lines)[0]) > 1:
        doubt = "its one line may be one name or several. Give each a line, and put one with commas in quotes."
        return Listing(names, None, doubt, Listing(list(map(unquoted, cells))))
    headings = [row for row, line in enumerate(lines[:-1][:MOST_TITLES]) if plain(line) in NAME_KEYS]
    for row in headings:
        if names[row] == lines[row]:
            doubt = f"'{names[row]}' may be a heading or a label. Remove the line, or put it in quotes."
            return Listing(names, None, doubt, Listing(names[row + 1 :]))
    return Listing(names)
