"""Downloading one file: with retries and resumption, checked before it gets its name."""

from __future__ import annotations

import time
from pathlib import Path

import filelock
import requests

from zoo._errors import CheckFailed, ZooError
from zoo._files import file_hash
from zoo._records import Progress

_ATTEMPTS = 4
_FIRST_PAUSE = 0.5
_TIMEOUT = (15, 120)
_CHUNK = 2**16
_LARGEST = 2**33
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)


class Unreachable(ZooError):
    """The server gave no usable answer."""


def download(url: str, destination: Path, *, checksum: str | None, size: int | None, progress: Progress) -> Path:
    """`checksum` is ALGORITHM:HEX. A file already at `destination` is checked and used."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{destination}.lock"):
        if destination.is_file():
            _verify(
                destination, checksum, f"{destination} does not match its published checksum. Remove it and try again."
            )
            return destination
        partial = destination.with_name(f"{destination.name}.part")
        if not checksum:  # Nothing could show that an old part belongs to today's file.
            partial.unlink(missing_ok=True)
        _fetch(url, partial, size, require_https=not checksum, progress=progress)
        try:
            _verify(partial, checksum, f"What {url} sent does not match its checksum, so it was discarded.")
        except CheckFailed:
            partial.unlink()
            raise
        return partial.replace(destination)


def _verify(path: Path, checksum: str | None, complaint: str) -> None:
    algorithm, _, expected = (checksum or "").partition(":")
    if checksum and file_hash(path, algorithm) != expected:
        raise CheckFailed(complaint)


def _fetch(url: str, partial: Path, size: int | None, *, require_https: bool, progress: Progress) -> None:
    failures = 0
    while True:
        before = partial.stat().st_size if partial.exists() else 0
        try:
            return _receive(url, partial, before, size, require_https, progress)
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else None
            advanced = partial.exists() and partial.stat().st_size > before
            failures = 0 if advanced else failures + 1
            if failures == _ATTEMPTS or (status is not None and status not in _WORTH_RETRYING):
                cause = f"the server answered {status}" if status else f"no connection ({type(error).__name__})"
                raise Unreachable(f"Cannot download {url}: {cause}.") from error
            time.sleep(_FIRST_PAUSE * 2 ** max(failures - 1, 0))


def _receive(url: str, partial: Path, offset: int, size: int | None, require_https: bool, progress: Progress) -> None:
    def insist_on_https(address: str) -> None:
        if require_https and not address.startswith("https://"):
            raise ZooError(f"Refused: {address} has no published checksum, so it must come over HTTPS.")

    insist_on_https(url)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        for hop in (*response.history, response):
            insist_on_https(hop.url)
        if response.status_code == 416:  # Nothing is left to send.
            return
        response.raise_for_status()
        received = offset if response.status_code == 206 else 0
        total = size or received + int(response.headers.get("Content-Length", 0))
        with partial.open("ab" if received else "wb") as file:
            for chunk in response.iter_content(_CHUNK):
                received += file.write(chunk)
                if received > (size or _LARGEST):
                    break  # The checksum will refuse it.
                if received // _CHUNK % 64 == 1:
                    progress(
                        f"Downloading {partial.stem}: {received / 1e6:.0f}"
                        + (f" of {total / 1e6:.0f}" if total else "")
                        + " MB"
                    )
