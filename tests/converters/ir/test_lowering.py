"""What TensorFlow has a kernel for passes through the simplified form whole, and computes what ONNX Runtime does."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests import support
from tests.nets import Net, net_of
from zoo.converters.formats import FORMATS
from zoo.converters.selection import Selection

FIXED, FREE = (1, 4, 9, 12), (1, 4, "H", "W")
KERNEL = np.random.default_rng(0).standard_normal((4, 4, 3, 3))
SAME = {"auto_pad": "SAME_UPPER", "strides": [2, 2]}
GAPS = {"strides": [2, 2], "output_padding": [1, 1]}


def resize(shape, coordinates, *target):
    return net_of(shape, "Resize", "", *target, mode="linear", coordinate_transformation_mode=coordinates)


KERNELS = {
    "same conv": (net_of(FREE, "Conv", KERNEL, **SAME), ["Conv2D"]),
    "same average": (net_of(FREE, "AveragePool", kernel_shape=[3, 3], **SAME), ["AvgPool"]),
    "pads that are same": (net_of(FIXED, "AveragePool", kernel_shape=[3, 3], pads=[1] * 4), ["AvgPool"]),
    "counted pads": (
        net_of(FIXED, "AveragePool", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
        ["Pad", "AvgPool"],
    ),
    "crop and pad": (net_of(FIXED, "Pad", [0, 0, -1, 2, 0, 0, 1, -3]), ["StridedSlice", "Pad"]),
    "fractional resize": (resize(FIXED, "half_pixel", "", [1, 4, 11, 7]), ["ResizeBilinear"]),
    "free map to a size": (resize(FREE, "asymmetric", "", [1, 4, 11, 7]), ["ResizeBilinear"]),
    "transposed conv": (net_of(FIXED, "ConvTranspose", KERNEL, **GAPS), ["Conv2DBackpropInput"]),
    "softmax": (net_of(FIXED, "Softmax"), ["Softmax"]),
    "lrn": (net_of(FIXED, "LRN", size=3), ["LRN"]),
    "relu6": (net_of(FIXED, "Clip", 0.0, 6.0), ["Relu6"]),
    "hard swish": (net_of(FIXED, "HardSwish"), ["AddV2", "Relu6", "Mul", "Mul"]),
}


def lowered_and_reference(path, x):
    graph = FORMATS["onnx"].read(path, Selection()).graph
    (expected,) = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"x": x})
    return graph, graph.evaluate(graph.outputs, {graph.inputs[0]: x})[0], expected


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_is_kept(name, tmp_path):
    net, kernels = KERNELS[name]
    x = np.random.default_rng(0).standard_normal(FIXED, np.float32)
    graph, result, expected = lowered_and_reference(net.save(tmp_path / "net.onnx"), x)
    assert [node.op for node in graph if node.op not in ("Const", "Placeholder", "Transpose")] == kernels
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5)


def test_doubles_stay_doubles_except_in_tflite(tmp_path):
    text = "g (double[2, 3] x) => (double[2, 3] y) { e = Exp(x) \n y = Add(e, x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {text}'), path := tmp_path / "n.onnx")
    _, result, expected = lowered_and_reference(path, np.random.default_rng(0).random((2, 3)))
    np.testing.assert_allclose(result, expected, rtol=1e-14)
    assert support.statuses(support.convert(path, "tflite").parity) == {"pass"}


def test_output_padding_in_tflite(tmp_path):
    net = Net(FIXED)
    for kernel, pads in ((KERNEL, [0] * 4), (KERNEL, [1, 0, 0, 2]), (KERNEL[..., :1, :1], [0] * 4)):
        net.outputs.append(net.add("ConvTranspose", kernel, np.ones(4), on="x", pads=pads, **GAPS))
    assert support.statuses(support.convert(net.save(tmp_path / "net.onnx"), "tflite").parity) == {"pass"}
