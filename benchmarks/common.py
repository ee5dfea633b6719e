import contextlib
import json
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
import psutil

from tests.support import SHARED, ZOO

PHOTOS = SHARED / "photos"
PYTHON = [sys.executable, "-P"]


class Cost(NamedTuple):
    seconds: float
    memory: float
    """The peak, in GB, of the process and its children together."""

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.memory:.2f} GB"


def cost(*command, cwd=None):
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=cwd)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children(recursive=True))))
        with contextlib.suppress(psutil.TimeoutExpired):
            process.wait(0.1)
    if process.returncode:
        raise RuntimeError(f"Exit status {process.returncode}: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - start, peak / 1e9)


def spread(values, digits=2):
    return f"{np.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def built(work, name, *arguments):
    """Return the folder of `zoo build ARGUMENTS`, made if it is not there."""
    if not (work / name / "manifest.json").exists():
        subprocess.run(
            [*ZOO, "build", *map(str, arguments), "--out", work / name, "--no-cache"], check=True, capture_output=True
        )
    return work / name


def parity_of(folder):
    return json.loads((folder / "parity.json").read_text("utf-8"))["results"]
