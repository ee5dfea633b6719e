"""A model that is only named, as in `zoo run resnet_v1_50`: built on first use, and kept in the cache."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import filelock

from zoo._core.errors import Inconclusive, ZooError
from zoo._core.files import cache_folder
from zoo._inference.runner import Settings
from zoo._inference.runtimes import RUNTIMES
from zoo._models import catalog, hubs
from zoo._store.build_folder import Build, BuildFolder, is_build_folder
from zoo._store.overwriting import WouldOverwrite
from zoo.converters.formats import TARGETS

KEPT_MARK = ".zoo-cached"


def path_of_model(given: str | os.PathLike[str], settings: Settings, build: Callable[..., Build]) -> Path:
    """Return the path itself if there is such a file or folder. For a name, return an artifact that passed parity.

    `build(name, target, tag, **options)` makes it. `tag` names a catalogue model's weights, and is None for a hub's.
    """
    path = Path(given).expanduser()
    if not is_build_folder(path) and (hub_name := hubs.hub_name(given)):
        # A folder of the user's may have changed, which only `convert` finds out.
        return _kept(hub_name, None if path.exists() else "", settings, build)
    if path.exists() or not re.fullmatch(r"[\w -]+", os.fspath(given)):
        return path
    try:
        entry = catalog.entry_named(os.fspath(given))
    except ZooError as error:
        raise ZooError(f"{path} does not exist, and is no model of the zoo either. {error}") from None
    if (published := catalog.default_weights(entry)) is None:
        name = entry["name"]
        raise ZooError(
            f"No weights are published for {name}. Build it with your own, and name that folder:\n"
            f"  zoo build {name} --weights CHECKPOINT --targets onnx --out {name}"
        )
    return _kept(entry["name"], published["url"], settings, build, published["tag"])


def _kept(
    name: str, origin: str | None, settings: Settings, build: Callable[..., Build], tag: str | None = None
) -> Path:
    """What is kept is used if its weights' origin starts with `origin`. With None it never is."""
    formats = RUNTIMES[settings.runtime].formats if settings.runtime else ()
    target = "onnx" if "onnx" in formats else next((name for name in formats if name in TARGETS), "onnx")
    folder = cache_folder() / "models" / quote(name, safe="")[-200:]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):  # A second process waits for the first, and then finds it built.
        if not _holds(folder, target, origin):
            if not folder.exists():
                folder.mkdir()
                (folder / KEPT_MARK).touch()
            try:
                with contextlib.suppress(Inconclusive):  # It is raised below, also when the build was there already.
                    build(name, target, tag, out=folder, overwrite=is_kept_model(folder), cache=origin is None)
            except WouldOverwrite as error:
                raise ZooError(f"{error.cause} Move it, or set ZOO_CACHE to a folder for zoo alone.") from None
        kept = BuildFolder.open(folder)
        if doubt := kept.doubt(target):
            command = f"build {name} --weights {tag}" if tag else f"convert {name}"
            raise Inconclusive(
                f"{name} as {target} is inconclusive. {doubt}\n"
                f"Check it with `zoo {command} --targets {target} --samples IMAGES`, "
                f"or to use it as it is, name its file: {kept.path(target)}"
            )
        return kept.path(target)


def _holds(folder: Path, target: str, origin: str | None) -> bool:
    try:
        kept = BuildFolder.open(folder)
    except ZooError:
        return False
    is_current = origin is not None and kept.manifest.weights.origin.startswith(origin)
    return is_current and target in kept.manifest.artifacts and not kept.damage(target)


def is_kept_model(folder: Path) -> bool:
    """The user's own builds may lie beside it. Only zoo spells the colon of a hub's name as %3A."""
    return (folder / KEPT_MARK).is_file() or ("%3A" in folder.name and is_build_folder(folder))
