"""onnxruntime-web and LiteRT.js in a headless browser, through the code that the page of `zoo web` runs."""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, blamed_on
from zoo._core.records import Array
from zoo._inference.browser.description import describe_model, output_shapes, why_not_in_a_browser
from zoo._inference.browser.driving import Browser, shared_browser
from zoo._inference.browser.launching import find_browser
from zoo._inference.browser.packages import WEB_RUNTIMES, runtime_files
from zoo._inference.rounding import Rounding
from zoo._inference.runner import NoDevice, Placed, Probe, RemoteRunner, Runner, Settings, Timed
from zoo._inference.runtimes import default_runtime
from zoo.converters.browser_limits import LITERT_DTYPES
from zoo.converters.selection import Selection

_engine_numbers = itertools.count()


class _Engine:
    """A model in a worker of the page."""

    def __init__(self, browser: Browser, model: dict[str, Any], content: bytes, settings: Settings) -> None:
        self._browser, self._number = browser, next(_engine_numbers)
        self.close = weakref.finalize(self, browser.tell, "close", engine=self._number)
        options = {"device": settings.device, "threads": settings.threads, "optimize": settings.optimize}
        self.loaded = self.ask("load", model=model, content=np.frombuffer(content, np.uint8), **options)

    def ask(self, action: str, **arguments: Any) -> Any:
        return self._browser.ask(action, engine=self._number, **arguments)


class BrowserRunner(RemoteRunner):
    def __init__(self, format_name: str, native: Any, browser: Browser, settings: Settings) -> None:
        """`native` is the same file in its native runtime, which tells names and shapes, and never a value."""
        self._format_name, self._native, self._browser, self.settings = format_name, native, browser, settings
        self.signature, self.card = native.signature, native.card
        self.browser, self.hardware = browser.facts["name"], browser.facts["devices"][settings.device].get("hardware")
        runtime = WEB_RUNTIMES[format_name]
        self.runtime = f"{runtime.title} {runtime.version} in {self.browser}"
        self._model, self._turn = describe_model(format_name, native), threading.Lock()
        self._shapes_seen: set[object] = set()
        self._engine = _Engine(browser, self._model, native.whole_model(), settings)
        self.threads, self.start_times = self._engine.loaded["threads"], {}

    @property
    def rounding(self) -> list[Rounding]:
        return list(self._native.rounding)

    @property
    def quantization(self) -> dict[str, tuple[float, int]]:
        return dict(self._native.quantization)

    def _feeds(self, inputs: Sequence[Array]) -> list[Array]:
        feeds = [np.asarray(x, spec.dtype) for spec, x in zip(self.signature.inputs, inputs, strict=True)]
        if self._format_name == "tflite" and (shapes := tuple(x.shape for x in feeds)) not in self._shapes_seen:
            # LiteRT.js must be told the shapes of its results.
            self._ask("expect", outputShapes=output_shapes(feeds, self._native.run(feeds)))
            self._shapes_seen.add(shapes)
        return feeds

    def _ask(self, action: str, **arguments: Any) -> Any:
        with self._turn, blamed_on(f"{self.runtime} failed"):
            return self._engine.ask(action, **arguments)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        reply = self._ask("run", inputs=self._feeds(inputs))
        if not self.start_times:
            loading = {"import_time": self._engine.loaded["importTime"], "load_time": reply["loadTime"]}
            self.start_times = loading | {"first_call": reply["time"]}
        return list(reply["outputs"])

    def bind(self, inputs: Sequence[Array]) -> Callable[[], object]:
        self._ask("bind", inputs=self._feeds(inputs))
        return functools.partial(self.time_calls, 0)

    def time_calls(self, seconds: float) -> list[float]:
        return list(self._ask("time", seconds=seconds))

    def times_around(self) -> dict[str, float | None]:
        return dict(self._ask("timeAround"))

    def memory(self) -> int:
        return self._browser.memory()

    def placement(self, inputs: Sequence[Array]) -> list[Placed]:
        nodes = self._ask("place", inputs=self._feeds(inputs))
        return [Placed(node["name"], node["operator"], node["on_device"], node["is_compute"]) for node in nodes]

    def profile(self, inputs: Sequence[Array], runs: int) -> list[Timed]:
        if self.settings.device != "cpu":  # There a node's time covers only its launch.
            return []
        return [Timed(*node) for node in self._ask("profile", inputs=self._feeds(inputs), runs=runs)]

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        is_tflite = self._format_name == "tflite"
        content, found = self._native.with_all_outputs(LITERT_DTYPES) if is_tflite else self._native.with_all_outputs()
        model = self._model | {"outputs": [name for name, _, _ in found]}
        if is_tflite:
            values = {probe.name: probe.value for probe in self._native.trace(inputs)}
            model["outputShapes"] = output_shapes(inputs, [values[name] for name in model["outputs"]])
            model["detections"] = self._native.detections_among(model["outputs"])
        engine = _Engine(self._browser, model, content, Settings(optimize=False, device=self.settings.device))
        with contextlib.closing(engine):
            outputs = engine.ask("run", inputs=self._feeds(inputs))["outputs"]
        return [Probe(name, kind, value, sources) for (name, kind, sources), value in zip(found, outputs, strict=True)]


def why_untried() -> str | None:
    """For `zoo doctor`, which downloads nothing."""
    program = find_browser()
    if WEB_RUNTIMES["onnx"].is_cached:
        return None
    return f"{program} is here. The first use of --runtime browser downloads onnxruntime-web"


def open_model(format_name: str, path: Path, selection: Selection, settings: Settings) -> Runner:
    if settings.streams > 1:
        raise ZooError("A browser runs one request at a time. Leave out --in-flight and --parallel.")
    find_browser()  # Before anything is downloaded for it.
    row = default_runtime(format_name)
    assert row
    native = row.module.open_model(format_name, path, selection, Settings(threads=1))
    if problem := why_not_in_a_browser(format_name, native):
        raise NoDevice(problem)
    runtime_files(WEB_RUNTIMES[format_name])
    browser = shared_browser()
    device = browser.facts["devices"][settings.device]
    if device.get("missing"):
        raise NoDevice(f"in {browser.facts['name']}, {device['missing']} Or set ZOO_BROWSER to another browser")
    if (device.get("hardware") or "").startswith("software") and not settings.software_adapter:
        raise NoDevice(f"{browser.facts['name']} has no GPU here. --software-adapter allows its emulation, for checks")
    return BrowserRunner(format_name, native, browser, settings)
