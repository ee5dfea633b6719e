"""Published weights: downloaded once into the user's cache, and unpacked."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import filelock

from zoo._core.errors import ZooError
from zoo._core.files import cache_folder, file_hash
from zoo._core.records import Progress
from zoo._store.archives import unpack
from zoo._store.download import Unreachable, download, join_url


def cached_file(model: str, entry: Mapping[str, Any]) -> Path:
    return cache_folder() / "weights" / model / str(entry["tag"]) / PurePosixPath(urlsplit(entry["url"]).path).name


def fetch_weights(model: str, entry: Mapping[str, Any], progress: Progress) -> Path:
    """Return the file or checkpoint prefix that a tag's entry in a manifest stands for."""
    path = urlsplit(entry["url"]).path
    mirror = os.environ.get("ZOO_WEIGHTS_MIRROR")
    file = cached_file(model, entry)
    url = join_url(mirror, path) if mirror else entry["url"]
    try:
        download(url, file, checksum=entry.get("checksum"), size=entry.get("size"), progress=progress)
    except Unreachable as error:
        raise ZooError(f"{error}\nDownload it by other means and save it as {file}") from error
    return _member(file, entry["member"]) if "member" in entry else file


def _member(archive: Path, pattern: str) -> Path:
    """`pattern` matches a file, or a checkpoint's prefix."""

    def wanted(name: PurePosixPath) -> bool:
        return name.match(pattern) or name.match(f"{pattern}.index") or name.match(f"{pattern}.data-*")

    # What was unpacked from an earlier file of this name, or for another member, must not stand in for this one.
    key = hashlib.sha256(f"{file_hash(archive)} {pattern}".encode()).hexdigest()[:12]
    folder = archive.with_name(f"{archive.name}.{key}.unpacked")
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=archive.parent) as work:
                unpack(archive, Path(work, "files"), wanted)
                if not Path(work, "files").exists():
                    raise ZooError(f"{archive} holds nothing named {pattern}.")
                Path(work, "files").rename(folder)
    return min(file for file in folder.rglob("*") if file.is_file())
