"""Commands that should feel instant."""

import time

from benchmarks.common import FOUR_STACKS, ZOO, execute, spread
from tests.quick import scaled


def seconds(*arguments, count=9):
    times = []
    for _ in range(scaled(count, 1) + 1):
        start = time.perf_counter()
        execute(*ZOO, *arguments)
        times.append(time.perf_counter() - start)
    return spread(times[1:])


def run(work):
    yield f"zoo --help {seconds('--help')} s, zoo list {seconds('list')} s"
    for model in scaled([FOUR_STACKS, ("multibox",)], [FOUR_STACKS]):
        rebuilt = seconds("build", *model, "--targets", "mlmodel,onnx", "--out", work / "rebuilt" / model[0], count=3)
        yield f"unchanged rebuild of {model[0]} to mlmodel,onnx: {rebuilt} s"
