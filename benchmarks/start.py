"""Commands that should feel instant."""

import statistics
import subprocess
import time

from benchmarks.common import ZOO


def seconds(*arguments, count=9):
    times = []
    for _ in range(count + 1):
        start = time.perf_counter()
        subprocess.run([*ZOO, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def run(work):
    yield f"zoo --help {seconds('--help'):.2f} s, zoo list {seconds('list'):.2f} s"
    for model in (("hourglass", "--stacks", 4), ("multibox",)):
        rebuilt = seconds("build", *model, "--targets", "mlmodel,onnx", "--out", work / "rebuilt", count=3)
        yield f"unchanged rebuild of {model[0]} to mlmodel,onnx: {rebuilt:.2f} s"
