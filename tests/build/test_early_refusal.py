"""What a file's header rules out is refused with no framework imported and no worker started."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest

import zoo
from tests import support
from tests.nets import classifier, net_of
from zoo.converters.formats import FORMATS
from zoo.converters.formats.tflite.flatbuffer import Flatbuffer, schema
from zoo.converters.selection import Selection

SCRIPT = """
import json, sys, zoo
for call in sys.argv[1:]:
    try:
        said = str(eval(call, vars(zoo) | {name: getattr(zoo, name) for name in zoo.__all__}))
    except zoo.ZooError as error:
        said = str(error)
    heavy = {"tensorflow", "keras", "coremltools", "openvino", "zoo._build.export"} & set(sys.modules)
    print(json.dumps([said, sorted(heavy)]))
"""
CALLS = {
    "convert('quantised.tflite', 'onnx', precision='fp16')": "quantised already",
    "convert('quantised.tflite', 'onnx', nhwc=True)": "does not apply to a quantised",
    "convert('small.tflite', 'onnx', labels='two.txt')": "holds 2 labels, and the model needs 6",
    "convert('old.onnx', 'pb')": "opset 6",
    "convert('wide.onnx', 'pb')": "limit for one tensor",
    "convert('external.onnx', 'pb')": "weights.bin, which is missing",
    "convert('small.onnx', 'pb', outputs='projct')": "Did you mean 'project'",
    "convert('small.onnx', 'pb', task='ssd')": "does not fit",
    "convert('python.pb', 'onnx')": "would run code or touch files: PyFunc",
    "convert('python_savedmodel', 'onnx')": "would run code or touch files: PyFunc",
    "convert('reads.pb', 'onnx')": "would run code or touch files: ReadFile",
    "convert('wide.pb', 'onnx')": "limit for one tensor",
    "convert('constant.pb', 'onnx')": "limit for one tensor",
    "convert('unfrozen.pb', 'onnx')": "not frozen",
    "convert('small.pb', 'onnx', inputs='x:1x3x99999x99999')": "limit for one tensor",
    "convert('small.pb', 'onnx', outputs='nowhere')": "Unknown tensor",
    "convert('small.pb', 'onnx', labels='nowhere.txt')": "nowhere.txt does not exist",
    "convert('lambda.keras', 'onnx')": "a Lambda layer",
    "convert('wide.keras', 'onnx')": "limit for one tensor",
    "inspect('lambda.keras')": "a Lambda layer",
    "verify('python.pb', 'small.onnx')": "would run code",
    "load('python.pb')": "would run code",
    "load('small.pb', labels='million.txt')": "1,000,000",
    "build('hourglass', 'onnx', labels='two.txt')": "holds 2 labels, and the model needs 7",
    "build('hourglass', 'onnx', weights='two.txt')": "--weights takes",
    "build('hourglass', 'onnx', weights='python.pb')": "would run code",
    "build('multibox', 'onnx', priors='nowhere.pkl')": "nowhere.pkl",
}


def calls_python(tf, _):
    x = tf.tanh(tf.placeholder(tf.float32, [1, 4], "x"), "before")
    tf.identity(tf.reshape(tf.py_func(np.sin, [x], tf.float32), [1, 4], "after") * 2, "y")


def write_graphs(folder):
    def x(tf, shape=(1, 4)):
        return tf.placeholder(tf.float32, shape, "x")

    def saved(tf, weights):
        calls_python(tf, weights)
        with tf.Session() as session:
            ends = ({name: session.graph.get_tensor_by_name(f"{name}:0")} for name in "xy")
            tf.saved_model.simple_save(session, str(folder / "python_savedmodel"), *ends)

    support.frozen(folder / "python.pb", saved)
    support.frozen(folder / "reads.pb", lambda tf, _: x(tf) + tf.strings.to_number(tf.io.read_file("number.txt")))
    support.frozen(folder / "wide.pb", lambda tf, _: 2 * x(tf, [1, 10**5, 10**5, 3]))
    support.frozen(folder / "constant.pb", lambda tf, _: x(tf) + tf.constant(1.0, shape=[10**5, 10**5, 4]))
    support.frozen(folder / "unfrozen.pb", lambda tf, _: x(tf) * tf.Variable(2.0))


def write_keras(path, kind, settings):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("config.json", json.dumps({"config": {"layers": [{"class_name": kind, "config": settings}]}}))
        archive.writestr("metadata.json", '{"keras_version": "3.0.0"}')


@pytest.fixture(scope="module")
def answers(small_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("refused")
    for name in ("small.xml", "small.bin", "small.onnx", "small.pb", "small.tflite"):
        (folder / name).write_bytes((small_build.folder / name).read_bytes())
    file = Flatbuffer.load(folder / "small.tflite")
    result = file.graph.tensors[file.graph.outputs[0]]
    result.type, result.quantization = schema.TensorType.INT8, schema.QuantizationParametersT()
    result.quantization.scale, result.quantization.zeroPoint = [0.1], [0]
    (folder / "quantised.tflite").write_bytes(file.to_bytes())
    net_of([1, 4], "Relu", opset=6).save(folder / "old.onnx")
    classifier((1, 3, 10**5, 10**5)).save(folder / "wide.onnx")
    onnx.save(classifier().proto(), folder / "external.onnx", save_as_external_data=True, location="weights.bin")
    (folder / "weights.bin").unlink()
    write_graphs(folder)
    write_keras(folder / "lambda.keras", "Lambda", {})
    write_keras(folder / "wide.keras", "InputLayer", {"name": "x", "batch_shape": [None, 10**5, 10**5, 3]})
    (folder / "two.txt").write_text("nose\near\n")
    (folder / "million.txt").write_text("x\n" * 1_000_001)
    lines = subprocess.check_output([sys.executable, "-P", "-c", SCRIPT, *CALLS], cwd=folder, text=True).splitlines()
    return dict(zip(CALLS, map(json.loads, lines), strict=True))


@pytest.mark.parametrize("call", CALLS)
def test_refused_before_any_framework(call, answers):
    said, imported = answers[call]
    assert CALLS[call] in said and imported == []


@pytest.mark.parametrize("cut", [{"outputs": "before"}, {"inputs": "after", "outputs": "y"}])
def test_a_cut_that_avoids_the_python_call_still_converts(cut, tmp_path):
    source = support.frozen(tmp_path / "python.pb", calls_python)
    with pytest.raises(zoo.ZooError, match="PyFunc"):
        FORMATS["pb"].screen(source, Selection())
    assert support.statuses(support.convert(source, "onnx", **cut).parity) == {"pass"}
