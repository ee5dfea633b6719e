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
