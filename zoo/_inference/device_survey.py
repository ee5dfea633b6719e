"""What is installed, and which devices really compute, as `zoo doctor` shows it."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, summary
from zoo._core.files import cache_folder
from zoo._core.installed import install_command, library_versions, onnx_runtime_problem
from zoo._core.libraries import is_installed, require
from zoo._core.machine import cpu_offers, this_machine
from zoo._core.records import Progress
from zoo._core.workers import Worker
from zoo._inference.opening import open_runner
from zoo._inference.runner import NoDevice, Settings
from zoo._inference.runtimes import RUNTIMES, Runtime
from zoo.converters.formats import FORMATS, TARGETS

_PROBES = Path(__file__).with_name("probes")
"""A convolution that doubles its input, in one format of each runtime. `python -m tests.probes` writes them."""
_SHAPE = (1, 1, 4, 4)
_OTHER_NEEDS = {
    "tf_slim": "zoo build",
    "av": "video files",
    "distributed": "--scheduler",
    "pycocotools": "AP on COCO's labels",
    "sleap_io": "SLEAP's files",
}


def survey(progress: Progress) -> dict[str, Any]:
    """Return the machine, the libraries, and the status of each runtime on each of its devices."""
    devices = []
    for runtime in sorted(RUNTIMES.values(), key=lambda row: row.is_emulated):
        progress(f"Trying {runtime.name}")
        devices += _try_each_device(runtime)
    return {
        "machine": this_machine().model_dump(mode="json"),
        "cpu_offers": cpu_offers(),
        "cache": str(cache_folder()),
        "libraries": library_versions(),
        "missing": [
            {"library": name, "needed_for": ", ".join(uses), "install": install_command(name)}
            for name, uses in _uses_of_libraries().items()
            if not is_installed(name)
        ],
        "problems": list(filter(None, [onnx_runtime_problem(), *map(_why_not_writable, TARGETS)])),
        "devices": devices,
    }


def _uses_of_libraries() -> dict[str, list[str]]:
    uses = defaultdict(list)
    for runtime in RUNTIMES.values():
        uses[runtime.library].append(f"the runtime {runtime.name}")
    for kind in FORMATS.values():
        for name in kind.needs:
            uses[name].append(kind.title)
    for needs in (
        *(row.may_need for row in FORMATS.values()),
        *(row.may_need for row in RUNTIMES.values()),
        _OTHER_NEEDS,
    ):
        for name, use in needs.items():
            uses[name].append(use)
    return uses


def _why_not_writable(target: str) -> str | None:
    """A missing library is listed as that."""
    try:
        if all(map(is_installed, FORMATS[target].needs)):
            FORMATS[target].check_writable()
    except ZooError as error:
        return str(error)
    return None


def _try_each_device(runtime: Runtime) -> list[dict[str, str]]:
    """In a worker, since a bad driver can end the process."""
    found, worker = [], Worker()
    for device in ("cpu", *runtime.devices):
        if not worker.alive:
            worker.close()
            worker = Worker()
        try:
            status, detail = worker.call(try_device, runtime.name, device)
        except (ZooError, RuntimeError, ModuleNotFoundError) as error:
            status, detail = "absent", str(error).rpartition(f"  {device}: ")[2].partition("\n")[0]
        found.append({"runtime": runtime.name, "device": device, "status": status, "detail": detail})
    worker.close()
    return found


def try_device(name: str, device: str) -> tuple[str, str]:
    """Run the test model with this runtime on this device. Return a status, and the hardware or the reason."""
    runtime = RUNTIMES[name]
    if runtime.is_emulated:
        return "absent", "only on macOS. Here Core ML files are executed from their specification"
    require(runtime.library)
    if runtime.must_be_named and (reason := runtime.module.why_untried()):
        return "untried", reason
    probes = (_PROBES / f"doubling{FORMATS[kind].suffix}" for kind in runtime.formats)
    if (probe := next(filter(Path.exists, probes), None)) is None:
        return "untried", "zoo has no test model in its formats"
    runner = open_runner(probe, settings=Settings(runtime=name, device=device, software_adapter=True))
    x = np.arange(16, dtype=np.float32).reshape(_SHAPE)
    try:
        if not np.array_equal(runner.run([x])[0], 2 * x):
            return "broken", "it gave a wrong result"
        nodes = [] if device == "cpu" else [node for node in runner.placement([x]) if node.is_compute]
    except NoDevice as error:
        return "untried", str(error)
    except Exception as error:
        return "broken", summary(error)
    if device != "cpu" and not (nodes and all(node.on_device or node.is_faster_on_cpu for node in nodes)):
        return "broken", "it used the CPU"
    if (runner.hardware or "").startswith("software"):
        return "software", f"{runner.hardware}; used only with --software-adapter"
    if any(node.is_faster_on_cpu for node in nodes):
        return "works", f"{runner.hardware}; it supports the test model, and leaves one so small to the CPU"
    return "works", runner.hardware or runner.runtime
