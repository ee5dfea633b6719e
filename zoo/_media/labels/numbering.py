"""Giving each of a model's outputs its name from a listing."""

from __future__ import annotations

import re

from zoo._core.limits import LABELS
from zoo._inference.tasks import what_it_finds
from zoo._media.labels.listing import Listing

_BACKGROUND = re.compile(r"_*+(background|bg|unlabell?ed|n/a|none.of.the.above|\?\?\?|)_*", re.IGNORECASE)
# Detectors that are trained with a class 0 for the background, which their results do not count.
_WITH_BACKGROUND = ("ssd", "multibox", "detections")
# Slim's ImageNet models put a background before the classes 1 to 1000.
_IMAGENET_WITH_BACKGROUND = 1001


def in_model_order(listing: Listing, count: int | None, task: str | None) -> list[str]:
    """Of a file's two readings, take the one that has the model's number of classes."""
    if listing.doubt and count is None:
        raise ValueError(listing.doubt)
    try:
        return _fitted(listing, count, task)
    except ValueError:
        if listing.alternative is None:
            raise
        return _fitted(listing.alternative, count, task)


def _fitted(listing: Listing, count: int | None, task: str | None) -> list[str]:
    names = dict(zip(listing.numbers or range(len(listing.names)), listing.names, strict=True))
    has_one_more = what_it_finds(task) == "boxes" and count in (len(names) - 1, max(names))
    if (task in _WITH_BACKGROUND or has_one_more) and len(names) > 1 and _BACKGROUND.fullmatch(names.get(0, "?")):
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
        note = _note_on_background(highest - first + 1 - count, task, len(names) < len(listing.names))
        raise ValueError(f"it holds {len(names)} labels,{numbered} and the model needs {count}. {note}")
    return [names.get(number, str(number)) for number in range(first, highest + 1)]


def _note_on_background(surplus: int, task: str | None, was_left_out: bool) -> str:
    if was_left_out:
        return "The background is not counted."
    return {
        ("boxes", 1): "If the first is the background, name it 'background'.",
        ("labels", -1): "If its class 0 is a background, add a label for that.",
    }.get((what_it_finds(task) or "", surplus), "")
