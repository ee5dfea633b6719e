"""Parity holds each conversion to the source's own runtime, at odd and unequal sizes where a size is free."""

import itertools

import numpy as np
import pytest

import zoo
from tests import support
from tests.nets import Net, net_of
from zoo.converters.selection import Selection

FREE = ("N", 3, "H", "W")


def assert_converts(source, targets, **options):
    assert support.statuses(support.convert(source, targets, **options).parity) == {"pass"}


def test_what_only_tensorflow_has(tmp_path):
    def define(tf, _):
        x = tf.placeholder(tf.float32, [None, 11, 14, 3], "x")
        tf.math.erfc(x, "erfc")
        for size in ([4, 7], [17, 20]):
            tf.image.resize_area(x, size)
            tf.image.resize_area(x, size, align_corners=True)
            tf.image.resize_bicubic(x, size)
            tf.image.resize_bicubic(x, size, align_corners=True)
            tf.image.resize_bicubic(x, size, half_pixel_centers=True)

    assert_converts(support.frozen(tmp_path / "net.pb", define), "onnx,tflite,mlmodel")


def test_an_area_resize_of_a_free_size_is_refused(tmp_path):
    def define(tf, _):
        tf.image.resize_area(tf.placeholder(tf.float32, [1, None, None, 3], "x"), [4, 4])

    with pytest.raises(zoo.ZooError, match="ResizeArea with a free height or width"):
        support.convert(support.frozen(tmp_path / "net.pb", define), "onnx")


@pytest.mark.parametrize("batch", [1, "N"])
def test_grid_sample(batch, tmp_path):
    net = Net((batch, 2, 5, 7))
    net.add("Transpose", perm=[0, 2, 3, 1])
    grid = net.add("Mul", 1.7)
    for mode, padding, corners in itertools.product(("bilinear", "nearest"), ("zeros", "border", "reflection"), (0, 1)):
        net.outputs.append(net.add("GridSample", grid, on="x", mode=mode, padding_mode=padding, align_corners=corners))
    samples = tmp_path / "inputs.npy"
    np.save(samples, np.random.default_rng(0).uniform(-1, 1, (6, 2, 5, 7)).astype("f"))
    assert_converts(
        net.save(tmp_path / "net.onnx"), "pb,tflite,mlmodel" if batch == 1 else "pb,tflite", samples=samples
    )


def test_a_transposed_convolution_of_one_dimension(tmp_path):
    kernel = np.random.default_rng(0).standard_normal((3, 4, 5))
    net = net_of(("N", 3, 9), "ConvTranspose", kernel, strides=[3], pads=[2, 0], output_padding=[1])
    assert_converts(net.save(tmp_path / "net.onnx"), "pb,tflite,mlmodel")


def test_windows_on_a_free_size(tmp_path):
    net = Net(FREE)
    for size, stride, pad in ((2, 2, 0), (3, 2, 1), (3, 3, 1), (2, 3, 0)):
        window = {"on": "x", "kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
        net.outputs += [
            net.add("MaxPool", ceil_mode=1, **window),
            net.add("AveragePool", ceil_mode=1, **window),
            net.add("AveragePool", count_include_pad=1, **window),
            net.add("ConvTranspose", net.weights(3, 2, size, size), output_padding=[1, 0], **window),
        ]
    assert_converts(net.save(tmp_path / "net.onnx"), "pb,tflite")


def test_a_convolution_tells_a_shape_that_is_not_stored(tmp_path):
    def define(tf, w):
        tf.nn.conv2d(tf.placeholder(tf.float32, name="x") / 255, w(3, 3, 1, 4), 1, "VALID", name="y")

    build = support.convert(support.frozen(tmp_path / "net.pb", define), "onnx,tflite")
    assert support.statuses(build.parity) == {"pass"}
    assert zoo.inspect(build.artifacts["onnx"])["inputs"][0]["shape"] == [None, None, None, 1]


@pytest.mark.parametrize("text", ["gain=1,2,3,x:1x3", "gain=[1, 2, 3] x:1x3", "x:1x3; gain=1, 2., .3e1"])
def test_an_input_is_held_at_several_values(text):
    assert Selection.parse(text, None) == Selection({"x": (1, 3)}, [], {"gain": [1, 2, 3]})


def test_a_number_after_a_single_value_may_name_a_tensor(tmp_path):
    def define(tf, _):
        inner = tf.tanh(tf.placeholder(tf.float32, [1, 3], "x"), "17")
        tf.multiply(inner, tf.placeholder(tf.float32, [], "gain"), "y")

    source = support.frozen(tmp_path / "net.pb", define)
    for model in (source, support.convert(source, "onnx", tmp_path / "whole").artifacts["onnx"]):
        cut = zoo.load(support.convert(model, "onnx", tmp_path / f"cut{model.suffix}", inputs="gain=2,17").folder)
        assert cut.run(np.ones((1, 3), "f"))["y"].tolist() == [[2, 2, 2]]


def test_those_values_must_fit(tmp_path):
    def define(tf, _):
        tf.multiply(tf.placeholder(tf.float32, [1, 3], "x"), tf.placeholder(tf.float32, [3], "gain"), "y")

    source = support.frozen(tmp_path / "net.pb", define)
    for model in (source, support.convert(source, "onnx", tmp_path / "free").artifacts["onnx"]):
        held = zoo.load(support.convert(model, "onnx", tmp_path / f"held{model.suffix}", inputs="gain=1,2,3").folder)
        assert held.run(np.ones((1, 3), "f"))["y"].tolist() == [[1, 2, 3]]
        with pytest.raises(zoo.ZooError, match=r"'gain' 2 values, and its shape is \[3\]"):
            support.convert(model, "onnx", tmp_path / "wrong", inputs="gain=1,2")


@pytest.mark.parametrize("name", ["face_detection_full_range_sparse.tflite", "selfie_segmentation.tflite"])
def test_mediapipes_files(name, shared, tmp_path):
    build = support.convert(shared / "wild" / name, "onnx", tmp_path)
    assert support.statuses(build.parity) == {"pass"}
    assert support.verdict(shared / "wild" / name, build.artifacts["onnx"], layers=True)["layers"]
