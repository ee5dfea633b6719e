"""What we write is valid, and a damaged ML program is caught."""

import shutil

import numpy as np
import onnx
import pytest

from tests import support
from tests.nets import Net, classifier, net_of
from zoo._core.libraries import library
from zoo.converters.formats import problems_in
from zoo.converters.formats.coreml import specification
from zoo.converters.formats.coreml.validity import layers
from zoo.converters.formats.onnx.half import to_half

TARGETS = [target for target in support.TARGETS if target in ("onnx", "mlmodel", "mlpackage")]
needs_programs = pytest.mark.skipif("mlpackage" not in TARGETS, reason="coremltools writes no .mlpackage here")


def assert_valid(build):
    assert support.statuses(build.parity) == {"pass"}
    assert [problem for target, path in build.artifacts.items() for problem in problems_in(target, path)] == []
    if "mlmodel" in build.artifacts:
        spec, _ = specification.load(build.artifacts["mlmodel"])
        assert {layer.WhichOneof("layer") for layer in spec.neuralNetwork.layers} <= set(layers.RULES)


@pytest.mark.parametrize("image_input", [False, True])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_every_precision(precision, image_input, images, tmp_path):
    options = {"precision": precision, "image_input": image_input, "mean": 127.5, "std": 127.5}
    if precision == "int8":
        options["calibration"] = images
    net = Net(["N", 3, 12, 16])
    net.conv(3, 8)
    net.add("Relu")
    net.add("Flatten")
    net.add("Gemm", net.weights(24, 8 * 12 * 16), np.ones(24), transB=1)
    assert_valid(support.convert(net.save(tmp_path / "net.onnx"), TARGETS, **options))


def test_an_input_that_is_also_an_output(tmp_path):
    net = net_of(["N", 2, 3, 4], "Relu")
    net.outputs = [net.last, "x"]
    proto = net.proto()
    proto.graph.output[1].CopyFrom(proto.graph.input[0])
    onnx.save(proto, tmp_path / "net.onnx")
    assert_valid(support.convert(tmp_path / "net.onnx", TARGETS))


def with_names_that_the_writer_uses_too():
    net = Net(["N", 2, 3, 4])
    net.inputs[0].name = net.last = "log_0"
    net.outputs = [net.add("Clip", 0.0, 6.0, name="zoo_input_0"), net.add("LogSoftmax", name="t_zoo_output_0")]
    net.outputs += [net.add("Selu", name=f"{op}_0") for op in ("elu", "sub", "exp", "reduce_max", "const")]
    return net


def many_operators():
    net = Net(["N", 4, 4, 6])
    for op, others, settings in (
        ("DepthToSpace", [], {"blocksize": 2, "mode": "CRD"}),
        ("Pad", [[0, 1, 0, 0, 0, 0, 0, 0]], {}),
        ("Pad", [[0, 0, 1, 0, 0, 0, 0, 1]], {"mode": "reflect"}),
        ("Slice", [[1], [5], [2]], {}),
        ("Slice", [[1, 4], [3, 0], [2, 3], [1, -1]], {}),
        ("Reshape", [[0, 4, -1, 2]], {}),
        ("Gather", [3], {"axis": 1}),
        ("Tile", [[1, 2, 1]], {}),
        ("Unsqueeze", [[1]], {}),
    ):
        net.add(op, *others, **settings)
    values = net.last
    net.add("ArgMax", axis=3)
    net.add("Cast", to=1)
    net.add("Add", values)
    return net


@pytest.mark.parametrize("make", [with_names_that_the_writer_uses_too, many_operators])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_awkward_graphs(make, precision, tmp_path):
    assert_valid(support.convert(make().save(tmp_path / "net.onnx"), TARGETS, precision=precision))


@pytest.mark.parametrize(
    ("net", "version"),
    [
        (net_of(["N", 1, 2, 2], "Erf"), 4),  # Core ML 3 brought tensors of any rank.
        (net_of([1, 1, 2, 2], "Resize", "", [1.0, 1, 2, 2], mode="linear"), 5),  # Core ML 4, half-pixel sampling.
    ],
)
def test_the_specification_version_covers_the_layers(net, version, tmp_path):
    path = support.convert(net.save(tmp_path / "net.onnx"), "mlmodel", precision="fp16").artifacts["mlmodel"]
    assert specification.load(path)[0].specificationVersion == version


def test_int8_from_a_source_in_fp16(images, tmp_path):
    net = Net(["N", 3, 12, 16], opset=11)
    net.conv(3, 8)
    onnx.save(to_half(net.proto(), []), tmp_path / "net.onnx")
    options = {"precision": "int8", "calibration": images, "mean": 127.5, "std": 127.5}
    assert_valid(support.convert(tmp_path / "net.onnx", "onnx", **options))


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    source = classifier().save(tmp_path_factory.mktemp("package") / "net.onnx")
    return support.convert(source, "mlpackage", image_input=True, mean=127.5, std=127.5).artifacts["mlpackage"]


def function(spec):
    return spec.mlProgram.functions["main"]


def body(spec):
    return function(spec).block_specializations[function(spec).opset]


def stored_weight(spec):
    values = (op.attributes["val"] for op in body(spec).operations if op.type == "const")
    return next(value.blobFileValue for value in values if value.HasField("blobFileValue"))


DAMAGE = {
    "needs specification version 6": lambda spec: setattr(spec, "specificationVersion", 5),
    "no function 'main'": lambda spec: spec.mlProgram.functions.clear(),
    "no body for its opset": lambda spec: setattr(function(spec), "opset", "CoreML0"),
    "not an identifier": lambda spec: setattr(body(spec).operations[0].outputs[0], "name", "a/b"),
    "exists already": lambda spec: body(spec).operations.append(body(spec).operations[0]),
    "which no input or earlier operator makes": lambda spec: body(spec).operations.reverse(),
    "returns 'nowhere'": lambda spec: body(spec).outputs.append("nowhere"),
    "Output 'predictions' is not returned": lambda spec: body(spec).outputs.remove("predictions"),
    "Input 'x' must be in both": lambda spec: setattr(spec.description.input[0], "name", "other"),
    "must take it with rank 4": lambda spec: setattr(function(spec).inputs[0].type.tensorType, "rank", 3),
    "rank 4 but 5 sizes": lambda spec: function(spec).inputs[0].type.tensorType.dimensions.add(),
    "no valid colour space": lambda spec: spec.description.input[0].type.imageType.ClearField("colorSpace"),
    "other.bin, which is missing": lambda spec: setattr(stored_weight(spec), "fileName", "@model_path/other.bin"),
    "cut short or damaged": lambda spec: setattr(stored_weight(spec), "offset", 2**40),
}


@needs_programs
@pytest.mark.parametrize("expected", DAMAGE)
def test_a_damaged_program(expected, package, tmp_path):
    copy = shutil.copytree(package, tmp_path / package.name)
    assert problems_in("mlpackage", copy) == []
    spec, folder = specification.load(copy)
    DAMAGE[expected](spec)
    (folder / "model.mlmodel").write_bytes(spec.SerializeToString())
    assert expected in " ".join(problems_in("mlpackage", copy))


@needs_programs
def test_coremltools_type_checks_our_program(package):
    spec, folder = specification.load(package)
    load = library("coremltools.converters.mil.frontend.milproto.load").load
    program = load(spec, spec.specificationVersion, str(folder / "weights"))
    assert [output.shape for output in program.functions["main"].outputs] == [(1, 6), (1, 6)]
