"""What this machine is: its processor, its GPUs and their drivers."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import itertools
import os
import platform
import re
import struct
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from zoo._core.libraries import usable_cores
from zoo._core.records import Record

_INSTRUCTIONS = {
    "AVX2": {"avx2"},
    "AVX-512": {"avx512f"},
    "VNNI": {"avx_vnni", "avx512_vnni"},
    "bf16": {"avx512_bf16", "amx_bf16"},
    "AMX": {"amx_int8"},
    "ARM's int8 dot products": {"asimddp"},
}
_VULKAN_CPU = 4  # VK_PHYSICAL_DEVICE_TYPE_CPU


class Machine(Record):
    cpu: str
    cores: int
    system: str
    gpus: tuple[str, ...] = ()
    """With their drivers."""

    @property
    def key(self) -> str:
        """The same on like machines, and through updates of the system."""
        essence = f"{self.cpu} {self.cores} {self.system.partition(' ')[0]} {self.gpus}"
        return hashlib.sha256(essence.encode()).hexdigest()[:16]

    def __str__(self) -> str:
        return ", ".join([self.cpu, f"{self.cores} cores", *self.gpus, self.system])


class Adapter(NamedTuple):
    description: str
    is_software: bool


@functools.cache
def this_machine() -> Machine:
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    return Machine(cpu=cpu_name(), cores=usable_cores(), system=system, gpus=tuple(gpu_names()))


def cpu_name() -> str:
    if sys.platform == "darwin":
        return "".join(_lines_of("sysctl", "-n", "machdep.cpu.brand_string"))
    with contextlib.suppress(OSError):
        text = Path("/proc/cpuinfo").read_text("utf-8")
        if name := re.search(r"model name\s*:\s*(.+)", text):
            features = [
                flag for flag in ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8") if f" {flag} " in text
            ]
            return f"{name[1]} ({' '.join(features)})" if features else name[1]
    return platform.processor() or platform.machine()


@functools.cache
def cpu_offers() -> list[str]:
    """Return the processor's instruction sets that speed a network up. They are known on Linux only."""
    with contextlib.suppress(OSError):
        flags = set(Path("/proc/cpuinfo").read_text("utf-8").split())
        return [name for name, signs in _INSTRUCTIONS.items() if flags & signs]
    return []


def has_bf16() -> bool:
    """Whether TensorFlow can compute in bfloat16 here, unless a variable holds it below that."""
    is_held_back = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper().startswith(("SSE", "AVX2"))
    return "bf16" in cpu_offers() and not is_held_back


@functools.cache
def gpu_names() -> list[str]:
    if sys.platform == "win32":
        query = "Get-CimInstance Win32_VideoController | % { $_.Name + ', driver ' + $_.DriverVersion }"
        return _lines_of("powershell", "-NoProfile", "-Command", query)
    if sys.platform == "darwin":
        lines = _lines_of("system_profiler", "SPDisplaysDataType")
        return [line.partition(":")[2].strip() for line in lines if line.startswith("Chipset Model:")]
    nvidia = _lines_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
    others = [
        a.description for a in vulkan_adapters() if not a.is_software and not (nvidia and "NVIDIA" in a.description)
    ]
    return [*(line.replace(", ", ", driver ") for line in nvidia), *others]


@functools.cache
def nvidia_cards() -> list[str]:
    """Return the UUID of each. nvidia-smi also lists those that CUDA_VISIBLE_DEVICES hides."""
    return _lines_of("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader")


def visible_nvidia_cards() -> list[str]:
    """Return those that CUDA may use, as CUDA_VISIBLE_DEVICES names them. Its list ends at the first wrong entry."""
    numbers = [str(number) for number in range(len(nvidia_cards()))]
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return numbers

    def is_card(entry: str) -> bool:  # A container may lack nvidia-smi.
        return entry.startswith(("GPU-", "MIG-")) or (entry in numbers if numbers else entry.isdecimal())

    return list(itertools.takewhile(is_card, map(str.strip, listed.split(","))))


def nvidia_cards_are_hidden() -> bool:
    return "CUDA_VISIBLE_DEVICES" in os.environ and bool(nvidia_cards()) and not visible_nvidia_cards()


def _lines_of(*command: str) -> list[str]:
    try:
        text = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.strip() for line in text.splitlines() if line.strip()]


@functools.cache
def vulkan_adapters() -> list[Adapter]:
    """ONNX Runtime lists the cards on the bus. Only Vulkan says whether a driver serves them, or emulates one."""
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return []
    instance, count, devices = ctypes.c_void_p(), ctypes.c_uint32(16), (ctypes.c_void_p * 16)()
    if vulkan.vkCreateInstance(struct.pack("<I60x", 1), None, ctypes.byref(instance)):
        return []
    adapters = []
    found = vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), devices) >= 0
    for device in devices[: count.value] if found else []:
        properties = ctypes.create_string_buffer(4096)
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(device), properties)
        _, driver, _, _, kind, name = struct.unpack_from("<5I256s", properties.raw)
        version = f"{driver >> 22}.{driver >> 12 & 1023}.{driver & 4095}"
        adapters.append(Adapter(f"{name.partition(bytes(1))[0].decode()}, driver {version}", kind == _VULKAN_CPU))
    vulkan.vkDestroyInstance(instance, None)
    return adapters


def peak_memory() -> int:
    """Return the most bytes that this process has held."""
    if sys.platform == "linux":  # getrusage would count the parent's memory at the time of the fork.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text("utf-8"))[0])
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
