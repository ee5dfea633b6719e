"""Time and memory of a build against the model's size."""

import numpy as np

from benchmarks.common import ROUNDS, ZOO, cost, spread, summed_up
from tests.quick import scaled


def run(work):
    def build(stacks):
        model = ("hourglass", "--stacks", stacks, "--width", scaled(1, 0.125))
        return cost(*ZOO, "build", *model, "--targets", "mlmodel,onnx", "--no-cache", "--out", work / f"stacks{stacks}")

    rounds = np.array([list(map(build, scaled((4, 40), (1, 1)))) for _ in range(ROUNDS)])
    few, many = rounds.swapaxes(0, 1)
    yield f"to mlmodel,onnx, 4 stacks: {summed_up(few)}; 40 stacks: {summed_up(many)}"
    yield "10 times the stacks take {} times the time and {} times the memory".format(*map(spread, (many / few).T))
