"""Time and memory of a build against the model's size."""

import numpy as np

from benchmarks.common import ROUNDS, ZOO, cost, spread, summed_up


def run(work):
    command = (*ZOO, "build", "hourglass", "--targets", "mlmodel,onnx", "--no-cache", "--out", work / "scaling")
    rounds = np.array([[cost(*command, "--stacks", stacks) for stacks in (4, 40)] for _ in range(ROUNDS)])
    few, many = rounds.swapaxes(0, 1)
    yield f"to mlmodel,onnx, 4 stacks: {summed_up(few)}; 40 stacks: {summed_up(many)}"
    yield "10 times the stacks take {} times the time and {} times the memory".format(*map(spread, (many / few).T))
