"""Removing what is private from text. Every error, and all that a command prints, passes through `redact`."""

from __future__ import annotations

import contextlib
import logging
import re
from collections.abc import Iterator

# A password may hold `@`, `/`, `?` or `#` unescaped, so it reaches to the last `@`. `Path` leaves one slash of `//`.
_USER_INFO = re.compile(r"(\w\w://|https?:[/\\]+)(?:[^\s/\\:]*:\S*|[^\s/\\]*)@", re.IGNORECASE)
# Without a scheme. hf:REPO@REVISION has the same form.
_BARE_USER_INFO = re.compile(r"(?<![^\s'\"=(])(?!hf:|huggingface:)[\w.%@-]+:(?![/\\])[^\s/]+@(?=[\w-]+[.:/])")
# Any parameter may be a token. HTTP clients also quote a path and its query without the host.
_QUERY = re.compile(
    r"(\w\w://[^\s?#]*[?#]|https?:[/\\][^\s?#]*[?#]|[\w/]\?(?=[\w.-]+=))\S*?(?=[.,:;)'\"]*(?:\s|$))", re.IGNORECASE
)
_FOLDERS = re.compile(r"(?<![^\s'\"=(,\[])(?:[A-Za-z]:|~)?[/\\]+(?:[\w.@+-]+(?: [\w.@+-]+)?[/\\]+)+")


def without_folders(text: str) -> str:
    """Return the text with only the last name of each absolute path."""
    return _FOLDERS.sub("", text)


def redact(text: str) -> str:
    """Return the text with `***` for each URL's user, password, query and fragment."""
    return _QUERY.sub(r"\1***", _BARE_USER_INFO.sub("***@", _USER_INFO.sub(r"\1***@", text)))


@contextlib.contextmanager
def redacting(logger: str) -> Iterator[None]:
    """Redact what a library logs meanwhile."""

    def rewrite(record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage()), None
        return True

    logging.getLogger(logger).addFilter(rewrite)
    try:
        yield
    finally:
        logging.getLogger(logger).removeFilter(rewrite)
