"""A model zoo and format converter whose artifacts are checked against their source.

The public API is what `__all__` lists. Everything else, the subpackages included, may change.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from zoo._errors import CheckFailed, ZooError

if TYPE_CHECKING:
    from zoo._bench import bench
    from zoo._building.build import build
    from zoo._building.convert import convert
    from zoo._building.pipeline import Build
    from zoo._cache import clear_cache, list_cache
    from zoo._catalog import info, list_models
    from zoo._doctor import doctor
    from zoo._inspect import inspect
    from zoo._prediction.predictor import Predictor, load
    from zoo._releases.pull import pull
    from zoo._releases.release import release
    from zoo._report import report
    from zoo._tracking.track import Tracking, track
    from zoo._tune import tune
    from zoo._verifying.verify import verify

__all__ = [
    "Build",
    "CheckFailed",
    "Predictor",
    "Tracking",
    "ZooError",
    "bench",
    "build",
    "clear_cache",
    "convert",
    "doctor",
    "info",
    "inspect",
    "list_cache",
    "list_models",
    "load",
    "pull",
    "release",
    "report",
    "track",
    "tune",
    "verify",
]

# Imported on first use, so that `import zoo` loads no framework.
_HOMES = {
    "Build": "_building.pipeline",
    "Predictor": "_prediction.predictor",
    "Tracking": "_tracking.track",
    "bench": "_bench",
    "build": "_building.build",
    "clear_cache": "_cache",
    "convert": "_building.convert",
    "doctor": "_doctor",
    "info": "_catalog",
    "inspect": "_inspect",
    "list_cache": "_cache",
    "list_models": "_catalog",
    "load": "_prediction.predictor",
    "pull": "_releases.pull",
    "release": "_releases.release",
    "report": "_report",
    "track": "_tracking.track",
    "tune": "_tune",
    "verify": "_verifying.verify",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("zoo")
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo' has no attribute '{name}'")
    return getattr(importlib.import_module(f"zoo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
