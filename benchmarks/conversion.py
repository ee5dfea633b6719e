"""Cold conversions, with parity, against the stock converters, which check nothing."""

import numpy as np

from benchmarks import stock
from benchmarks.common import FOUR_STACKS, PYTHON, ROUNDS, ZOO, cost, execute, side_by_side, spread, summed_up
from tests.quick import QUICK

STOCK = [*PYTHON, stock.__file__]
MODELS = {
    "detector": (["multibox"], "images", ["predicted_locations", "Multibox/Sigmoid"]),
    "hourglass": (["hourglass", 4], "images", ["output_heatmaps"]),
    "mobilenet_v2": (["mobilenet_v2"], "input", ["logits", "predictions"]),
}
if QUICK:
    MODELS["detector"] = (["squeezenet"], "input", ["logits", "predictions"])
    MODELS["hourglass"] = (["hourglass", 1, "", 0.125], "images", ["output_heatmaps"])


def frozen(work, name, *model):
    if not (path := work / f"{name}.pb").exists():
        execute(*STOCK, "freeze", path, *(model or MODELS[name][0]))
    return path


def tf2onnx(source):
    _, input_name, outputs = MODELS[source.stem]
    ends = ("--inputs", f"{input_name}:0", "--outputs", ",".join(f"{name}:0" for name in outputs))
    return *PYTHON, "-m", "tf2onnx.convert", "--graphdef", source, *ends, "--output", source.with_suffix(".stock.onnx")


def detector(work):
    source = frozen(work, "detector")
    command = (*ZOO, "convert", source, "--targets", "onnx", "--no-cache", "--out", work / "converted-detector")
    ours, theirs = np.array([(cost(*command), cost(*tf2onnx(source))) for _ in range(ROUNDS)]).swapaxes(0, 1)
    time, memory = map(spread, (ours / theirs).T)
    yield f"detector to ONNX: {summed_up(ours)}; tf2onnx {summed_up(theirs)}; time {time}, memory {memory}"


def hourglass(work):
    """zoo also defines the network, and the peers are given its frozen graph."""
    source = frozen(work, "hourglass")
    command = (*ZOO, "build", *FOUR_STACKS, "--targets", "mlmodel,onnx", "--no-cache")
    peers = (tf2onnx(source), (*STOCK, "coreml", source, source.with_suffix(".stock.mlmodel")))
    rounds = [
        (
            cost(*command, "--out", work / "converted-hourglass"),
            sum(cost(*peer).seconds for peer in peers),
            side_by_side(*peers),
        )
        for _ in range(ROUNDS)
    ]
    ours, in_turn, at_once = map(np.array, zip(*rounds, strict=True))
    yield f"four stacks to mlmodel,onnx: {summed_up(ours)}"
    yield f"tf2onnx and then coremltools: {spread(in_turn, 1)} s; {spread(ours[:, 0] / in_turn)}"
    yield f"the two side by side: {spread(at_once, 1)} s; {spread(ours[:, 0] / at_once)}"


def run(work):
    yield from detector(work)
    yield from hourglass(work)
