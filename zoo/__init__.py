"""A model zoo and format converter whose artifacts are checked against their source.

The public API is what `__all__` lists. Everything else, the subpackages included, may change.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from zoo._errors import CheckFailed, ZooError

if TYPE_CHECKING:
    from zoo._build import build
    from zoo._catalog import info, list_models
    from zoo._convert import convert
    from zoo._pipeline import Build

__all__ = ["Build", "CheckFailed", "ZooError", "build", "convert", "info", "list_models"]

# Imported on first use, so that `import zoo` loads no framework.
_HOMES = {
    "Build": "_pipeline",
    "build": "_build",
    "convert": "_convert",
    "info": "_catalog",
    "list_models": "_catalog",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("zoo")
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo' has no attribute '{name}'")
    return getattr(importlib.import_module(f"zoo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
