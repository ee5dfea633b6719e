"""Commands that should feel instant."""

import subprocess
import time

from benchmarks.common import ZOO, spread


def seconds(*arguments, count=9):
    times = []
    for _ in range(count + 1):
        start = time.perf_counter()
        subprocess.run([*ZOO, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return spread(times[1:])


def run(work):
    yield f"zoo --help {seconds('--help')} s, zoo list {seconds('list')} s"
    for model in (("hourglass", "--stacks", 4), ("multibox",)):
        rebuilt = seconds("build", *model, "--targets", "mlmodel,onnx", "--out", work / "rebuilt", count=3)
        yield f"unchanged rebuild of {model[0]} to mlmodel,onnx: {rebuilt} s"
