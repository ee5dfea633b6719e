"""Every model on every runtime here: the median milliseconds at batch 1, as rows of a Markdown table."""

import zoo
from benchmarks.common import built

SUFFIXES = (".pb", ".onnx", ".tflite", ".xml")


def run(work):
    yield "| model | GFLOP | TensorFlow | ONNX Runtime | LiteRT | OpenVINO |"
    for name in (model["name"] for model in zoo.list_models()):
        folder = built(work / "all", name, name, "--targets", "all")
        measured = zoo.bench(*(folder / f"{name}{suffix}" for suffix in SUFFIXES), processes=2, seconds=1)[
            "measurements"
        ]
        cells = [
            f"{measured[1]['gflops'] / measured[1]['throughput']:.1f}",
            *(f"{m['latency']['median']:.3g}" for m in measured),
        ]
        yield f"| {name} | {' | '.join(cells)} |"
