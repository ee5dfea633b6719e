"""What a file computes on the photos, by its framework's own runtime and with none of zoo's runners or checks.

Core ML has no runtime here, so the ONNX model that such a file was written from stands in for it.
"""

import functools

import numpy as np
from PIL import Image

from tests import support
from zoo._core.libraries import library

SHARED = support.SHARED.parent
PHOTOS = sorted(path for path in SHARED.rglob("*") if path.suffix.lower() in (".bmp", ".jpeg", ".jpg", ".png"))
"""In an order that mixes the sets, so that a fault that shows on one of them is found early."""
np.random.default_rng(0).shuffle(PHOTOS)


@functools.cache
def _pixels(size, mode):
    return [np.atleast_3d(Image.open(path).convert(mode).resize(size[::-1], Image.BILINEAR)) for path in PHOTOS]


def inputs(preprocessing):
    """`preprocessing` is a card's preprocessing, as a dictionary."""
    for pixels in _pixels(tuple(preprocessing["size"]), "L" if preprocessing["channels"] == "grey" else "RGB"):
        values = (
            (pixels[..., ::-1] if preprocessing["channels"] == "BGR" else pixels) - np.array(preprocessing["mean"])
        ) / preprocessing["std"]
        yield np.array([values.transpose(2, 0, 1) if preprocessing["layout"] == "NCHW" else values], np.float32)


def _onnx(path, _):
    ort = library("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = ort.InferenceSession(path, options)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})


def _pb(path, names):
    tf = support.tensorflow()
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.GraphDef.FromString(path.read_bytes()), name="")
    session = tf.Session(graph=graph)
    return lambda x: session.run([f"{name}:0" for name in names[1:]], {f"{names[0]}:0": x})


def _savedmodel(path, names):
    tf = support.tensorflow()
    session = tf.Session(graph=tf.Graph())
    signature = tf.saved_model.loader.load(session, ["serve"], str(path)).signature_def["serving_default"]
    return lambda x: session.run([signature.outputs[n].name for n in names[1:]], {signature.inputs[names[0]].name: x})


def _tflite(path, names):
    call = library("ai_edge_litert.interpreter").Interpreter(str(path)).get_signature_runner()
    return lambda x: list(map(call(**{names[0]: x}).get, names[1:]))


def _openvino(path, _):
    model = library("openvino").Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda x: model(x).to_tuple()


RUNTIMES = {"onnx": _onnx, "pb": _pb, "savedmodel": _savedmodel, "tflite": _tflite, "openvino": _openvino}


def answers(target, path, preprocessing, names=()):
    """Yield the outputs for each photo. `names` holds the input's, then the outputs'."""
    return map(RUNTIMES[target](path, names), inputs(preprocessing))


def moves_an_output(found, expected, tolerance):
    """Whether on any photo max|a - b| / max|b| is over the tolerance."""
    for ours, theirs in zip(found, expected, strict=True):
        if any(not np.abs(a - b).max() <= tolerance * np.abs(b).max() for a, b in zip(ours, theirs, strict=True)):
            return True
    return False


def rms_errors(found, expected):
    """Return the rms error of the worst output: over all the photos together, and on the worst photo."""
    squares = np.array(
        [
            [(np.square(a - b, dtype=np.float64).sum(), np.square(b, dtype=np.float64).sum()) for a, b in zip(*pair)]  # noqa: B905
            for pair in zip(found, expected, strict=True)
        ]
    )
    together, each = squares.sum(axis=0), squares.reshape(-1, 2)
    return [float(np.nan_to_num(np.sqrt(x[:, 0] / x[:, 1].clip(1e-30)), nan=9).max()) for x in (together, each)]
