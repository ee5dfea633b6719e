"""Every model on every runtime here: the median milliseconds at batch 1, as rows of a Markdown table."""

from benchmarks.common import CATALOGUE, ROUNDS, bench, built

SUFFIXES = (".pb", ".onnx", ".tflite", ".xml")


def run(work):
    yield "| model | GFLOP | TensorFlow | ONNX Runtime | LiteRT | OpenVINO |"
    for name in CATALOGUE:
        folder = built(work / "all", name, name, "--targets", "pb,onnx,tflite,openvino")
        artifacts = [folder / f"{name}{suffix}" for suffix in SUFFIXES]
        measured = bench(*artifacts, processes=ROUNDS, seconds=1)["measurements"]
        cells = ["{median:.3g} ({low:.3g} to {high:.3g})".format(**each["latency"]) for each in measured]
        yield f"| {name} | {measured[1]['gflops'] / measured[1]['throughput']:.1f} | {' | '.join(cells)} |"
