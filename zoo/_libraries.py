"""Importing heavy libraries: late, quietly, without telemetry, and with a remedy when one is missing."""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from zoo._errors import ZooError

DEBUG_KEY = "ZOO_DEBUG"
_EXTRAS = {"ai_edge_litert": "tflite", "openvino": "openvino", "tf_keras": "keras2"}
_ENVIRONMENT = {"TF_CPP_MIN_LOG_LEVEL": "3", "ORT_DISABLE_TELEMETRY": "1"}


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hide the logs, warnings and progress bars of Python libraries."""
    with contextlib.ExitStack() as stack:
        if not os.environ.get(DEBUG_KEY):
            stack.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.ERROR)
            stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Also hide whatever is printed, by Python or by native code."""
    with quiet(), contextlib.ExitStack() as stack:
        if not os.environ.get(DEBUG_KEY):
            sink = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123
            for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
                stream.flush()
                saved = os.dup(descriptor)
                stack.callback(os.close, saved)
                stack.callback(os.dup2, saved, descriptor)
                stack.callback(stream.flush)
                os.dup2(sink.fileno(), descriptor)
        yield


@functools.cache
def library(name: str) -> Any:
    """Import a module of a framework."""
    for variable, value in _ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    package = name.partition(".")[0]
    try:
        with silenced():
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        extra = f"[{_EXTRAS[package]}]" if package in _EXTRAS else ""
        raise ZooError(
            f'This needs {package}, which is not installed. In zoo\'s source folder, run: pip install ".{extra}"'
        ) from error


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
