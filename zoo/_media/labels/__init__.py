"""Label files: the names of a model's classes or parts, in the order of its outputs."""

from __future__ import annotations

import re
from pathlib import Path

from zoo._core.errors import ZooError, blamed_on
from zoo._core.limits import read_small
from zoo._core.text import decode_text
from zoo._media.labels import documents, lines
from zoo._media.labels.listing import Listing
from zoo._media.labels.numbering import TaskFacts, in_model_order

# A comment, Excel's note of the separator, or the fence around text that was copied from Markdown.
_REMARK = re.compile(r"^[ \t]*(#|//|sep=|```).*", re.MULTILINE)
_ASSIGNMENT = re.compile(r"\A\s*\w+\s*=\s*(?=[\[{])")


def read_labels(path: Path, count: int | None = None, task: TaskFacts | None = None) -> tuple[str, ...]:
    """Return a name for each class. `count` is how many the model needs, if known, without a detector's background."""
    listing = read_listing(path, task)
    with blamed_on(f"Cannot use the labels in {path}"):
        return tuple(in_model_order(listing, count, task))


def read_listing(path: Path, task: TaskFacts | None = None) -> Listing:
    """Read what the file says, which needs no model."""
    if not path.is_file():
        raise ZooError(f"The labels file {path} {'is a folder' if path.is_dir() else 'does not exist'}.")
    text = _REMARK.sub("", re.sub(r"\r\n?", "\n", decode_text(read_small(path), path)))
    with blamed_on(f"Cannot read labels from {path}"):
        if "\0" in text:
            raise ValueError("it is not a text file. Save it as CSV or as JSON, in UTF-8.")
        text = _ASSIGNMENT.sub("", text)
        listing = documents.parse(text, wants_parts=bool(task and task.finds == "poses")) or lines.parse(text)
        if not listing.names:
            raise ValueError("it holds 0 labels.")
        return listing
