"""`zoo.list_cache` and `zoo.clear_cache`."""

from datetime import datetime
from typing import Any

from zoo._build.cache_contents import cache_entries
from zoo._store.cache_entries import CacheEntry


def _describe(kind: str, entry: CacheEntry) -> dict[str, Any]:
    used = datetime.fromtimestamp(entry.folder.stat().st_mtime).isoformat(" ", "minutes")
    return {"kind": kind, "name": entry.name, "size": entry.size, "time": used, "path": str(entry.folder)}


def list_cache() -> list[dict[str, Any]]:
    """Return each cached build, named model, download and release asset, with its kind, name, size, time and path."""
    return [_describe(*each) for each in cache_entries(None)]


def clear_cache(kind: str | None = None) -> list[dict[str, Any]]:
    """Remove the cached 'builds', 'models', 'weights', 'releases', 'web' or 'engines', or all, and return them."""
    removed = []
    for name, entry in cache_entries(kind):
        removed.append(_describe(name, entry))
        entry.remove()
    return removed
