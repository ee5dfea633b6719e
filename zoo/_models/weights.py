"""What `--weights` names: a file of the user's, or a tag of published weights."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.options import flag
from zoo._core.records import UNTRAINED, Progress
from zoo._models.catalog import Entry, Published
from zoo.architectures.checkpoint_files import checkpoint_files, find_checkpoint
from zoo.architectures.checkpoints import read_arrays
from zoo.architectures.priors import read_priors
from zoo.converters.formats.detection import identify
from zoo.converters.formats.format import Format
from zoo.converters.selection import Selection


@dataclass(frozen=True)
class WeightsRequest:
    path: Path | None = None
    """None for untrained weights."""
    raw: bool = False
    priors: Path | None = None
    published: Published | None = None
    """The tag's entry in the model's manifest."""

    @property
    def files(self) -> list[Path]:
        files = [self.priors] if self.priors and self.priors.is_file() else []
        if self.path is None:
            return files
        if prefix := find_checkpoint(self.path):
            return [*checkpoint_files(prefix), *files]
        try:
            kind, path = identify(self.path)
        except ZooError:
            return [*filter(Path.is_file, [self.path]), *files]
        return [*kind.source_files(path), *files]

    def screen(self) -> None:
        """Refuse files that cannot be used, before TensorFlow is imported."""
        if self.priors:
            read_priors(self.priors)
        if self.path and not find_checkpoint(self.path) and read_arrays(self.path) is None:
            kind, path = identify_weights(self.path)
            kind.screen(path, Selection())

    @property
    def location(self) -> dict[str, Any]:
        """As the manifest records it."""
        local = self.path and str((find_checkpoint(self.path) or self.path).absolute())
        origin = {"origin": self.published["url"], "path": local} if self.published else {"origin": local or UNTRAINED}
        return origin | {"priors": self.priors and str(self.priors.absolute())}


def identify_weights(path: Path) -> tuple[Format, Path]:
    """For weights that are neither a checkpoint nor named arrays."""
    try:
        return identify(path)
    except ZooError as error:
        raise ZooError(f"--weights takes a checkpoint, .npz, .safetensors or a model file. {error}") from error


def locate_weights(
    manifest: Entry,
    weights: str | os.PathLike[str] | None,
    given: Mapping[str, Any],
    raw: bool,
    priors: str | os.PathLike[str] | None,
    progress: Progress,
) -> WeightsRequest:
    priors_path = None if priors is None else Path(priors).expanduser()
    if weights is None:
        return WeightsRequest(priors=priors_path)
    tagged = [entry for entry in manifest["weights"] if isinstance(weights, str) and entry["tag"] == weights.lower()]
    if tagged:
        from zoo._store.published_weights import fetch_weights

        entry = _entry_for(tagged, given)
        return WeightsRequest(fetch_weights(manifest["name"], entry, progress), raw, priors_path, entry)
    path = Path(weights).expanduser()
    if not str(weights) or not (path.exists() or find_checkpoint(path)):
        tags = ", ".join(dict.fromkeys(entry["tag"] for entry in manifest["weights"]))
        published = f"The published weights of {manifest['name']} are: {tags}." if tags else ""
        raise ZooError(f"--weights {weights}: there is no such file, folder or checkpoint. {published}".strip())
    return WeightsRequest(path, raw, priors_path)


def _entry_for(entries: list[Published], given: Mapping[str, Any]) -> Published:
    """Weights run at any size, but exist for some widths only."""
    for entry in entries:
        options = entry.get("options", {})
        if all(given.get(name, value) == value for name, value in options.items() if name != "size"):
            return entry
    offered = "; ".join(" ".join(f"{flag(k)} {v}" for k, v in entry["options"].items()) for entry in entries)
    raise ZooError(f"The '{entries[0]['tag']}' weights are published for: {offered}.")
