"""EfficientNet-B0 from timm: the time to an .mlpackage against coremltools, and the TFLite file against litert-torch's.

litert-torch has requirements of its own. Set LITERT_TORCH_PYTHON to a Python that has it and timm.
"""

import os
import statistics

import zoo
from benchmarks import stock
from benchmarks.common import PYTHON, ZOO, cost

MODEL, REPEATS = "efficientnet_b0.ra_in1k", 3


def run(work):
    ours = [*ZOO, "convert", f"timm:{MODEL}", "--no-cache", "--out", work / "efficientnet", "--targets"]
    theirs = [*PYTHON, stock.__file__, "coreml_from_timm", MODEL, work / "stock.mlpackage"]
    cost(*ours, "tflite")  # It also fills the download cache for both.
    pairs = [(cost(*ours, "mlpackage"), cost(*theirs)) for _ in range(REPEATS)]
    ratios = [a.seconds / b.seconds for a, b in pairs]
    shown = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    yield f"to .mlpackage with parity: {pairs[-1][0]}; coremltools {pairs[-1][1]}; {shown}"
    if not (peer := work / "stock.tflite").exists():
        cost(os.environ["LITERT_TORCH_PYTHON"], "-P", stock.__file__, "tflite_from_timm", MODEL, peer)
    try:
        report = zoo.bench(work / "efficientnet" / f"{MODEL}.tflite", against=peer, processes=4)
    except zoo.CheckFailed as error:
        report = error.result
    yield "time in LiteRT, ours to litert-torch's: {ratio:.3f}x ({low:.3f} to {high:.3f})".format(
        **report["comparisons"][0]
    )
