"""Downloading one file: with retries and resumption, checked before it gets its name."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import filelock
import requests

from zoo._core.errors import CheckFailed, ZooError
from zoo._core.files import file_hash
from zoo._core.limits import UNPACKED_BYTES
from zoo._core.records import Progress
from zoo._core.redaction import redacting

_ATTEMPTS = 4
_FIRST_PAUSE = 0.5
_TIMEOUT = (15, 120)
_CHUNK = 2**14
_REPORT_EVERY = 2**22
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)


class Unreachable(ZooError):
    """The server gave no usable response."""

    is_refusal = False
    """Whether it did respond, and refused."""


def join_url(base: str, path: str = "") -> str:
    """Append `path` before the query, which may hold a token. Spaces are escaped, so that `redact` sees one URL."""
    address, mark, query = re.sub(r"\s", lambda space: quote(space[0]), base.strip()).partition("?")
    return f"{address.rstrip('/')}{path}{mark}{query}"


def download(
    url: str,
    destination: Path,
    *,
    checksum: str | None,
    size: int | None,
    progress: Progress,
    headers: Mapping[str, str] | None = None,
) -> Path:
    """`checksum` is ALGORITHM:HEX. A file already at `destination` is used if it matches, and else fetched anew."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{destination}.lock"):
        if destination.is_file() and _matches(destination, checksum):
            return destination
        partial = destination.with_name(f"{destination.name}.part")
        if not checksum:  # Nothing could show that an old part belongs to today's file.
            partial.unlink(missing_ok=True)
        resumed = partial.exists()
        for _ in range(2 if resumed else 1):  # The part that was resumed may be what is wrong.
            try:
                fetch(url, partial, size, progress, headers, require_https=not checksum)
            except Unreachable as error:
                if destination.is_file():
                    raise CheckFailed(f"{destination} does not match its checksum. {error}") from error
                raise
            if _matches(partial, checksum):
                return partial.replace(destination)
            partial.unlink()
        raise CheckFailed(f"What {url} sent does not match its checksum, so it was discarded.")


def _matches(path: Path, checksum: str | None) -> bool:
    algorithm, _, expected = (checksum or "").partition(":")
    return not checksum or file_hash(path, algorithm) == expected


def fetch(
    url: str,
    partial: Path,
    most: int | None,
    progress: Progress,
    headers: Mapping[str, str] | None = None,
    require_https: bool = False,
) -> None:
    """Complete the file, stopping once it has more than `most` bytes."""
    failures = furthest = 0
    while True:
        try:
            with redacting("urllib3.connectionpool"):
                return _receive(url, partial, most or UNPACKED_BYTES, progress, dict(headers or {}), require_https)
        # No error of requests is chained: they quote URLs and headers, and a caller may log the traceback.
        except ValueError as error:
            raise ZooError(
                f"Cannot download {url}: its address, the proxy's or a token is malformed ({type(error).__name__}). "
                "In a password, write / ? # as %2F %3F %23."
            ) from None
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else None
            reached = partial.stat().st_size if partial.exists() else 0
            failures, furthest = (0, reached) if reached > furthest else (failures + 1, furthest)
            refused = status is not None and status not in _WORTH_RETRYING
            if failures == _ATTEMPTS or refused:
                cause = f"the server answered {status}" if status else f"no connection ({type(error).__name__})"
                failure = Unreachable(f"Cannot download {url}: {cause}.")
                failure.is_refusal = refused
                raise failure from None
            time.sleep(_FIRST_PAUSE * 2 ** max(failures - 1, 0))


def _receive(
    url: str, partial: Path, most: int, progress: Progress, headers: dict[str, str], require_https: bool
) -> None:
    def insist_on_https(address: str) -> None:
        if require_https and not address.startswith("https://"):
            raise ZooError(f"Refused: {address} has no published checksum, so it must come over HTTPS.")

    insist_on_https(url)
    offset = partial.stat().st_size if partial.exists() else 0
    headers |= {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        for hop in (*response.history, response):
            insist_on_https(hop.url)
        if response.status_code == 416 and offset:  # Nothing is left to send.
            return
        response.raise_for_status()
        received = offset if response.status_code == 206 else 0
        length = response.headers.get("Content-Length", "")
        total = f" of {(received + int(length)) / 1e6:.0f}" if length.isdecimal() else ""
        with partial.open("ab" if received else "wb") as file:
            for chunk in response.iter_content(_CHUNK):
                if received // _REPORT_EVERY != (received + len(chunk)) // _REPORT_EVERY:
                    progress(f"Downloading {partial.stem}: {received / 1e6:.0f}{total} MB")
                received += file.write(chunk)
                if received > most:
                    break  # The checksum, or the reader's limit, will refuse it.
