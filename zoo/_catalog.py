"""The zoo's models, as their TOML manifests describe them."""

from __future__ import annotations

import copy
import functools
import re
import tomllib
from importlib import resources
from typing import Any

from zoo._errors import unknown


@functools.cache
def _manifests() -> dict[str, dict[str, Any]]:
    files = sorted(resources.files("zoo.manifests").joinpath("models").iterdir(), key=lambda file: file.name)
    names = [file.name.removesuffix(".toml") for file in files]
    defaults: dict[str, Any] = {"aliases": [], "options": {}, "weights": []}
    return {
        name: {"name": name} | defaults | tomllib.loads(f.read_text("utf-8"))
        for name, f in zip(names, files, strict=True)
    }


def list_models() -> list[dict[str, Any]]:
    """Return `info` for every model."""
    return [info(name) for name in _manifests()]


def info(model: str) -> dict[str, Any]:
    """Return a model's manifest: its task, options and their defaults, preprocessing, licence and published weights."""

    def plain(name: str) -> str:
        return re.sub(r"[-_\s]", "", name.lower())

    for name, manifest in _manifests().items():
        if plain(model) in map(plain, [name, *manifest["aliases"]]):
            return copy.deepcopy(manifest)
    raise unknown("model", model.lower(), _manifests())


def labels_for(manifest: dict[str, Any], classes: int) -> tuple[str, ...]:
    """Return the names of the classes, if their count is that of the model's data set, with or without a background."""
    if "labels" not in manifest:
        return ()
    names = (
        resources.files("zoo.manifests").joinpath("labels", f"{manifest['labels']}.txt").read_text("utf-8").splitlines()
    )
    has_background = classes == len(names) + 1 and manifest["task"] == "classification"
    return ("background", *names) if has_background else tuple(names) if classes in (0, len(names)) else ()
