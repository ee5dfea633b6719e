"""torchvision:NAME, or NAME.WEIGHTS for other weights than the default."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from zoo._core.errors import ZooError, blamed_on, unknown
from zoo._core.libraries import library
from zoo._core.records import Preprocessing, Progress
from zoo._models.hubs.found import HubModel, Loaded, Size, in_levels, notes_on_preprocessing
from zoo._store.download import Unreachable, download

_TASKS = {"ImageClassification": "classification", "SemanticSegmentation": "segmentation"}


def find(name: str, progress: Progress, may_download: bool) -> HubModel:
    models = library("torchvision.models")
    architecture, _, tag = name.lower().partition(".")
    if architecture not in models.list_models():
        raise unknown("torchvision model", architecture, models.list_models())
    offered = {key.lower(): value for key, value in models.get_model_weights(architecture).__members__.items()}
    if not offered:
        raise ZooError(f"torchvision has no weights for {architecture}.")
    if (tag or "default") not in offered:
        raise unknown(f"weights of {architecture}", tag, offered)
    weights = offered[tag or "default"]
    if type(weights.transforms()).__name__ not in _TASKS or architecture.startswith("quantized"):
        raise ZooError(
            f"torchvision:{architecture} is not a float classifier or segmenter of single images, which are what "
            "zoo reads by name. A detector's network converts alone: give that module to zoo.convert."
        )
    full_name = f"{architecture}.{weights.name}"
    file = _fetch(weights.url, progress, may_download)
    load = functools.partial(_load, architecture, weights)
    return HubModel(full_name, f"torchvision:{full_name}", [file], weights.meta.get("license"), load)


def _fetch(url: str, progress: Progress, may_download: bool) -> Path:
    """Into PyTorch's own cache, where torchvision then finds it."""
    file = Path(library("torch").hub.get_dir(), "checkpoints", Path(urlsplit(url).path).name)
    if not file.is_file():
        if not may_download:
            raise ZooError(f"{file} is not here.")
        try:
            download(url, file, checksum=None, size=None, progress=progress)
        except Unreachable as error:
            raise ZooError(f"{error}\nDownload it by other means and save it as {file}") from error
    return file


def _load(architecture: str, weights: Any, size: Size | None) -> Loaded:
    with blamed_on(f"Cannot load {weights.url}"):
        # torchvision unpickles the file freely, so it must first prove to hold nothing but tensors.
        weights.get_state_dict(progress=False, weights_only=True, map_location="cpu")
        module = library("torchvision.models").get_model(architecture, weights=weights, progress=False)
    steps = weights.transforms()
    task, resized = _TASKS[type(steps).__name__], steps.resize_size[0]
    side = steps.crop_size[0] if task == "classification" else resized
    preprocessing = Preprocessing(
        size=size or (side, side),
        layout="NCHW",
        mean=in_levels(steps.mean),
        std=in_levels(steps.std),
        rule="crop" if task == "classification" else "stretch",
        resize=steps.interpolation.value,
        crop=side / resized,
    )
    notes = [] if size else notes_on_preprocessing(preprocessing, steps, "torchvision")
    # A segmenter's second output, "aux", serves training only.
    outputs = ("out",) if task == "segmentation" else ()
    return Loaded(module, preprocessing, task, tuple(weights.meta["categories"]), outputs, notes)
