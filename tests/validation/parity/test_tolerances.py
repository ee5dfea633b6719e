"""A tolerance follows from the precision that was asked for, or that really computes an output."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import zoo
from tests import support
from tests.nets import Net, classifier
from tests.support import FAULTS, verdict
from zoo._core.libraries import library
from zoo._core.records import Card


def convolution(gain=1.0, stray=None):
    net = Net((1, 3, 16, 16))
    kernel = gain * net.weights(4, 3, 3, 3)
    net.outputs = [net.add("Conv", kernel, name="y")]
    if stray:
        stray(net)
    return net


def half(net, values):
    net.constants.append(numpy_helper.from_array(np.asarray(values, np.float16), f"half{len(net.constants)}"))
    return net.constants[-1].name


def dead_branch(net):
    net.add("Cast", on="x", to=TensorProto.FLOAT16)


def dead_quantised_branch(net):
    net.add("QuantizeLinear", 0.1, np.uint8(0), on="x")


def another_output(net):
    net.outputs.append(net.add("Cast", on="x", to=TensorProto.FLOAT16, name="other"))


def zero_added(net):
    zero = net.add("Cast", on=half(net, 0), to=TensorProto.FLOAT)
    net.outputs = [net.add("Add", zero, on="y", name="sum")]


def one_round_trip(net):
    net.add("Cast", to=TensorProto.FLOAT16)
    net.outputs = [net.add("Cast", to=TensorProto.FLOAT, name="back")]


def with_card(path, **fields):
    model = onnx.load(path)
    card = {"model": "net", "weights": "w", "signature": {"inputs": [], "outputs": []}} | fields
    model.metadata_props.add(key="zoo", value=Card.model_validate(card).model_dump_json())
    onnx.save(model, path)
    return path


def test_an_unused_fp16_tensor_buys_nothing():
    result = verdict(FAULTS / "exact.onnx", FAULTS / "off_with_unused_fp16.onnx")
    assert (result["status"], result["outputs"][0]["tolerance"]) == ("fail", 1e-4)


@pytest.mark.parametrize("stray", [dead_branch, dead_quantised_branch, another_output, zero_added, one_round_trip])
def test_half_a_percent_fails_whatever_else_the_file_holds(stray, tmp_path):
    plain, off = convolution().save(tmp_path / "plain.onnx"), convolution(1.005).save(tmp_path / "off.onnx")
    right, wrong = (convolution(gain, stray).save(tmp_path / f"{gain}.onnx") for gain in (1, 1.005))
    assert verdict(plain, right)["status"] == "pass"
    assert verdict(plain, wrong)["status"] == "fail"
    assert verdict(right, convolution(1.005, stray).save(off))["status"] == "fail"


@pytest.mark.parametrize("claimed", ["fp16", "int8"])
def test_a_card_cannot_claim_a_precision_that_the_file_lacks(claimed, tmp_path):
    wrong = with_card(convolution(1.005).save(tmp_path / "off.onnx"), precision=claimed)
    assert verdict(convolution().save(tmp_path / "plain.onnx"), wrong)["status"] == "fail"


def test_real_fp16_passes_unless_fp32_is_asked_for(tmp_path):
    net = classifier()
    convert = library("onnxruntime.transformers.float16").convert_float_to_float16
    onnx.save(convert(net.proto(), keep_io_types=True), tmp_path / "half.onnx")
    paths = net.save(tmp_path / "float.onnx"), tmp_path / "half.onnx"
    result = verdict(*paths)
    assert result["status"] == "pass" and {output["tolerance"] for output in result["outputs"]} == {1e-2}
    assert verdict(*paths, precision="fp32")["status"] == "fail"


def tflite_of(path, gain=1.0, outlier=1.0, **settings):
    """As TensorFlow's own converter writes it. Large enough for it to quantise."""
    tf, random = library("tensorflow"), np.random.default_rng(0)
    first = random.normal(0, 0.2, (3, 3, 3, 48)).astype("f") * np.r_[outlier, np.ones(47)].astype("f")
    second = random.normal(0, 0.05, (3, 3, 48, 8)).astype("f") * np.r_[0, np.ones(47)].astype("f")[:, None]

    @tf.function(input_signature=[tf.TensorSpec([1, 12, 12, 3], name="x")], autograph=False)
    def model(x):
        return tf.nn.conv2d(tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME")), gain * second, 1, "SAME")

    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.get_concrete_function()], model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if settings else []
    converter.target_spec.supported_types = settings.get("types", [])
    path.write_bytes(converter.convert())
    return path


def test_fp16_weights_count_only_where_the_source_does_not_have_them_too(tmp_path):
    types = [library("tensorflow").float16]
    exact, rounded = tflite_of(tmp_path / "float.tflite"), tflite_of(tmp_path / "half.tflite", types=types)
    assert verdict(exact, rounded)["status"] == "pass"
    assert verdict(rounded, tflite_of(tmp_path / "off.tflite", gain=1.0015, types=types))["status"] == "fail"


def litert_error(source, artifact, inputs):
    interpreter = library("ai_edge_litert.interpreter").Interpreter(str(source))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], inputs)
    interpreter.invoke()
    theirs = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    session = library("onnxruntime").InferenceSession(artifact)
    return np.linalg.norm(session.run(None, {"x": inputs})[0] - theirs) / np.linalg.norm(theirs)


def test_a_dynamic_range_file_is_compared_with_litert_itself(tmp_path):
    source, inputs = FAULTS / "dynamic_range.tflite", np.random.default_rng(0).uniform(-1, 1, (2, 1, 16, 16, 3))
    np.save(tmp_path / "x.npy", inputs[:, 0])
    build = support.convert(source, "onnx", tmp_path / "out", samples=tmp_path / "x.npy")
    end_to_end, in_float = build.parity["results"][0]["outputs"]
    expected = np.mean([litert_error(source, build.artifacts["onnx"], x.astype("f")) for x in inputs])
    assert end_to_end["error"] == pytest.approx(expected, rel=0.05) and expected > 1e-3 > in_float["error"]
    assert build.parity["passed"] and zoo.verify(build.folder)["passed"] and zoo.verify(source, build.folder)["passed"]


def test_a_dynamic_range_file_that_litert_computes_otherwise_does_not_pass(tmp_path):
    """One huge, unused channel leaves the others a few steps of 256 there, and all their bits in float."""
    source = tflite_of(tmp_path / "dynamic.tflite", outlier=100, types=[])
    with pytest.raises(zoo.ZooError, match="--samples") as error:
        support.convert(source, "onnx")
    (result,) = error.value.result.parity["results"]
    assert result["status"] == "inconclusive" and error.value.exit_status == 2
    assert result["outputs"][0]["error"] > 0.1


def test_a_translation_of_a_dynamic_range_file_is_still_held_to_fp32(tmp_path):
    source = FAULTS / "dynamic_range.tflite"
    model = onnx.load(support.convert(source, "onnx", tmp_path).artifacts["onnx"])
    kernel = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    kernel.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(kernel) * np.float32(1.01), kernel.name))
    onnx.save(model, tmp_path / "off.onnx")
    assert verdict(source, tmp_path / "off.onnx")["status"] == "fail"


def test_a_quantised_source_loosens_only_the_outputs_that_it_rounds(tmp_path):
    def rounded_too(net):
        codes = net.add("QuantizeLinear", 0.01, np.uint8(128), on="x")
        net.outputs.append(net.add("DequantizeLinear", 0.01, np.uint8(128), on=codes, name="rounded"))

    def unrounded(net):
        net.outputs.append(net.add("Identity", on="x", name="rounded"))

    source = convolution(1, rounded_too).save(tmp_path / "source.onnx")
    for gain, status in ((1, "pass"), (1.005, "fail")):
        for stray in (rounded_too, unrounded):
            other = convolution(gain, stray).save(tmp_path / "other.onnx")
            assert verdict(source, other, mean=127.5, std=127.5)["status"] == status
    plain = convolution(1, unrounded).save(tmp_path / "plain.onnx")
    assert verdict(source, plain, precision="fp32")["status"] == "fail"


def test_adding_an_fp32_target_does_not_hold_fp16_to_another_range(tmp_path):
    """With the scaling unknown, fp32 is also tried on 0 to 255, whose squares overflow here."""
    net = convolution(3)
    net.outputs = [net.add("Mul", "y", name="squares")]
    source = net.save(tmp_path / "net.onnx")
    support.convert(source, "onnx", precision="fp16")
    report = zoo.verify(support.convert(source, "openvino").folder)
    assert report["passed"] and max(result["outputs"][0]["tolerance"] for result in report["results"]) < 0.01
