"""Faults that show only on some inputs."""

import numpy as np
import onnx
import pytest

import zoo
from tests import support
from tests.nets import Net, net_of
from tests.support import FAULTS, verdict
from zoo._inference.opening import open_source
from zoo.validation.inputs.samples import Sample
from zoo.validation.parity import search
from zoo.validation.parity.judge import Terms, judge
from zoo.validation.parity.recording import Recording

PIXELS = {"mean": 127.5, "std": 127.5}
FREE = (1, 3, "H", "W")


def test_a_free_size_passes_against_itself():
    assert verdict(FAULTS / "free_size.onnx", FAULTS / "free_size.onnx")["status"] == "pass"


def test_padding_that_is_right_at_even_sizes_only():
    result = verdict(FAULTS / "free_size.onnx", FAULTS / "free_size_even_only.onnx")
    assert result["status"] == "fail" and "odd size" in result["said"]


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_size_is_odd_at_every_depth_and_along_each_axis(axis, ceil_mode, tmp_path):
    def pools(last_mode):
        net, window = Net(FREE), [2 - axis, 1 + axis]
        for mode in (*[ceil_mode] * 3, last_mode):
            net.add("MaxPool", kernel_shape=window, strides=window, ceil_mode=mode)
        return net.save(tmp_path / f"{last_mode}.onnx")

    assert verdict(pools(0), pools(1))["status"] == "fail"


def test_a_source_that_takes_only_even_sizes_is_checked_on_those(tmp_path):
    net = net_of(FREE, "SpaceToDepth", blocksize=2)
    (result,) = support.convert(net.save(tmp_path / "net.onnx"), "onnx").parity["results"]
    assert result["status"] == "pass" and "does not run on them: seeded odd size" in " ".join(result["notes"])


def test_a_free_size_in_another_layout_or_fixed(tmp_path):
    source = net_of(FREE, "Tanh").save(tmp_path / "source.onnx")
    assert verdict(source, net_of((1, "H", "W", 3), "Tanh").save(tmp_path / "nhwc.onnx"))["status"] == "pass"
    fixed = verdict(source, net_of((1, 20, 30, 3), "Tanh").save(tmp_path / "fixed.onnx"))
    assert fixed["status"] == "pass" and "only x [1, 3, 20, 30]" in " ".join(fixed["notes"])
    assert verdict(source, net_of((1, 20, 30, 3), "Sin").save(tmp_path / "wrong.onnx"))["status"] == "fail"


@pytest.mark.parametrize("scaling", [PIXELS, {}, {"mean": 0, "std": 255}])
def test_an_epsilon_shows_on_a_dark_or_flat_image(scaling):
    assert verdict(FAULTS / "norm.onnx", FAULTS / "norm_other_epsilon.onnx", **scaling)["status"] == "fail"


def test_a_source_that_gives_nan_is_named_as_the_cause(tmp_path):
    source = net_of((1, 3, 4, 4), "Mul", np.nan).save(tmp_path / "nan.onnx")
    result = verdict(source, net_of((1, 3, 4, 4), "Relu").save(tmp_path / "other.onnx"))
    assert result["status"] == "inconclusive" and "source itself gives NaN in mul0" in result["said"]
    with pytest.raises(zoo.ZooError, match="source itself gives NaN") as error:
        support.convert(source, "onnx")
    assert error.value.exit_status == 2 and not (tmp_path / "nan-out").exists()


def test_one_input_on_which_the_source_gives_nan_is_named_and_left_out(tmp_path):
    np.save(tmp_path / "x.npy", [[1.0, 4], [-1, 4], [9, 16]])
    source, other = (net_of((1, 2), "Pow", power).save(tmp_path / f"{power}.onnx") for power in (0.5, 0.51))
    result = verdict(source, source, samples=tmp_path / "x.npy")
    assert result["status"] == "pass" and "NaN on them: x.npy[1]" in " ".join(result["notes"])
    assert verdict(source, other, samples=tmp_path / "x.npy")["status"] == "fail"


def test_no_verdict_rests_on_empty_outputs(tmp_path):
    path = net_of((1, 3, 4, 4), "Slice", [0], [0], [1]).save(tmp_path / "empty.onnx")
    assert verdict(path, path)["status"] == "inconclusive"


def test_samples_of_more_bits_and_those_that_are_skipped(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    np.save(folder / "deep.npy", np.random.default_rng(0).integers(4096, size=(2, 16, 16), dtype=np.uint16))
    (folder / "phone.heic").write_bytes(b"ftypheic")
    source = FAULTS / "picture.onnx"
    with pytest.raises(zoo.ZooError, match="--bit-depth"):
        zoo.verify(source, source, samples=folder, **PIXELS)
    stated = verdict(source, source, samples=folder, bit_depth=12, **PIXELS)
    built = support.convert(source, "onnx", tmp_path / "out", samples=folder, bit_depth=12, **PIXELS)
    assert all("phone.heic" in " ".join(result["notes"]) for result in (stated, built.parity["results"][0]))


def test_a_fault_that_is_under_the_tolerance_on_every_seeded_input_is_followed_uphill(tmp_path, monkeypatch):
    def net(gain):
        """One pixel in 256 is off, and shows only where the image is bright there and nowhere else."""
        net = net_of((1, 1, 16, 16), "Add", 1.0)
        net.add("Mul", np.where(np.arange(256) == 100, gain, 1).reshape(16, 16))
        net.add("ReduceSum", [1, 2], keepdims=0)
        return net.save(tmp_path / f"{gain}.onnx")

    with monkeypatch.context() as patch:
        patch.setattr(search, "_STEPS", 0)
        error_at_one_percent = verdict(net(1.0), net(1.01), **PIXELS)["outputs"][0]["error"]
        just_under = net(1 + 0.01 * 0.7e-4 / error_at_one_percent)
        assert verdict(net(1.0), just_under, **PIXELS)["status"] == "pass"
    result = verdict(net(1.0), just_under, **PIXELS)
    assert result["status"] == "fail" and "varied to raise the error" in result["said"]


def test_wide_integers_get_more_than_zero_and_one(tmp_path):
    def table(rows):
        net = Net((1, 12))
        net.inputs[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
        net.add("Gather", "x", on=net.constant(np.arange(100.0).clip(0, rows)))
        return net.save(tmp_path / f"{rows}.onnx")

    assert [verdict(table(99), table(rows))["status"] for rows in (99, 50)] == ["pass", "fail"]


def test_a_square_map_with_height_and_width_exchanged_is_no_change_of_layout(tmp_path):
    source, mirrored = net_of((1, 1, 8, 8), "Tanh"), net_of((1, 1, 8, 8), "Tanh")
    mirrored.add("Transpose", perm=[0, 1, 3, 2])
    assert verdict(source.save(tmp_path / "a.onnx"), mirrored.save(tmp_path / "b.onnx"))["status"] == "fail"


@pytest.mark.parametrize("shape", [(), (4,)])
def test_a_second_input_without_a_batch(shape, tmp_path):
    net = net_of(("N", 3, 4, 4), "Mul", "gain")
    net.inputs.append(onnx.helper.make_tensor_value_info("gain", onnx.TensorProto.FLOAT, shape))
    path = net.save(tmp_path / "net.onnx")
    assert verdict(path, path)["status"] == "pass"


def test_an_output_whose_shape_depends_on_the_data_is_no_classifier(tmp_path):
    net = net_of((1, 3, 4, 4), "Relu")
    net.add("NonZero")
    path = net.save(tmp_path / "net.onnx")
    assert verdict(path, path)["status"] == "pass"


def darkness(path, folded, gain=1.0):
    """A sum of 1,521 values that all but cancels on a dark image."""
    net, scale = Net((1, 3, 143, 143)), 0.45 * gain
    inside = scale if folded else 1.0
    net.add("Conv", inside * np.eye(3)[1].reshape(1, 3, 1, 1) * np.ones((39, 39)) / 39**2, [inside], strides=[13, 13])
    net.add("Mul", scale / inside, name="y")
    return net.save(path)


def test_the_rounding_of_a_long_sum_is_noise_and_hides_no_fault(tmp_path):
    source = darkness(tmp_path / "source.onnx", folded=False)
    assert verdict(source, darkness(tmp_path / "folded.onnx", folded=True))["status"] == "pass"
    assert verdict(source, darkness(tmp_path / "off.onnx", folded=True, gain=1.0003))["status"] == "fail"


def test_a_jump_does_not_pass_for_noise(tmp_path):
    def rounding(name, gain):
        net = Net((1, 3, 64, 64))
        net.add("Mul", 20.0)
        net.add("Floor")
        net.add("Mul", gain, name="y")
        return net.save(tmp_path / name)

    assert verdict(rounding("source.onnx", 1.0), rounding("off.onnx", 1.001))["status"] == "fail"


def test_the_bend_of_a_relu_does_not_widen_the_limit(tmp_path):
    """On a plain image every pixel of this model lies at the bend."""

    def bent(gain):
        net = net_of((1, 1, 32, 32), "Sub", 1.0)
        net.add("Relu")
        net.add("Add", 0.5)
        net.add("Mul", np.where(np.arange(32) < 16, gain, 1))
        return net.save(tmp_path / f"{gain}.onnx")

    plain = Sample("plain", [np.ones((1, 1, 32, 32), np.float32)])
    reference = Recording(open_source(bent(1.0)), "source", None).reference([plain])
    assert [judge(reference, open_source(bent(gain)), Terms()).failed for gain in (1.0, 1.00015)] == [False, True]


def test_the_rounding_of_flat_areas_in_a_trained_hourglass_is_noise(shared):
    """TensorFlow itself is 1.3e-4 from the fp64 result there."""
    assert verdict(shared / "hourglass.pb", shared / "hourglass.tflite")["status"] == "pass"


def test_a_lost_limit_just_past_the_range_of_images(tmp_path):
    def gate(name, limit):
        return net_of((1, 3, 8, 8), "Clip", -1.5, limit).save(tmp_path / name)

    result = verdict(gate("source.onnx", 1.5), gate("lost.onnx", 1e9), **PIXELS)
    assert result["status"] == "fail" and "3 times the range" in result["outputs"][0]["sample"]
