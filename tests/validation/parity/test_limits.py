"""Rule 4: noise has a bound, integers are all but equal, and fp16 is run as fp16 on every scaling."""

import numpy as np
import onnx
import pytest

import zoo
from tests import support
from tests.nets import Net, net_of
from tests.support import FAULTS, verdict
from zoo._core.libraries import library

VERDICTS = FAULTS / "verdicts"
PIXELS = {"mean": 127.5, "std": 127.5}


def test_integers_that_are_four_levels_off(images):
    source, scaling = VERDICTS / "filter.onnx", {"mean": 0, "std": 255, "samples": images}
    with pytest.raises(zoo.CheckFailed) as error:
        zoo.verify(source, source, VERDICTS / "filter_too_bright.onnx", **scaling)
    assert [result["status"] for result in error.value.result["results"]] == ["pass", "fail"]


def test_integers_that_are_often_one_level_off(tmp_path):
    def levels(rounding):
        net = net_of((1, 3, 32, 32), "Mul", 40.3)
        net.add(rounding)
        net.add("Cast", to=onnx.TensorProto.INT32)
        return net.save(tmp_path / f"{rounding}.onnx")

    assert verdict(levels("Round"), levels("Floor"), **PIXELS)["status"] == "fail"


@pytest.mark.parametrize("precision", [None, "fp16", "int8"])
def test_labels_that_are_one_off(precision, tmp_path):
    def labels(first):
        net = Net((1, 3, 8, 8))
        net.conv(3, 12)
        net.add("ArgMax", axis=1)
        net.add("Add", first)
        return net.save(tmp_path / f"{first}.onnx")

    assert verdict(labels(70), labels(71), precision=precision, **PIXELS)["status"] == "fail"


def test_noise_counts_only_up_to_a_thousandth(tmp_path):
    def amplifying(first, second, gain=1.0):
        net = net_of((1, 3, 8, 8), "Add", 2.0)
        for op, *others in (("Mul", first), ("Mul", second), ("Sin",), ("Mul", gain)):
            net.add(op, *others)
        return net.save(tmp_path / f"{first}-{gain}.onnx")

    result = verdict(amplifying(170.1, 190.3), amplifying(190.3, 170.1, 1.01), **PIXELS)
    assert result["status"] == "inconclusive" and "rounding noise" in result["message"]
    assert max(output["tolerance"] for output in result["outputs"]) == 1e-3


def test_another_tools_fp16_mlmodel_is_run_in_fp16(tmp_path):
    """The squares of pixels of 0 to 255 overflow."""
    source = VERDICTS / "variance.onnx"
    spec = library("coremltools").utils.load_spec(
        str(support.convert(source, "mlmodel", tmp_path).artifacts["mlmodel"])
    )
    spec.description.metadata.userDefined.clear()
    spec = library("coremltools.models.utils")._convert_neural_network_spec_weights_to_fp16(spec)
    (path := tmp_path / "half.mlmodel").write_bytes(spec.SerializeToString())
    assert verdict(source, path, mean=0, std=1)["status"] == "fail"
    unknown = verdict(source, path)
    assert unknown["status"] == "inconclusive" and "--mean and --std" in unknown["message"]
    assert verdict(source, path, **PIXELS)["status"] == "pass"


def test_faithful_fp16_of_a_trained_classifier_does_not_fail(shared, tmp_path):
    source = shared / "mobilenet_v1_025_224_float.tflite"
    ov = library("openvino")
    ov.save_model(ov.Core().read_model(source), tmp_path / "default.xml")
    try:
        half = support.convert(source, "mlmodel", tmp_path / "out", precision="fp16", **PIXELS).artifacts["mlmodel"]
    except zoo.ZooError as error:
        assert error.exit_status == 2 and "--samples" in str(error)
        half = error.result.artifacts["mlmodel"]
    for path in (tmp_path / "default.xml", half):
        result = verdict(source, path)
        assert result["status"] == "pass" or (result["status"] == "inconclusive" and "--samples" in result["message"])


def test_a_quantised_source_behind_an_image_input(shared, tmp_path):
    source = shared / "mobilenet_v1_025_224_uint8.tflite"
    assert support.convert(source, "mlmodel", tmp_path, image_input=True, mean=0, std=1).parity["passed"]


def test_a_folder_keeps_an_inconclusive_gate_until_there_are_new_samples(tmp_path):
    """On these images the outputs vary by less than int8 rounds them."""
    net = Net((1, 3, 8, 8))
    net.conv(3, 8)
    net.add("Relu")
    net.conv(8, 8)
    source, random = net.save(tmp_path / "net.onnx"), np.random.default_rng(0)
    np.save(tmp_path / "alike.npy", random.uniform(-1, 1, (3, 8, 8)) + random.normal(0, 0.004, (30, 3, 8, 8)))
    np.save(tmp_path / "varied.npy", random.uniform(-0.6, 0.6, (12, 3, 8, 8)))
    with pytest.raises(zoo.ZooError, match="varies by only") as error:
        support.convert(source, "onnx", precision="int8", calibration=tmp_path / "alike.npy")
    folder = error.value.result.folder
    assert verdict(folder)["status"] == "inconclusive" and "varies by only" in verdict(folder)["message"]
    assert verdict(folder, samples=tmp_path / "varied.npy")["status"] == "pass"


def test_a_pass_is_its_row_and_a_failure_names_its_layer_once(tmp_path):
    right = support.cli("verify", VERDICTS / "stereo.onnx", VERDICTS / "stereo_renamed.onnx")
    assert right.returncode == 0 and len(right.stdout.splitlines()) == 2
    wrong = support.cli("verify", VERDICTS / "styles.onnx", VERDICTS / "styles_misordered.onnx")
    assert (wrong.stdout + wrong.stderr).count("First tensor that diverges: s (Gather)") == 1
    assert "Check how the converter treated that Gather" in wrong.stderr


def test_two_rare_classes_that_are_swapped_fail_the_gate(tmp_path):
    def classifier(order):
        net = Net((1, 3, 8, 8))
        net.add("Flatten")
        net.add("Gemm", net.weights(40, 192, gain=2)[order], np.r_[-6, -6, np.zeros(38)], transB=1)
        net.add("Softmax")
        net = library("onnxruntime.transformers.float16").convert_float_to_float16(net.proto(), keep_io_types=True)
        onnx.save(net, tmp_path / f"{order[0]}.onnx")
        return tmp_path / f"{order[0]}.onnx"

    right, swapped = classifier(np.arange(40)), classifier(np.r_[1, 0, 2:40])
    assert verdict(right, right, **PIXELS)["status"] == "pass"
    assert "against its own spread" in verdict(right, swapped, precision="fp16", **PIXELS)["said"]
