"""Keras .h5 and .keras files, of Keras 2 and 3."""

from __future__ import annotations

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo._errors import ZooError, abridge, summary
from zoo._libraries import library
from zoo.converters.graph import tf
from zoo.converters.model import Model
from zoo.converters.selection import Selection
from zoo.converters.tensorflow.frozen import Frozen

_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "TensorFlowOpLayer", "JaxLayer", "FlaxLayer")
# Keras 2 stores `x + y` or `tf.nn.relu6(x)` as the name of a TensorFlow function.
_PURE_FUNCTIONS = ("math.", "nn.", "__operators__.", "linalg.", "image.resize", "compat.v1.image.resize")
_ARRAY_FUNCTIONS = (
    *("cast", "clip_by_value", "concat", "convert_to_tensor", "expand_dims", "gather", "identity", "pad"),
    *("reshape", "shape", "split", "squeeze", "stack", "tile", "transpose", "unstack", "where"),
)


def open_model(path: Path) -> Any:
    """Load the model in the Keras that wrote it, after checking that its description names no code."""
    is_archive = zipfile.is_zipfile(path)
    config, version = _read_archive(path) if is_archive else _read_hdf5(path)
    if code := list(dict.fromkeys(_code_in(config))):
        raise ZooError(
            f"Refused: loading {path} would run code stored in it: {abridge(code)}. "
            "If you trust it, load it in Keras and export a SavedModel."
        )
    keras = library("keras" if version.startswith("3") else "tf_keras")
    suffix = ".keras" if is_archive else ".h5"
    with tempfile.TemporaryDirectory() as folder:
        # Keras goes by the extension.
        named = path if path.suffix == suffix else shutil.copyfile(path, Path(folder, f"model{suffix}"))
        try:
            return keras.models.load_model(str(named), compile=False, safe_mode=True)
        except (ValueError, TypeError) as error:
            raise ZooError(f"Keras cannot load {path}: {summary(error)}") from error


def _read_archive(path: Path) -> tuple[Any, str]:
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("config.json")), json.loads(archive.read("metadata.json"))["keras_version"]


def _read_hdf5(path: Path) -> tuple[Any, str]:
    with library("h5py").File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise ZooError(f"{path} holds weights but no model. Save it with model.save(), not save_weights().")
        version = file.attrs.get("keras_version", "2")
        return json.loads(file.attrs["model_config"]), version.decode() if isinstance(version, bytes) else version


def _code_in(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        kind, module, settings = config.get("class_name"), config.get("module"), config.get("config")
        if kind in _CODE:
            yield f"a {kind} layer"
        elif isinstance(module, str) and module.partition(".")[0] not in ("keras", "tf_keras"):
            # Keras 3 writes its own activations as builtins; it looks those up in its own table.
            if (module, kind) != ("builtins", "function"):
                yield f"{module}.{kind}"
        elif kind in ("TFOpLambda", "SlicingOpLambda") and isinstance(settings, dict):
            function = str(settings.get("function"))
            if not function.startswith(_PURE_FUNCTIONS) and function.removeprefix("compat.v1.") not in _ARRAY_FUNCTIONS:
                yield f"tf.{function}"
    if isinstance(config, dict | list):
        for value in list(config.values()) if isinstance(config, dict) else config:
            if not (isinstance(value, dict) and ("optimizer" in value or "loss" in value)):
                yield from _code_in(value)


def trace(model: Any, selection: Selection) -> tuple[Any, list[str], list[str]]:
    """Return the model's inference function, and the names of its inputs and outputs."""
    if not getattr(model, "inputs", None):
        raise ZooError("This Keras model has no declared inputs. Build it with keras.Input and save it again.")
    input_names = list(getattr(model, "input_names", None) or [tensor.name for tensor in model.inputs])
    output_names = list(getattr(model, "output_names", None) or [model.layers[-1].name])
    # A layer with several outputs gives them all its name.
    output_names = [f"{n}_{i}" if output_names.count(n) > 1 else n for i, n in enumerate(output_names)]
    specs = [
        tf.TensorSpec(selection.input_spec(name, tuple(tensor.shape), "").shape, tensor.dtype, f"input{index}")
        for index, (name, tensor) in enumerate(zip(input_names, model.inputs, strict=True))
    ]
    structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))

    def infer(*inputs: Any) -> Any:
        given = tf.nest.pack_sequence_as(structure, list(inputs)) if tf.nest.is_nested(structure) else inputs[0]
        return tf.nest.flatten(model(given, training=False))

    return tf.function(infer, autograph=False).get_concrete_function(*specs), input_names, output_names


def load(path: Path, selection: Selection | None = None) -> Frozen:
    function, input_names, output_names = trace(open_model(path), selection or Selection())
    conversion = library("tensorflow.python.framework.convert_to_constants")
    frozen = conversion.convert_variables_to_constants_v2(function, aggressive_inlining=True)
    return Frozen(
        frozen.graph.as_graph_def(),
        dict(zip(input_names, (tensor.name for tensor in frozen.inputs), strict=False)),
        dict(zip(output_names, (tensor.name for tensor in frozen.outputs), strict=True)),
    )


def read(path: Path, selection: Selection) -> Model:
    return load(path, selection).select(selection).to_model()
