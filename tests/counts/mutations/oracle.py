"""What a file computes on the photos, by its framework's own runtime and with none of zoo's runners or checks.

Core ML has no runtime here, so the ONNX model that such a file was written from stands in for it.
"""

import functools

import numpy as np
from PIL import Image

from tests import support
from zoo._core.libraries import library

SHARED = support.SHARED.parent
_FOUND = sorted(
    path
    for folder in ("data", "models")
    for path in (SHARED / folder).rglob("*")
    if path.suffix.lower() in (".bmp", ".jpeg", ".jpg", ".png")
)
PHOTOS = [_FOUND[index] for index in np.random.default_rng(0).permutation(len(_FOUND))[:160]]
"""In an order that mixes the sets, so that a fault that shows on one of them is found early."""


@functools.cache
def _decoded(path):
    return Image.open(path).convert("RGB")


@functools.cache
def pixels_of(path, size, mode="RGB"):
    return np.atleast_3d(_decoded(path).convert(mode).resize(size[::-1], Image.BILINEAR))


def inputs(preprocessing):
    """`preprocessing` is a card's preprocessing, as a dictionary."""
    channels = preprocessing["channels"]
    mean, std = (np.array(preprocessing[name], np.float32) for name in ("mean", "std"))
    for path in PHOTOS:
        pixels = pixels_of(path, tuple(preprocessing["size"]), "L" if channels == "grey" else "RGB")
        values = ((pixels[..., ::-1] if channels == "BGR" else pixels) - mean) / std
        yield np.array([values.transpose(2, 0, 1) if preprocessing["layout"] == "NCHW" else values], np.float32)


def onnx_session(path):
    ort = library("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(path, options)


def compiled_by_openvino(path):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return library("openvino").Core().compile_model(path, "CPU", settings)


def _onnx(path, _):
    session = onnx_session(path)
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
    model = compiled_by_openvino(path)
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


def by_name(path):
    """Return the names of a file's inputs, and a function from named inputs to named outputs."""
    if path.suffix == ".onnx":
        session = onnx_session(path)
        outputs = [spec.name for spec in session.get_outputs()]
        names = [spec.name for spec in session.get_inputs()]
        return names, lambda feed: dict(zip(outputs, session.run(None, feed), strict=True))
    if path.suffix == ".xml":
        model = compiled_by_openvino(path)
        names = [port.any_name for port in model.inputs]
        return names, lambda feed: {port.any_name: value for port, value in model(feed).items()}
    interpreter = library("ai_edge_litert.interpreter").Interpreter(str(path))
    interpreter.allocate_tensors()
    indices = {spec["name"]: spec["index"] for spec in interpreter.get_input_details()}

    def run(feed):
        for name, value in feed.items():
            interpreter.set_tensor(indices[name], value)
        interpreter.invoke()
        return {spec["name"]: interpreter.get_tensor(spec["index"]) for spec in interpreter.get_output_details()}

    return list(indices), run


def evaluated(path):
    """The same by ONNX's reference evaluator, which computes in the types that the file declares."""
    evaluator = library("onnx.reference").ReferenceEvaluator(str(path))

    def run(feed):
        with np.errstate(all="ignore"):
            return dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))

    return evaluator.input_names, run


def _parts(values):
    """The columns of a table of detections have scales of their own."""
    return np.split(values, [4, 5], -1) if values.ndim == 3 and values.shape[-1] == 6 else [values]


def differs_in_use(source, file, inputs, tolerance, has_free_sizes=False):
    """Whether a file of `by_name` is beyond the tolerance. Tensors are paired by name, or else by position.

    Integers are if one is two steps off, or 1% are one step off. A tolerance over 1% is for the rms over all inputs.
    """
    (names, run_source), (other_names, run_file) = source, file
    found, expected = [], []
    for values in inputs:
        right = run_source(dict(zip(names, values, strict=True)))
        try:
            ours = run_file(dict(zip(names if set(names) == set(other_names) else other_names, values, strict=True)))
        except Exception:  # Each runtime has its own, for a size that the file does not take.
            if not has_free_sizes:
                raise
            return True
        ours = [ours[name] for name in (right if set(right) == set(ours) else ours)]
        if any(a.shape != b.shape for a, b in zip(ours, right.values(), strict=True)):
            return True
        found.append([part for values in ours for part in _parts(values)])
        expected.append([part for values in right.values() for part in _parts(values)])
        if tolerance < 0.01 and any(_is_beyond(*pair, tolerance) for pair in zip(found[-1], expected[-1], strict=True)):
            return True
    return tolerance >= 0.01 and rms_errors(found, expected)[0] > tolerance


def _is_beyond(ours, right, tolerance):
    error = np.abs(ours.astype(np.float64) - right)
    if right.dtype.kind in "iu":
        return error.max() > 1 or error.mean() > 0.01
    return not error.max() <= tolerance * np.abs(right).max()
