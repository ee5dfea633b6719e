"""Giving each of a model's outputs its name from a listing."""

from __future__ import annotations

import re
from typing import Protocol

from zoo._core.limits import LABELS
from zoo._media.labels.listing import Listing

_BACKGROUND = re.compile(r"_*+(background|bg|unlabell?ed|n/a|none.of.the.above|\?\?\?|)_*", re.IGNORECASE)
# Slim's ImageNet models put a background before the classes 1 to 1000.
_IMAGENET_WITH_BACKGROUND = 1001
_ADVICE_BY_SURPLUS = {
    ("boxes", 1): "If the first is the background, name it 'background'.",
    ("labels", -1): "If its class 0 is a background, add a label for that.",
}


class TaskFacts(Protocol):
    """What the labels depend on, of a row of the table of tasks."""

    @property
    def finds(self) -> str: ...
    @property
    def has_background(self) -> bool: ...


def in_model_order(listing: Listing, count: int | None, task: TaskFacts | None) -> list[str]:
    """Of a file's two readings, take the one that has the model's number of classes."""
    if listing.doubt and count is None:
        raise ValueError(listing.doubt)
    try:
        return _fitted(listing, count, task)
    except ValueError:
        if listing.alternative is None:
            raise
        return _fitted(listing.alternative, count, task)


def _fitted(listing: Listing, count: int | None, task: TaskFacts | None) -> list[str]:
    names = dict(zip(listing.numbers or range(len(listing.names)), listing.names, strict=True))
    finds, has_background = (task.finds, task.has_background) if task else ("", False)
    has_one_more = finds == "boxes" and count in (len(names) - 1, max(names))
    if (has_background or has_one_more) and len(names) > 1 and _BACKGROUND.fullmatch(names.get(0, "?")):
        del names[0]
    lowest, highest = min(names), max(names)
    first = min(lowest, 1)
    if listing.numbers and count == _IMAGENET_WITH_BACKGROUND and highest == count - 1:
        first = 0
    spans_the_classes = highest - first + 1 == count
    if listing.numbers and listing.doubt and not spans_the_classes:
        raise ValueError(listing.doubt)
    if len(names) == count:  # Gaps are closed, as for the 80 classes that are trained of COCO's 90 numbers.
        return [names[number] for number in sorted(names)]
    if highest - first >= LABELS:
        raise ValueError(f"label {highest} is beyond the limit of {LABELS:,}.")
    if lowest > 1 and (count is None or spans_the_classes):
        raise ValueError(
            f"its {len(names)} labels start at number {lowest}, so the model's first class may be 0 or 1. "
            f"Add a line for the first {'class' if count is None else f'of its {count} classes'}."
        )
    if count is not None and not spans_the_classes:
        numbered = f" numbered {lowest} to {highest}," if listing.numbers else ""
        advice = _ADVICE_BY_SURPLUS.get((finds, highest - first + 1 - count), "")
        note = "The background is not counted." if len(names) < len(listing.names) else advice
        raise ValueError(f"it holds {len(names)} labels,{numbered} and the model needs {count}. {note}")
    return [names.get(number, str(number)) for number in range(first, highest + 1)]
