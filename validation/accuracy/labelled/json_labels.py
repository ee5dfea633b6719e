"""Reading a JSON file of labels, with errors that name the entry."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError, blamed_on, summary
from zoo._core.limits import ANNOTATION_BYTES, read_small
from zoo._core.text import decode_text


def read_json(path: Path) -> Any:
    with blamed_on(f"{path} is not valid JSON"):
        return json.loads(decode_text(read_small(path, ANNOTATION_BYTES)))


@contextlib.contextmanager
def entry(origin: str) -> Iterator[None]:
    """Blame a missing or ill-formed field on this entry."""
    try:
        yield
    except KeyError as error:
        raise ZooError(f"{origin} lacks {error}. Complete the entry, or remove it.") from error
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise ZooError(f"{origin} is not well formed: {summary(error)}. Correct the entry, or remove it.") from error
