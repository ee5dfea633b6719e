"""Importing heavy libraries: late, without telemetry, and with a remedy when one is missing.

Logging, warnings, the standard streams and the environment belong to the whole process. So zoo changes them only in a
process of its own: the command line and its workers.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import importlib.util
import logging
import os
import sys
import warnings
from collections.abc import Collection, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from zoo._core.deferred_imports import defer_imports, deferred_decorator
from zoo._core.installed import not_installed

DEBUG_KEY = "ZOO_DEBUG"
# Libraries read these as they are imported. Without the last, coremltools turns TensorFlow's logger off.
_FOR_IMPORTS = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "TF_SUPPRESS_LOGS": "0"}
# What a library imports if it can: telemetry, or front ends that we do not use and that take seconds to load.
_TELEMETRY = {"openvino": ("openvino.tools.ovc", "openvino_telemetry")}
_UNUSED = {
    "coremltools": ("tensorflow", "torch", "sklearn", "scipy", "transformers"),
    "tensorflow": ("keras", "tf_keras", "scipy", "pandas"),
}
# Their warnings are about zoo's use of them, and would stop a program that runs with -W error.
_FRAMEWORKS = r"(tensorflow|tf_slim|(tf_)?keras|coremltools|ai_edge_litert|openvino|onnx\w*|torch)(\.|$)"
_claimed = False


def claim_process() -> None:
    """Say that no one else's code runs in this process, so that libraries may be silenced and partly loaded."""
    global _claimed
    _claimed = True
    for variable, value in (_FOR_IMPORTS | {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "TF_CPP_MIN_LOG_LEVEL": "3"}).items():
        os.environ.setdefault(variable, value)
    # PyTorch would import its GPU compiler, which zoo never uses, and which prints a page of leaks as the process ends.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    defer_imports()
    # Frameworks and graphs make millions of objects that live on, and collecting among them takes a fifth of the time.
    gc.set_threshold(200_000, 50, 100)
    # While another thread runs Python, one that feeds a runtime waits this long after each native call.
    sys.setswitchinterval(0.001)


def is_claimed() -> bool:
    return _claimed


@contextlib.contextmanager
def collecting_only_new_objects() -> Iterator[None]:
    """Spare the garbage collector the objects of the frameworks, which makes `return_free_memory` quick."""
    with contextlib.ExitStack() as stack:
        if _claimed:
            gc.freeze()
            stack.callback(gc.unfreeze)
        yield


def return_free_memory() -> None:
    """Graphs hold their weights in cycles, and glibc keeps what is freed, while another process needs as much."""
    if _claimed:
        gc.collect()
    if sys.platform == "linux":
        import ctypes

        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # musl has none.


def _hides_noise() -> bool:
    return _claimed and not os.environ.get(DEBUG_KEY)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """In a process of zoo's own, hide all logs and warnings. In a caller's, hide only the frameworks' warnings."""
    with contextlib.ExitStack() as stack:
        if _hides_noise():
            stack.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.ERROR)
            stack.enter_context(warnings.catch_warnings(action="ignore"))
        elif not _claimed:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=_FRAMEWORKS)
            if not logging.root.handlers:
                stack.callback(_undo_implicit_basic_config, logging.root.level)
        yield


def _undo_implicit_basic_config(level: int) -> None:
    """A library's first message calls `logging.basicConfig()`, after which the caller's own call would do nothing."""
    for handler in logging.root.handlers[:] if logging.root.level == level else ():
        if type(handler) is logging.StreamHandler and getattr(handler.formatter, "_fmt", "") == logging.BASIC_FORMAT:
            logging.root.removeHandler(handler)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Also hide whatever is printed, by Python or by native code."""
    with quiet(), contextlib.ExitStack() as stack:
        if _hides_noise():
            sink = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123
            for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
                stream.flush()
                saved = os.dup(descriptor)
                stack.callback(os.close, saved)
                stack.callback(os.dup2, saved, descriptor)
                stack.callback(stream.flush)
                os.dup2(sink.fileno(), descriptor)
        yield


@contextlib.contextmanager
def _import_settings() -> Iterator[None]:
    added = {variable: value for variable, value in _FOR_IMPORTS.items() if variable not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for variable in added:
            os.environ.pop(variable, None)


@contextlib.contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Replace an attribute of a library for a while."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


class _Hiding:
    """An import hook under which some modules seem not to be installed.

    None in `sys.modules` would do that too, but SciPy takes whatever is there for the module itself.
    """

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._names else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        raise ModuleNotFoundError(f"No module named '{spec.name}'", name=spec.name)

    def exec_module(self, module: object) -> None:
        """A loader must have it. It is never reached."""


def _without_torch_compiler(package: str) -> contextlib.AbstractContextManager[None]:
    """timm marks a few methods as not to be compiled, and the mark imports the whole compiler."""
    if not _claimed or package != "timm" or package in sys.modules:
        return contextlib.nullcontext()
    compiler = library("torch").compiler
    return patched(compiler, "disable", deferred_decorator(compiler.disable))


@functools.cache
def library(name: str) -> Any:
    """Import a module of a framework."""
    package = name.partition(".")[0]
    unwanted = [*_TELEMETRY.get(package, ()), *(_UNUSED.get(package, ()) if _claimed else ())]
    hiding = _Hiding(() if package in sys.modules else unwanted)
    sys.meta_path.insert(0, hiding)
    try:
        with silenced(), _import_settings(), _without_torch_compiler(package):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise not_installed(package) from error
    finally:
        sys.meta_path.remove(hiding)


def loads_unused_frameworks(package: str) -> bool:
    """Whether importing it here would import others too. In a caller's process they cannot be hidden."""
    return not _claimed and package in _UNUSED and package not in sys.modules


def is_installed(name: str) -> bool:
    """Whether a module, or one directly inside a package, could be imported. Nothing is imported to find out."""
    package, _, inner = name.partition(".")
    spec = importlib.util.find_spec(package)
    if spec is None or not inner:
        return spec is not None
    return PathFinder.find_spec(inner, spec.submodule_search_locations or []) is not None


def require(*names: str) -> None:
    for name in names:
        if not is_installed(name):
            raise not_installed(name)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
