"""Finding what zoo keeps in its cache.

ZOO_CACHE may be a folder that holds the user's own `models` or `weights` too. So each kind of entry is known by what
zoo puts in it, and only those files are listed or removed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

from zoo._build.named_models import KEPT_MARK, is_kept_model
from zoo._core.errors import unknown
from zoo._core.files import cache_folder
from zoo._inference.browser.packages import WEB_RUNTIMES
from zoo._models import catalog
from zoo._store.build_cache import cached_builds
from zoo._store.build_folder import build_files, previous_build
from zoo._store.cache_entries import CacheEntry
from zoo._store.overwriting import RECEIPT
from zoo._store.published_weights import cached_file


def _models(root: Path) -> Iterator[CacheEntry]:
    for folder in filter(is_kept_model, root.glob("*")):
        names = [*build_files(folder, previous_build(folder)), RECEIPT, KEPT_MARK]
        yield CacheEntry(folder, unquote(folder.name), [*(folder / name for name in names), Path(f"{folder}.lock")])


def _weights(root: Path) -> Iterator[CacheEntry]:
    for model in catalog.entries():
        downloads = [cached_file(model["name"], published) for published in model["weights"]]
        files = [
            file
            for download in downloads
            for file in download.parent.glob("*")
            if re.fullmatch(rf"{re.escape(download.name)}(\.part|\.[0-9a-f]{{12}}\.unpacked)?(\.lock)?", file.name)
        ]
        if files:
            yield CacheEntry(root / model["name"], model["name"], list(dict.fromkeys(files)))


def _named_by_hash(root: Path) -> list[Path]:
    return [folder for folder in root.glob("*") if re.fullmatch("[0-9a-f]{64}", folder.name) and folder.is_dir()]


def _releases(root: Path) -> Iterator[CacheEntry]:
    for folder in _named_by_hash(root):
        yield CacheEntry(folder, ", ".join(file.name for file in folder.glob("*") if file.suffix != ".lock"), [folder])


def _web(root: Path) -> Iterator[CacheEntry]:
    for runtime in WEB_RUNTIMES.values():
        for folder in root.glob(f"{runtime.name}-[0-9]*"):
            if (folder / "sha256").is_file():
                yield CacheEntry(folder, folder.name, [folder / name for name in ("files", "sha256", "lock")])
    if places := _named_by_hash(root / "published"):
        yield CacheEntry(root / "published", "published", places)


def _engines(root: Path) -> Iterator[CacheEntry]:
    for folder in _named_by_hash(root):
        yield CacheEntry(folder, folder.name[:12], [folder, Path(f"{folder}.lock")])


_KINDS: dict[str, Callable[[Path], Iterator[CacheEntry]]] = {
    "builds": cached_builds,
    "models": _models,
    "weights": _weights,
    "releases": _releases,
    "web": _web,
    "engines": _engines,
}


def cache_entries(kind: str | None) -> list[tuple[str, CacheEntry]]:
    """Return the entries of one kind, or of all, each with its kind."""
    if kind is not None and kind not in _KINDS:
        raise unknown("part of the cache", kind, _KINDS)
    return [
        (name, entry)
        for name, find in _KINDS.items()
        if kind in (None, name)
        for entry in sorted(find(cache_folder() / name))
    ]
