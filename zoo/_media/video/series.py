"""The order and the numbers of a folder's frames, from their names. Names that leave either open are refused."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from zoo._core.errors import ZooError, abridge

_INTEGER, _DECIMAL = re.compile(r"(\d+)"), re.compile(r"(\d+(?:\.\d+)?)")
_CLOCK = re.compile(
    r"(?<!\d)((?:(?:19|20)\d\d\D?[01]\d\D?[0-3]\d\D{0,4}[0-2]\d\D?[0-5]\d\D?|[0-2]\d\D[0-5]\d\D)[0-5]\d"
    r"(?:\D?(?:\d{3}){1,3})?)(?!\d)"
)
"""A time of day, perhaps after a date that starts with the year, and perhaps with its milliseconds or less."""
_LEAST_TIMESTAMP = 10**7
"""Four days of frames. A larger number is a date or a time."""


class Series(NamedTuple):
    frames: dict[int, Path]
    """By number, in order."""
    others: list[Path]
    """Single images that are named otherwise, such as a background."""


def series_in(folder: Path, files: Sequence[Path]) -> Series:
    groups = defaultdict(list)
    for file in files:
        groups[_DECIMAL.sub("0", _stem(file))].append(file)
    many = [group for group in groups.values() if len(group) > 1]
    if len(many) > 1:
        raise ZooError(
            f"{folder} holds several series of images ({abridge([group[0].name for group in many], 3)}). "
            "Give each series a folder of its own."
        )
    if len(files) == 1:
        return Series({0: files[0]}, [])
    if not many or (frames := _numbered(many[0])) is None:
        names = [file.name for file in (many[0] if many else files)]
        raise ZooError(
            f"The names in {folder} do not say which frame is which ({abridge(names[:2] + names[2:][-1:])}). "
            "Give each camera or recording a folder of its own, and number its frames one by one, as in img0.png, "
            "img1.png."
        )
    return Series(frames, [group[0] for group in groups.values() if len(group) == 1])


def _stem(file: Path) -> str:
    return file.name if file.suffix[1:].isdecimal() else file.stem


def _numbered(files: Sequence[Path]) -> dict[int, Path] | None:
    """A counter gives the frames their numbers. Times give only their order."""
    fields = [_DECIMAL.findall(_stem(file)) for file in files]
    has_fractions = any(map(_are_fractions, zip(*fields, strict=True)))
    if not has_fractions and (rising := _rising(files, _INTEGER)):
        for column in rising.columns:
            if column[-1] < _LEAST_TIMESTAMP and _is_dense(column):
                return dict(zip(map(int, column), rising.files, strict=True))
        if any(column[-1] >= _LEAST_TIMESTAMP for column in rising.columns):
            return dict(enumerate(rising.files))
    if rising := _rising(files, _CLOCK):
        return None if _wraps(rising.files) else dict(enumerate(rising.files))
    if rising := _rising(files, _DECIMAL):
        for column in rising.columns:
            if has_fractions or _are_rounded_times(column):
                return dict(enumerate(rising.files))
    return None


def _wraps(files: Sequence[Path]) -> bool:
    """Whether the times lie closer together if the clock began again: at midnight without a date, or at one o'clock."""
    days = defaultdict(list)
    for file in files:
        digits = re.sub(r"\D", "", _CLOCK.findall(_stem(file))[0])
        date = digits[:8] if len(digits) % 3 else ""
        hours, minutes, seconds = (int(digits[start : start + 2]) for start in range(len(date), len(date) + 6, 2))
        days[date].append(3600 * hours + 60 * minutes + seconds)
    for date, times in days.items():
        is_twelve_hours = times[0] >= 3600 and times[-1] < 13 * 3600
        around = 3600 * (12 if is_twelve_hours else 24) - (times[-1] - times[0])
        if (is_twelve_hours or not date) and any(b - a > around for a, b in itertools.pairwise(times)):
            return True
    return False


def _are_fractions(numbers: Sequence[str]) -> bool:
    """As a float is printed: 0.25, 0.5, 1.0. Where there is a 1.10 beside 1.9, the point only separates."""
    ends = {number.partition(".")[2] for number in numbers}
    return len(set(map(len, ends))) > 1 and not any(len(end) > 1 and end.endswith("0") for end in ends)


def _are_rounded_times(column: Sequence[Decimal]) -> bool:
    """With a fixed number of decimals. cam1.0001 and cam2.0001 differ from these by counting, and then leaping."""
    places = {str(number)[::-1].find(".") for number in column}
    if len(places) > 1 or (count := places.pop()) < 0:
        return False
    whole = [number.scaleb(count) for number in column]
    return _is_dense(whole) or 2 * sum(b - a == 1 for a, b in itertools.pairwise(whole)) < len(whole) - 1


def _is_dense(column: Sequence[Decimal]) -> bool:
    """Whether more numbers are there than missing. Every tenth frame cannot be told from times in milliseconds."""
    return column[-1] - column[0] < 2 * (len(column) - 1)


class _Rising(NamedTuple):
    files: list[Path]
    columns: list[tuple[Decimal, ...]]
    """The numbers that rise from each file to the next."""


def _rising(files: Sequence[Path], number: re.Pattern[str]) -> _Rising | None:
    """None unless the names differ only in such numbers, and agree on one order: none falls where another rises."""
    parts = [number.split(_stem(file)) for file in files]
    if len({tuple(each[::2]) for each in parts}) > 1:
        return None
    if number is _CLOCK:
        if len({tuple(map(len, each)) for each in parts}) > 1:
            return None
        parts = [[re.sub(r"\D", "", text) for text in each] for each in parts]
    rows = sorted((tuple(map(Decimal, each[1::2])), file) for each, file in zip(parts, files, strict=True))
    columns = list(zip(*(values for values, _ in rows), strict=True))
    strict = [column for column in columns if len(set(column)) == len(files)]
    if not strict or any(list(column) != sorted(column) for column in columns):
        return None
    return _Rising([file for _, file in rows], strict)
