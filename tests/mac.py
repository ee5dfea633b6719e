"""A stand-in for coremltools' native half, after its CoreMLPython.mm, CoreMLPythonUtils.mm and CoreMLPythonArray.mm.

coremltools' own Python runs on top of it. Apple's runtime is not used: `compute` gives the arithmetic.
"""

import dataclasses
from types import SimpleNamespace

import numpy as np
from PIL import Image

from zoo._core.libraries import library
from zoo._inference.runtimes import RUNTIMES

ct = library("coremltools")
plans, devices = library("coremltools.models.compute_plan"), library("coremltools.models.compute_device")
SPACES = ct.proto.FeatureTypes_pb2.ImageFeatureType
CPU, GPU = object.__new__(devices.MLCPUComputeDevice), object.__new__(devices.MLGPUComputeDevice)


def install(monkeypatch, compute):
    """`compute` takes and returns values by name, an image as [1, C, H, W]. Change the result to be another Mac."""
    mac = SimpleNamespace(preferred=CPU, supported=[CPU, GPU], version=(15, 0), refusal=None)

    class Proxy:
        def __init__(self, path, *_):
            if mac.refusal:
                raise RuntimeError(mac.refusal)
            self.path, self.description = path, ct.utils.load_spec(path).description

        def predict(self, data, _state):
            given = {f.name: _received(f.type, data[f.name]) for f in self.description.input if f.name in data}
            results = compute(**given)
            return {f.name: _returned(f.type, results[f.name]) for f in self.description.output}

        def get_compiled_model_path(self):
            return self.path

        @staticmethod
        def maximum_supported_specification_version():
            return 9

        @staticmethod
        def get_compute_plan(path, _units):
            if mac.version < (14, 4):
                raise RuntimeError("MLComputePlan is only available on macOS >= 14.4")
            usage = plans.MLComputePlanDeviceUsage(mac.preferred, mac.supported)
            return SimpleNamespace(
                model_structure=_structure(ct.utils.load_spec(path)),
                get_compute_device_usage_for_neuralnetwork_layer=lambda _: usage,
            )

    monkeypatch.setitem(RUNTIMES, "coreml", dataclasses.replace(RUNTIMES["coreml"], native_module=None))
    for module in (ct.models.model, plans):
        monkeypatch.setattr(module, "_MLModelProxy", Proxy)
    return mac


def _structure(spec):
    if spec.HasField("pipeline"):
        stages = [(f"model{number}", _structure(stage)) for number, stage in enumerate(spec.pipeline.models)]
        return plans.MLModelStructure(None, None, plans.MLModelStructurePipeline(stages))
    layers = [SimpleNamespace(name=layer.name, type=layer.WhichOneof("layer")) for layer in spec.neuralNetwork.layers]
    return plans.MLModelStructure(plans.MLModelStructureNeuralNetwork(layers) if layers else None, None, None)


def _received(declared, value):
    kind = declared.WhichOneof("Type")
    if kind == "imageType":
        planes = np.atleast_3d(np.asarray(value, np.float32)).transpose(2, 0, 1)[None]
        return planes[:, ::-1] if declared.imageType.colorSpace == SPACES.BGR else planes
    if not isinstance(value, {"multiArrayType": np.ndarray, "doubleType": float, "int64Type": int}[kind]):
        raise RuntimeError(f"The feature is no {kind}")
    if kind == "multiArrayType" and (not value.flags.writeable or min(value.strides) < 0):
        raise RuntimeError("value type not convertible")
    return value


def _returned(declared, value):
    if not declared.HasField("imageType"):
        return value
    (planes,), space = value, declared.imageType.colorSpace
    if space == SPACES.GRAYSCALE_FLOAT16:
        return Image.fromarray(planes[0].astype(np.float16).astype(np.float32))
    pixels = np.rint(planes).clip(0, 255).astype(np.uint8).transpose(1, 2, 0)
    if space == SPACES.GRAYSCALE:
        return Image.fromarray(pixels[..., 0])
    return Image.fromarray(pixels[..., ::-1] if space == SPACES.BGR else pixels).convert("RGBA")
