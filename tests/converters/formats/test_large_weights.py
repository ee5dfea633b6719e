"""Large weights are read and written one at a time, and held once."""

import numpy as np
import onnx
import pytest

import zoo
from tests import support
from zoo._core import wire
from zoo._core.libraries import library
from zoo.converters.formats.pb import file as pb

KERNEL = np.random.default_rng(0).standard_normal((3, 3, 24, 32), np.float32)


def layer(path, kernel=KERNEL):
    def define(tf, _):
        x = tf.placeholder(tf.float32, [None, 8, 8, 24], "x")
        tf.nn.conv2d(x, tf.constant(kernel, name="kernel"), 1, "SAME", name="y")

    return support.frozen(path, define)


def test_a_file_in_pieces_is_the_file_that_protobuf_reads(tmp_path):
    path = layer(tmp_path / "layer.pb")
    frozen = pb.load(path)
    assert np.array_equal(frozen.weights["kernel"], KERNEL)
    assert frozen.whole() == library("tensorflow").compat.v1.GraphDef.FromString(path.read_bytes())
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(wire.Truncated):
        pb.load(path)


def test_only_equal_weights_are_shared(tmp_path):
    (changed := KERNEL.copy())[2, 2, 23, 31] += 1
    right, wrong = layer(tmp_path / "right.pb"), layer(tmp_path / "wrong.pb", changed)
    first, again, other = (pb.load(path).weights["kernel"] for path in (right, right, wrong))
    assert first is again and not first.flags.writeable and np.array_equal(other, changed)
    with pytest.raises(zoo.CheckFailed):
        zoo.verify(right, wrong)


def test_tensorflow_refuses_a_constant_whose_value_was_taken(tmp_path):
    tf = library("tensorflow").compat.v1
    with tf.Session(graph=tf.Graph()) as session, pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        tf.import_graph_def(pb.load(layer(tmp_path / "layer.pb")).graph_def, name="")
        session.run("kernel:0")


def test_the_onnx_file_has_one_graph_with_its_weights_in_order(tmp_path):
    path = support.convert(layer(tmp_path / "layer.pb"), "onnx").artifacts["onnx"]
    assert len(list(wire.nested(memoryview(path.read_bytes()), onnx.ModelProto.GRAPH_FIELD_NUMBER))) == 1
    (kernel,) = onnx.load(path).graph.initializer
    assert np.array_equal(onnx.numpy_helper.to_array(kernel), KERNEL.transpose(3, 2, 0, 1))
