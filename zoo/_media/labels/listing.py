"""What a label file says, before it is matched to a model."""

from __future__ import annotations

import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from zoo._core.limits import LABELS

# The headings of columns and the keys of records, as `plain` spells them. The earlier wins.
NAME_KEYS = (
    *("displayname", "name", "names", "classname", "labelname", "categoryname", "partname", "keypointname"),
    *("label", "labels", "class", "classes", "category", "categories", "part", "parts", "bodypart", "bodyparts"),
    *("keypoint", "keypoints", "classnames", "labelnames"),
)
NUMBER_KEYS = (
    *("index", "idx", "classindex", "classidx", "labelindex", "channel", "id", "classid", "labelid", "categoryid"),
    *("partid", "keypointid", "number", "num", "no", "nr"),
)
_WHOLE_NUMBER = re.compile(r"-?\d{1,18}([.,]0+|(\.\d+)?e[-+]0\d)?", re.IGNORECASE)


@dataclass(frozen=True)
class Listing:
    names: Sequence[str]
    numbers: Sequence[int] | None = None
    """Each name's number, where the file gives one."""
    doubt: str | None = None
    """What is ambiguous, and its remedy. Only the model's number of classes can settle it."""
    alternative: Listing | None = None
    """The file's other reading, which has another number of names."""

    def __post_init__(self) -> None:
        check_count(len(self.names))
        if self.numbers and len(set(self.numbers)) < len(self.numbers):
            repeated = Counter(self.numbers).most_common(1)[0][0]
            raise ValueError(f"the number {repeated} is given to more than one label.")
        if self.numbers and min(self.numbers) < 0:
            raise ValueError(f"a label has the number {min(self.numbers)}. Number them from 0 or from 1.")


def from_records(records: Sequence[Mapping[str, Any]]) -> Listing:
    """Read the rows of a table or the records of a document, whose keys are as `plain` spells them."""
    keys = {key for record in records for key in record}
    columns = {key: [record.get(key) for record in records] for key in (*NUMBER_KEYS, *NAME_KEYS) if key in keys}
    numeric = [key for key, values in columns.items() if any(whole_number(value) is not None for value in values)]
    numbers = {key: found for key in numeric if (found := whole_numbers(columns[key]))}
    named = [key for key in NAME_KEYS if key in keys]
    named = [key for key in named if key not in numbers] or named[:1]
    names = [name_of(next((record[key] for key in named if record.get(key)), record)) for record in records]
    if partly := [key for key in numeric if key in NUMBER_KEYS and key not in numbers]:
        name = next(name for name, value in zip(names, columns[partly[0]], strict=True) if whole_number(value) is None)
        raise ValueError(f"the label '{name}' has no whole number as its {partly[0]}.")
    numbers = {key: found for key, found in numbers.items() if key not in named}
    if len({tuple(sorted(range(len(names)), key=found.__getitem__)) for found in numbers.values()}) > 1:
        raise ValueError(f"{' and '.join(numbers)} number the labels in different orders. Keep only the model's.")
    return Listing(names, next(iter(numbers.values()), None))


def name_of(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError(f"{reprlib.repr(value)} has no name. Give each label one, as its 'name'.")
    return str(value).strip()


def check_count(count: int) -> None:
    if count > LABELS:
        raise ValueError(f"it holds more than {LABELS:,} labels, the limit.")


def plain(heading: object) -> str:
    """'Class ID', 'class_id' and 'classId' are one heading."""
    return re.sub(r"[\W_]", "", str(heading).lower())


def whole_number(value: object) -> int | None:
    """A spreadsheet or pandas may have saved 2 as 2.0, and NumPy as 2.0e+00."""
    if not isinstance(value, str | int | float) or not _WHOLE_NUMBER.fullmatch(text := str(value).strip()):
        return None
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else None


def whole_numbers(values: Iterable[object]) -> list[int] | None:
    """None unless each value is one."""
    numbers = list(map(whole_number, values))
    return None if None in numbers else [number for number in numbers if number is not None]


def looks_like_numbering(numbers: Sequence[int]) -> bool:
    """From 0 or 1, with no repeats and few gaps. COCO uses 80 of its 90 numbers."""
    return min(numbers) in (0, 1) and len(set(numbers)) == len(numbers) >= 0.8 * (max(numbers) - min(numbers) + 1)
