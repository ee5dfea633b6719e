"""The description of its model that a Keras file holds, read and checked without Keras.

Keras imports and calls what the description names. So it never sees the user's file, only a copy that holds the weights
and a description in which every class and function is a known one.
"""

from __future__ import annotations

import io
import json
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from zoo._core.errors import ZooError, abridge
from zoo._core.libraries import library
from zoo._core.limits import INPUT_VALUES, check_tensor
from zoo.converters.formats.keras import allowed
from zoo.converters.selection import Selection

_WEIGHTS = "model.weights.h5"
_MODULE = re.compile(rf"builtins|(tf_)?keras(\.src)?(\.({'|'.join(sorted(allowed.MODULES))})(\.\w+)*)?", re.ASCII)


def read(path: Path) -> tuple[Any, str]:
    """Return the description and the version of Keras that wrote it. Refuses one that names anything unknown."""
    text, version = _read_archive(path) if zipfile.is_zipfile(path) else _read_hdf5(path)
    config = json.loads(text, object_hook=_without_training)
    if unknown := [name for entry in _objects_in(config) for name in _unknown_in(entry)]:
        raise ZooError(
            f"Refused: loading {path} could run code, through what is not on zoo's list of Keras's own parts: "
            f"{abridge(list(dict.fromkeys(unknown)))}. If you trust it, load it in Keras and export a SavedModel."
        )
    return config, version


def safe_copy(path: Path, folder: Path) -> tuple[Path, str]:
    """Return a file for Keras, which goes by its extension, and the version of Keras that wrote it."""
    config, version = read(path)
    if not zipfile.is_zipfile(path):
        _check_storage(path, path)
        with library("h5py").File(copy := shutil.copyfile(path, folder / "model.h5"), "r+") as file:
            file.attrs["model_config"] = json.dumps(config)
        return copy, version
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy := folder / "model.keras", "w") as written:
        _check_storage(io.BytesIO(weights := archive.read(_WEIGHTS)), path)
        written.writestr(_WEIGHTS, weights)
        written.writestr("metadata.json", archive.read("metadata.json"))
        written.writestr("config.json", json.dumps(config))
    return copy, version


def _read_archive(path: Path) -> tuple[Any, str]:
    with zipfile.ZipFile(path) as archive:
        return archive.read("config.json"), json.loads(archive.read("metadata.json"))["keras_version"]


def _read_hdf5(path: Path) -> tuple[Any, str]:
    with library("h5py").File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise ZooError(f"{path} holds weights but no model. Save it with model.save(), not save_weights().")
        version = file.attrs.get("keras_version", "2")
        return file.attrs["model_config"], version.decode() if isinstance(version, bytes) else version


def _without_training(entry: dict[str, Any]) -> dict[str, Any]:
    """Keras would compile a nested model, with whatever loss it names."""
    return {key: value for key, value in entry.items() if key != "compile_config"}


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects_in(item)


def _unknown_in(entry: dict[str, Any]) -> Iterator[str]:
    for key, value in entry.items():
        is_name = key.endswith("activation") and isinstance(value, str)
        if is_name and value not in allowed.ACTIVATIONS and value not in allowed.CLASSES:
            yield f"the activation {value}"
    if not isinstance(kind := entry.get("class_name"), str):
        return
    settings, module, registered = entry.get("config"), entry.get("module"), entry.get("registered_name")
    if kind == "function" and str(settings) not in allowed.ACTIVATIONS:
        yield f"the function {settings}"
    elif kind != "function" and kind not in allowed.CLASSES:
        yield f"a {kind} layer"
    elif module is None and "module" in entry:  # As Keras writes a user's own part, whatever its name.
        yield f"your own {settings if kind == 'function' else kind}"
    elif module is not None and not _MODULE.fullmatch(str(module)):
        yield f"{module}.{kind}"
    # Keras 2 also looks this name up in the module.
    elif registered not in (None, kind, f"Custom>{kind}", settings if kind == "function" else None):
        yield f"{kind} registered as {registered}"
    elif kind in ("TFOpLambda", "SlicingOpLambda"):
        function = str(settings.get("function") if isinstance(settings, dict) else settings)
        if function.removeprefix("compat.v1.") not in allowed.TENSORFLOW_FUNCTIONS:
            yield f"tf.{function}"


def _check_storage(weights: Path | IO[bytes], path: Path) -> None:
    """HDF5 can take an array from any other file. Only groups and arrays that lie in this one are allowed."""
    h5py = library("h5py")
    with h5py.File(weights, "r") as file:
        links: list[tuple[bytes, int]] = []
        file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
        for name, kind in links:
            item = file[name] if kind == h5py.h5l.TYPE_HARD else None
            is_stored_here = isinstance(item, h5py.Dataset) and not item.external and not item.is_virtual
            if not is_stored_here and not isinstance(item, h5py.Group):
                raise ZooError(f"Refused: {path} takes {name.decode(errors='replace')} from elsewhere. Save it again.")


def screen(path: Path, selection: Selection) -> None:
    settings = read(path)[0].get("config")
    layers = settings.get("layers", []) if isinstance(settings, dict) else []
    for given in (layer["config"] for layer in layers if layer.get("class_name") == "InputLayer"):
        name, shape = given.get("name", ""), given.get("batch_shape") or given.get("batch_input_shape") or ()
        check_tensor(name, selection.inputs.get(name) or shape, INPUT_VALUES)
