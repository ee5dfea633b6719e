"""An artifact that is loaded in a worker, so that a crash of its runtime loses one result."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo._inference.opening import open_as_judged
from zoo._inference.rounding import Rounding
from zoo._inference.runner import Probe, Runner, Suppression
from zoo.converters.refusal import Untranslatable

Call = Callable[..., Any]
"""Calls a function with arguments, in the worker."""

_FACTS = (
    *("signature", "card", "runtime", "settings", "hardware", "origin"),
    *("image_input", "has_image_among_inputs", "lists_shapes"),
)
_loaded: dict[Path, Runner] = {}


def call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _load(path: Path, precision: str) -> dict[str, Any]:
    runner = _loaded[path] = open_as_judged(path, precision)
    return {name: getattr(runner, name) for name in _FACTS}


def _read(path: Path, attribute: str) -> Any:
    return getattr(_loaded[path], attribute)


def _invoke(path: Path, method: str, *arguments: Any) -> Any:
    return _read(path, method)(*arguments)


def _unload(path: Path) -> None:
    del _loaded[path]


class _RemoteRunner(Runner):
    def __init__(self, call: Call, path: Path, precision: str) -> None:
        self._call, self._path = call, path
        vars(self).update(call(_load, path, precision))

    @functools.cached_property
    def rounding(self) -> list[Rounding]:
        return list(self._call(_read, self._path, "rounding"))

    @property
    def quantization(self) -> dict[str, tuple[float, int]]:
        return dict(self._call(_read, self._path, "quantization"))

    @functools.cached_property
    def operators(self) -> Collection[str]:
        return set(self._call(_read, self._path, "operators"))

    def suppressions(self) -> list[Suppression]:
        return list(self._call(_invoke, self._path, "suppressions"))

    def validity_problems(self) -> list[str]:
        return list(self._call(_invoke, self._path, "validity_problems"))

    def takes(self, inputs: Sequence[Array]) -> bool:
        return bool(self._call(_invoke, self._path, "takes", inputs))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return list(self._call(_invoke, self._path, "run", inputs))

    def trace(self, inputs: Sequence[Array]) -> list[Probe]:
        return list(self._call(_invoke, self._path, "trace", inputs))


@contextlib.contextmanager
def loaded_through(call: Call, path: Path, precision: str = "fp32") -> Iterator[Runner]:
    runner = _RemoteRunner(call, path, precision)
    try:
        yield runner
    finally:
        with contextlib.suppress(RuntimeError):  # The worker has crashed, which the result says.
            call(_unload, path)


@contextlib.contextmanager
def as_failure() -> Iterator[None]:
    """Make a ZooError fail the target rather than refuse it: what was written does not load or run."""
    try:
        yield
    except Untranslatable:
        raise
    except ZooError as error:
        raise RuntimeError(str(error)) from error
