"""`zoo.list_cache` and `zoo.clear_cache`."""

from __future__ import annotations

import contextlib
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from zoo._core.errors import ZooError, unknown
from zoo._core.files import cache_folder, remove, total_size
from zoo._store.build_cache import ENTRY
from zoo._store.exported import Exported
from zoo._store.json_files import read_record

_KINDS = ("builds", "models", "weights", "releases", "web")


def list_cache() -> list[dict[str, Any]]:
    """Return each cached build, named model, download and release asset, with its kind, name, size, time and path."""
    entries = (entry for kind in _KINDS for entry in sorted((cache_folder() / kind).glob("*")))
    return [_describe(entry) for entry in entries if entry.suffix != ".lock"]


def _describe(entry: Path) -> dict[str, Any]:
    kind, name = entry.parent.name, unquote(entry.name)
    if kind == "builds":
        with contextlib.suppress(OSError, ZooError):
            exported = read_record(Exported, entry / ENTRY)
            name = f"{exported.origin.title}: {exported.result.target} {exported.result.precision}"
    elif kind == "releases":
        name = ", ".join(file.name for file in entry.glob("*") if file.suffix != ".lock")
    used = datetime.fromtimestamp(entry.stat().st_mtime).isoformat(" ", "minutes")
    return {"kind": kind, "name": name, "size": total_size([entry]), "time": used, "path": str(entry)}


def clear_cache(kind: str | None = None) -> list[dict[str, Any]]:
    """Remove the cached 'builds', 'models', 'weights', 'releases' or 'web', or all. Return what was removed."""
    if kind is not None and kind not in _KINDS:
        raise unknown("part of the cache", kind, _KINDS)
    entries = [entry for entry in list_cache() if kind in (None, entry["kind"])]
    for entry in entries:
        remove(Path(entry["path"]))
    return entries
