"""Text files as people save them."""

from __future__ import annotations

import codecs


def decode_text(content: bytes) -> str:
    """Decode UTF-8 or UTF-16, with or without a byte order mark, or else Windows' Western code page."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def spreadsheet_cell(value: object) -> object:
    """A spreadsheet would take text that starts with one of these for a formula."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )
