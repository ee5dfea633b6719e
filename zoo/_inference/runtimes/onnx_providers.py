"""ONNX Runtime's execution providers, each with its precision set explicitly."""

from __future__ import annotations

import functools
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core import machine
from zoo._core.errors import ZooError, summary
from zoo._core.installed import install_command, onnx_runtime_problem, swap_commands
from zoo._core.libraries import library
from zoo._inference.runner import NoDevice, Settings
from zoo._inference.runtimes.tensorrt import TensorRtSession

ort = library("onnxruntime")

CPU = "CPUExecutionProvider"
_SOFTWARE = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"
# TF32 keeps 10 bits, and is the default of both. TensorRT follows only the environment variable.
_CUDA = ("CUDAExecutionProvider", {"use_tf32": "0"})
_NVIDIA_BUILD = "onnxruntime-gpu[cuda,cudnn]"
# It comes after a long C++ signature, and before the name of the host.
_CUDA_CAUSE = re.compile(r"CU\w+ failure \d+: [^;]+")


class _Device(NamedTuple):
    providers: list[tuple[str, dict[str, str]]]
    condition: str
    build: str | None = None
    """The build of ONNX Runtime that has it."""

    @property
    def remedy(self) -> str:
        if self.build is None:
            return self.condition
        return onnx_runtime_problem() or f"{self.condition}, {swap_commands(self.build)}"


_DEVICES = {
    "cuda": _Device([_CUDA], "with an NVIDIA card", _NVIDIA_BUILD),
    "tensorrt": _Device([("TensorrtExecutionProvider", {}), _CUDA], "with an NVIDIA card and TensorRT", _NVIDIA_BUILD),
    "directml": _Device([("DmlExecutionProvider", {})], "on Windows", "onnxruntime-directml"),
    "coreml": _Device(
        [("CoreMLExecutionProvider", {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"})], "only on macOS"
    ),
}


def create_session(model: Path | bytes, options: Any, settings: Settings) -> Any:
    """A provider that cannot start only warns and leaves the work to the CPU, so that is checked."""
    if settings.device == "cpu":
        return ort.InferenceSession(model, options, providers=[CPU], enable_fallback=0)
    if settings.device == "webgpu":
        options.add_provider_for_devices([_webgpu_device(settings)], {"powerPreference": "high-performance"})
        return _start(model, options, None)
    device = _DEVICES[settings.device]
    (name, own), *others = device.providers
    if name not in ort.get_available_providers():
        raise NoDevice(device.remedy)
    if _CUDA in device.providers:
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
        ort.preload_dlls()
    if settings.device == "directml":
        options.enable_mem_pattern, options.execution_mode = False, ort.ExecutionMode.ORT_SEQUENTIAL

    def create(more: dict[str, str]) -> Any:
        session = _start(model, options, [(name, own | more), *others])
        if name not in session.get_providers():
            raise NoDevice(
                f"it did not start. It runs only {device.condition}, and a driver that this ONNX Runtime takes"
            )
        return session

    if settings.device == "tensorrt":
        return TensorRtSession(model, f"{ort.__version__} {options.graph_optimization_level}", create)
    return create({})


def _start(model: Path | bytes, options: Any, providers: list[tuple[str, dict[str, str]]] | None) -> Any:
    try:
        return ort.InferenceSession(model, options, providers=providers, enable_fallback=0)
    except Exception as error:  # Fail and EPFail have no other base, and Fail is also raised for a faulty model.
        ort.InferenceSession(model, providers=[CPU], enable_fallback=0)  # Such a model fails here too.
        cause = found[0].strip() if (found := _CUDA_CAUSE.search(str(error))) else summary(error)
        remedy = "Run: zoo cache clear engines" if "deserialize engine" in cause else "Check its driver and free memory"
        raise NoDevice(f"it did not start ({cause}). {remedy}") from error


def hardware_of(settings: Settings) -> str | None:
    if settings.device == "cpu":
        return None
    if settings.device == "webgpu" and not _has_real_adapter():
        return ", ".join(["software adapter on the CPU", *(a.description for a in machine.vulkan_adapters())])
    return "; ".join(machine.gpu_names()) or settings.device


@functools.cache
def _webgpu_devices() -> list[Any]:
    plugin = library("onnxruntime_ep_webgpu")
    # Read as the plugin registers, once in a process. Whether that adapter may be used is decided later.
    os.environ[_SOFTWARE] = "1"
    ort.register_execution_provider_library("zoo_webgpu", plugin.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name()]


def _has_real_adapter() -> bool:
    on_the_bus = any(device.device.type == ort.OrtHardwareDeviceType.GPU for device in _webgpu_devices())
    return any(not a.is_software for a in machine.vulkan_adapters()) if sys.platform == "linux" else on_the_bus


def _webgpu_device(settings: Settings) -> Any:
    try:
        devices = _webgpu_devices()
    except ZooError:
        raise NoDevice(f"for any vendor's GPU, {install_command('onnxruntime_ep_webgpu')}") from None
    if not devices or (sys.platform == "linux" and not machine.vulkan_adapters()):
        raise NoDevice("no adapter was found. Install the GPU's driver, and on Linux its Vulkan driver and libvulkan1")
    if not _has_real_adapter() and not settings.software_adapter:
        raise NoDevice("there is only a software adapter, which --software-adapter allows for checks")
    return devices[0]
