"""EfficientNet-B0 from timm: the time to an .mlpackage against coremltools, and TFLite against litert-torch's."""

import numpy as np

from benchmarks import stock
from benchmarks.common import ROUNDS, ZOO, cost, peer_python, spread, time_ratios
from benchmarks.conversion import STOCK
from tests.quick import QUICK, tiny_timm_model

MODEL = tiny_timm_model() if QUICK else "efficientnet_b0.ra_in1k"


def run(work):
    convert = [*ZOO, "convert", f"timm:{MODEL}", "--no-cache", "--out", work / "efficientnet", "--targets"]
    commands = [*convert, "mlpackage"], [*STOCK, "coreml_from_timm", MODEL, work / "stock.mlpackage"]
    cost(*convert, "tflite")  # It also fills the download cache for both.
    ours, theirs = np.transpose([[cost(*command).seconds for command in commands] for _ in range(ROUNDS)])
    yield f"to .mlpackage: {spread(ours, 1)} s; coremltools {spread(theirs, 1)} s; {spread(ours / theirs)}"
    if not (peer := work / "stock.tflite").exists():
        cost(peer_python(work, "litert-torch"), "-P", stock.__file__, "tflite_from_timm", MODEL, peer)
    (ratio,) = time_ratios(work / "efficientnet" / f"{MODEL}.tflite", against=peer, processes=6)
    yield f"time in LiteRT, ours over litert-torch's: {ratio}"
