"""Whether the source of a build is still what it was built from."""

from __future__ import annotations

import contextlib
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.files import content_hash
from zoo._models import hubs
from zoo._models.weights import WeightsRequest
from zoo._store.manifest import Manifest


def changed_source(manifest: Manifest) -> str | None:
    """Return a sentence that names the source, if its files are on this machine and have changed."""
    weights, path = manifest.weights, Path(manifest.weights.origin)
    if not path.is_absolute():  # A URL, a hub's name, or a pulled build.
        return None
    with contextlib.suppress(OSError, ZooError):
        hub_name = hubs.hub_name(path) if manifest.source_format == "pytorch" else None
        files = hubs.find(hub_name, lambda _: None, download=False).files if hub_name else WeightsRequest(path).files
        if files and content_hash(files) != weights.sha256:
            return f"Its source, {weights.file_name}, has changed since the build. The results are of the earlier one."
    return None
