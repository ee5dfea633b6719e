"""Time and memory of a build against the model's size."""

from benchmarks.common import ZOO, cost


def run(work):
    costs = {}
    for stacks in (4, 40):
        costs[stacks] = cost(
            *ZOO,
            "build",
            "hourglass",
            "--stacks",
            stacks,
            "--targets",
            "mlmodel,onnx",
            "--no-cache",
            "--out",
            work / "scaling",
        )
        yield f"{stacks} stacks to mlmodel,onnx: {costs[stacks]}"
    yield "10x the stacks take {:.1f}x the time and {:.1f}x the memory".format(
        *(b / a for a, b in zip(*costs.values(), strict=True))
    )
