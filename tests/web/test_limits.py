"""What `zoo inspect` says of WebNN and WebGPU."""

import numpy as np
import pytest

import zoo
from tests import support
from tests.nets import Net, classifier, net_of
from zoo._inference.opening import open_runner
from zoo._inference.runner import Settings
from zoo.validation.benchmark.placement import place

SHAPE = (1, 4, 4, 4)


def warned(path):
    return {warning["kind"]: warning["nodes"] for warning in zoo.inspect(path)["browser_warnings"]}


def resize(coordinates):
    scales = [1.0, 1.0, 2.0, 2.0]
    return net_of(SHAPE, "Resize", "", scales, mode="linear", coordinate_transformation_mode=coordinates, name="up")


def with_arithmetic_on_shapes():
    net = net_of(SHAPE, "Shape")
    net.add("Reshape", net.add("Mod", [9]), on="x")
    return net


@pytest.mark.parametrize(
    ("net", "expected"),
    [
        (classifier((1, 3, 24, 32)), {}),
        (classifier(), {"webnn_free_sizes": []}),
        (net_of((None, 4), "Relu"), {"webnn_unnamed_sizes": []}),
        (resize("half_pixel"), {}),
        (resize("align_corners"), {"webnn_resize": ["up_node"]}),
        (resize("asymmetric"), {"webnn_resize": ["up_node"]}),
        (net_of(SHAPE, "NonZero", name="odd"), {"webnn_operators": ["odd_node"], "webgpu_operators": ["odd_node"]}),
        (net_of((*SHAPE, 4), "MaxPool", kernel_shape=[2, 2, 2], name="deep"), {"webnn_operators": ["deep_node"]}),
        (with_arithmetic_on_shapes(), {}),
    ],
)
def test_warnings(net, expected, tmp_path):
    assert warned(net.save(tmp_path / "net.onnx")) == expected


def test_the_command_names_the_remedy_for_each_format(right):
    said = support.cli("inspect", right).stdout
    assert "freeDimensionOverrides for 'N'" in said and "LiteRT.js refuses the free sizes of 'x'" in said


def test_other_peoples_models(shared):
    face = zoo.inspect(shared / "mobilenet_v3_face_ortopt.onnx")["browser_warnings"]
    counts = {warning["kind"]: len(warning["nodes"]) for warning in face}
    assert counts == {"webnn_free_sizes": 0, "webnn_resize": 3, "webnn_operators": 23}
    assert list(warned(shared / "ssd_mobilenet_v1_coco_uint8.tflite")) == ["litert_operators"]


@pytest.mark.matrix
def test_webgpu_lacks_what_inspect_says(headless, tmp_path):
    net = Net(SHAPE, opset=18)
    alone = "Celu Hardmax IsInf IsNaN LogSoftmax LpNormalization GlobalLpPool MeanVarianceNormalization Mish NonZero"
    alone += " Round Selu Shrink Sign Softplus Softsign Trilu HardSwish Relu Sinh"
    cases = [(op, (), {}) for op in alone.split()]
    cases += [(op, ("x",), {}) for op in ("Max", "Min", "Mean", "Sum")]
    cases += [
        ("PRelu", ([0.1],), {}),
        ("Mod", ([0.3],), {"fmod": 1}),
        ("LRN", (), {"size": 3}),
        ("LpPool", (), {"kernel_shape": [2, 2]}),
        ("SpaceToDepth", (), {"blocksize": 2}),
        ("QuantizeLinear", (0.1,), {}),
        ("ScatterElements", (np.zeros((1, 1, 1, 1), int), np.ones((1, 1, 1, 1))), {}),
    ]
    net.outputs = [net.add(op, *others, on="x", name=op, **attributes) for op, others, attributes in cases]
    mask = net.add("Greater", 0.0, on="x")
    net.outputs += [net.add(op, mask, on=mask, name=op) for op in ("And", "Or", "Xor")]
    path = net.save(tmp_path / "operators.onnx")
    runner = open_runner(path, settings=Settings(runtime="browser", device="webgpu", software_adapter=True))
    fallen = {node.partition(" ")[0] for node in place(runner).on_cpu}
    said = set(warned(path)["webgpu_operators"])
    assert fallen == said, f"unsaid: {fallen - said}; wrongly said: {said - fallen}"
