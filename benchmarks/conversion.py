"""Cold conversions with parity against the stock converters, and the speed of what each wrote."""

import zoo
from benchmarks import stock
from benchmarks.common import PYTHON, ZOO, cost

MODELS = {
    "detector": (["multibox"], "predicted_locations:0,Multibox/Sigmoid:0"),
    "hourglass": (["hourglass", 4], "output_heatmaps:0"),
}


def frozen(work, name, *model):
    if not (path := work / f"{name}.pb").exists():
        cost(*PYTHON, stock.__file__, "freeze", path, *model)
    return path


def tf2onnx(source, input_name, outputs):
    arguments = ("--graphdef", source, "--inputs", f"{input_name}:0", "--outputs", outputs)
    return cost(*PYTHON, "-m", "tf2onnx.convert", *arguments, "--output", source.with_suffix(".stock.onnx"))


def ours(source, targets):
    return cost(*ZOO, "convert", source, "--targets", targets, "--no-cache", "--out", source.with_suffix(".ours"))


def artifact_ratio(source):
    try:
        report = zoo.bench(
            source.with_suffix(".ours") / f"{source.stem}.onnx", against=source.with_suffix(".stock.onnx"), processes=4
        )
    except zoo.CheckFailed as error:
        report = error.result
    return "{ratio:.3f}x ({low:.3f} to {high:.3f})".format(**report["comparisons"][0])


def run(work):
    for name, (model, outputs) in MODELS.items():
        source = frozen(work, name, *model)
        peer = tf2onnx(source, "images", outputs)
        if name == "detector":
            alone = ours(source, "onnx")
            ratios = f"{alone.seconds / peer.seconds:.2f}x, {alone.memory / peer.memory:.2f}x"
            yield f"{name} to onnx: {alone}; tf2onnx {peer}; {ratios}"
        both, apple = (
            ours(source, "onnx,mlmodel"),
            cost(*PYTHON, stock.__file__, "coreml", source, source.with_suffix(".mlmodel")),
        )
        ratio = both.seconds / (peer.seconds + apple.seconds)
        yield f"{name} to onnx,mlmodel: {both}; tf2onnx {peer}, coremltools {apple}; {ratio:.2f}x"
        yield f"{name} in ONNX Runtime, ours to tf2onnx's: {artifact_ratio(source)}"
    source = frozen(work, "mobilenet_v2", "mobilenet_v2")
    tf2onnx(source, "input", "logits:0,predictions:0")
    ours(source, "onnx")
    yield f"mobilenet_v2 in ONNX Runtime, ours to tf2onnx's: {artifact_ratio(source)}"
