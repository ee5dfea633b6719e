import importlib
import os
import sys
import tempfile
from pathlib import Path

from zoo._core.libraries import quiet
from zoo._core.machine import this_machine

NAMES = (
    "start",
    "conversion",
    "written",
    "pytorch",
    "lowering",
    "scaling",
    "rewrites",
    "prediction",
    "int8",
    "reducing",
    "tracking",
    "training",
    "trained_pipelines",
    "many_videos",
    "alarms",
    "runtimes",
    "browser",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(NAMES)}.")
print(this_machine())
with tempfile.TemporaryDirectory() as temporary, quiet():
    # Builds are shared between the benchmarks, and with ZOO_BENCHMARKS between runs.
    work = Path(os.environ.get("ZOO_BENCHMARKS", temporary)).absolute()
    work.mkdir(parents=True, exist_ok=True)
    os.environ["ZOO_CACHE"] = str(work / "cache")
    for name in sys.argv[1:] or NAMES:
        for line in importlib.import_module(f"benchmarks.{name}").run(work):
            print(f"{name}: {line}", flush=True)
