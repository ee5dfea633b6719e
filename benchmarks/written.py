"""What zoo writes from a frozen graph, against the stock converter's file in the same runtime."""

from collections import Counter

import zoo
from benchmarks.common import execute, time_ratios
from benchmarks.conversion import MODELS, STOCK, frozen, tf2onnx
from tests.quick import scaled
from zoo._core.libraries import library

SECONDS = 16  # For each file. The default leaves a large model's interval too wide to show 2%.


def stock_file(source, suffix):
    _, input_name, outputs = MODELS[source.stem]
    path = source.with_suffix(f".stock{suffix}")
    commands = {
        ".onnx": tf2onnx(source),
        ".tflite": (*STOCK, "tflite", source, path, input_name, ",".join(outputs)),
        ".xml": (*STOCK, "openvino", source, path),
        ".mlmodel": (*STOCK, "coreml", source, path),
    }
    if not path.exists():
        execute(*commands[suffix])
    return path


def layers(path):
    """Core ML cannot be timed off macOS, so its layers are counted."""
    specification = library("coremltools").utils.load_spec(str(path))
    kinds = Counter(layer.WhichOneof("layer") for layer in specification.neuralNetwork.layers)
    return f"{kinds.total()} ({kinds['transpose']} transposes)"


def run(work):
    yield "| model | ONNX | TFLite | OpenVINO | Layers in our .mlmodel | In coremltools' |"
    for name in scaled(MODELS, ["detector"]):
        source = frozen(work, name)
        out = source.with_suffix(".ours")
        ours = zoo.convert(source, "onnx,tflite,openvino,mlmodel", out=out, jobs=scaled(None, 0)).artifacts
        timed = [ours[target] for target in ("onnx", "tflite", "openvino")]
        cells = [time_ratios(path, against=stock_file(source, path.suffix), seconds=SECONDS)[0] for path in timed]
        cells += map(layers, (ours["mlmodel"], stock_file(source, ".mlmodel")))
        yield f"| {name} | {' | '.join(cells)} |"
