"""A Core ML image input is judged as an app feeds it: with pixels."""

import sys

import numpy as np
import pytest

import zoo
from tests import support
from tests.nets import Net
from tests.support import FAULTS, verdict
from zoo._core.libraries import library

PIXELS = {"mean": 127.5, "std": 127.5}
IMAGENET = {"mean": "123.7,116.3,103.5", "std": "58.4,57.1,57.4"}
SOURCE = FAULTS / "picture.onnx"
CORE_ML = [target for target in support.TARGETS if target.startswith("ml")]


def test_a_built_in_scaling_is_not_applied_twice(images):
    right = FAULTS / "picture_right.mlmodel"
    assert verdict(SOURCE, right, **PIXELS)["status"] == "pass"
    assert verdict(SOURCE, right, samples=images, **PIXELS)["status"] == "pass"
    assert verdict(right, SOURCE, **PIXELS)["status"] == "pass"


@pytest.mark.parametrize(("name", "cause"), [("unscaled", "no scale"), ("bgr", "channel order BGR, not RGB")])
def test_a_wrong_image_input_is_named_and_no_layer_is_blamed(name, cause):
    result = verdict(SOURCE, FAULTS / f"picture_{name}.mlmodel", **PIXELS)
    assert result["status"] == "fail" and cause in result["said"] and result["divergence"] is None


def test_the_reference_may_be_the_wrong_image_input():
    result = verdict(FAULTS / "picture_unscaled.mlmodel", SOURCE, **PIXELS)
    assert result["status"] == "fail" and "declares --mean 0 --std 1" in result["said"]


def test_blue_first_is_right_for_a_source_that_takes_it():
    assert verdict(SOURCE, FAULTS / "picture_bgr.mlmodel", bgr=True, **PIXELS)["status"] == "pass"
    assert "channel order RGB, not BGR" in verdict(SOURCE, FAULTS / "picture_right.mlmodel", bgr=True, **PIXELS)["said"]


def test_without_the_sources_scaling_nothing_is_claimed_of_it():
    right, blue_first = (verdict(SOURCE, FAULTS / f"picture_{name}.mlmodel") for name in ("right", "bgr"))
    assert right["status"] == "inconclusive" and "Give its --mean and --std" in right["message"]
    assert verdict(SOURCE, FAULTS / "picture_unscaled.mlmodel")["status"] == "inconclusive"
    assert blue_first["status"] == "inconclusive" and "--bgr" in blue_first["said"]


@pytest.mark.parametrize("target", CORE_ML)
def test_our_own_image_input_is_held_to_the_source_and_not_to_its_card(target, tmp_path):
    path = support.convert(SOURCE, target, tmp_path, image_input=True, bgr=True, **IMAGENET).artifacts[target]
    assert verdict(SOURCE, path, bgr=True, **IMAGENET)["status"] == verdict(tmp_path)["status"] == "pass"
    other_scale, other_order = verdict(SOURCE, path, bgr=True, **PIXELS), verdict(SOURCE, path, **IMAGENET)
    assert "another scale" in other_scale["said"] and "--std 58.4,57.1,57.4" in other_scale["said"]
    assert "channel order" in other_order["said"] and "another scale" not in other_order["said"]


def test_arrays_are_rounded_to_pixels_for_both_sides(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(-1.5, 1.5, (3, 3, 16, 16)))
    assert verdict(SOURCE, FAULTS / "picture_right.mlmodel", samples=tmp_path / "x.npy", **PIXELS)["status"] == "pass"


def test_scaling_is_not_put_in_front_of_a_model_that_scales(tmp_path):
    with pytest.raises(zoo.ZooError, match=r"itself does --mean 127\.5 --std 127\.5"):
        support.convert(FAULTS / "picture_right.mlmodel", "onnx", tmp_path, **PIXELS)
    support.convert(FAULTS / "picture_right.mlmodel", "onnx", tmp_path)
    assert verdict(FAULTS / "picture_right.mlmodel", tmp_path)["status"] == "pass"


@pytest.mark.skipif(sys.platform == "darwin", reason="the two runtimes may break a tie otherwise")
def test_heatmaps_behind_an_image_input_keep_their_layout(images, tmp_path):
    net = Net(("N", 16, 16, 3))
    net.add("Transpose", perm=[0, 3, 1, 2])
    net.conv(3, 2)
    net.add("Transpose", perm=[0, 2, 3, 1])
    source = net.save(tmp_path / "pose.onnx")
    build = support.convert(source, "onnx,mlmodel", image_input=True, task="heatmaps", **PIXELS)
    theirs, ours = (
        [(point["x"], point["y"]) for point in zoo.load(path).predict(images)[0]["poses"][0]["keypoints"]]
        for path in build.artifacts.values()
    )
    assert ours == theirs and len(ours) == 2


@pytest.mark.skipif("mlpackage" not in CORE_ML, reason="coremltools writes no .mlpackage here")
def test_apples_own_fp16_classifiers(tmp_path):
    ct, mb = library("coremltools"), library("coremltools.converters.mil").Builder
    net = Net((1, 3, 8, 8))
    kernel = net.weights(3, 3, 8, 8)
    net.add("Softmax", on=net.add("Flatten", on=net.add("Conv", kernel)))

    def package(labels, colours):
        @mb.program(input_specs=[mb.TensorSpec((1, 3, 8, 8))])
        def program(x):
            return mb.softmax(x=mb.reshape(x=mb.conv(x=x, weight=kernel.astype("f")), shape=[1, 3]))

        image = ct.ImageType("x", (1, 3, 8, 8), scale=1 / 127.5, bias=[-1] * 3, color_layout=colours)
        model = ct.convert(program, inputs=[image], classifier_config=ct.ClassifierConfig(list(labels)))
        model.save(str(path := tmp_path / f"{labels}{colours}.mlpackage"))
        return path

    source, right = net.save(tmp_path / "net.onnx"), package("abc", "RGB")
    assert verdict(source, right, **PIXELS)["status"] == "pass"
    assert "--mean 127.5" in verdict(source, right)["said"] and verdict(right, source)["status"] == "inconclusive"
    assert "channel order BGR" in verdict(source, package("abc", "BGR"), **PIXELS)["said"]
    assert "labels: they are in another order" in verdict(right, package("bac", "RGB"))["said"]
