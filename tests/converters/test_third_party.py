"""Models that other people trained."""

import onnx
import pytest

import zoo
from tests import support
from tests.counts.conversions import convert_to_all, models_in


def test_trained_hourglass_finds_the_same_keypoints(shared, tmp_path):
    source, usage = shared / "hourglass.pb", {"mean": 0, "std": 1, "task": "heatmaps"}
    build = support.convert(source, "savedmodel,onnx,mlmodel", tmp_path, **usage)

    def keypoints(predictor):
        results = predictor.predict(shared / "photos")
        return [[(point["x"], point["y"]) for point in result["poses"][0]["keypoints"]] for result in results]

    expected = keypoints(zoo.load(source, **usage))
    assert build.parity["passed"] and len(expected) == 7
    for path in build.artifacts.values():
        assert keypoints(zoo.load(path)) == expected


def test_the_noisy_hourglass_passes_without_its_scaling_but_not_when_slightly_off(shared, tmp_path):
    build = support.convert(shared / "hourglass.pb", "onnx", tmp_path)
    assert support.statuses(build.parity) == {"pass"}
    model = onnx.load(build.artifacts["onnx"])
    last = model.graph.node[-1]
    model.graph.initializer.append(onnx.helper.make_tensor("gain", onnx.TensorProto.FLOAT, [], [1.001]))
    model.graph.node.append(onnx.helper.make_node("Mul", ["right", "gain"], last.output))
    last.output[0] = "right"
    onnx.save(model, tmp_path / "off.onnx")
    result = support.verdict(shared / "hourglass.pb", tmp_path / "off.onnx")
    assert result["status"] == "fail" and result["outputs"][0]["error"] == pytest.approx(1e-3, rel=0.2)


def test_the_third_partys_own_twins_match(shared):
    twins = [shared / f"hourglass.{suffix}" for suffix in ("pb", "mlmodel", "tflite")]
    report = zoo.verify(*twins, samples=shared / "photos", mean=0, std=1, task="heatmaps")
    assert report["passed"] and [result["agreement"]["score"] for result in report["results"]] == [1, 1]
    assert "CHW to HWC" in " ".join(report["results"][0]["notes"])


def test_quantised_model_reaches_onnx_within_a_step(shared, tmp_path):
    build = support.convert(shared / "mobilenet_v1_025_224_uint8.tflite", "onnx", tmp_path)
    assert build.parity["passed"] and build.parity["results"][0]["outputs"][0]["unit"] == "steps"
    assert (
        zoo.verify(tmp_path)["passed"] and zoo.verify(shared / "mobilenet_v1_025_224_uint8.tflite", tmp_path)["passed"]
    )
    best = zoo.load(tmp_path, labels=shared / "labels" / "imagenet_labels.txt").predict(
        shared / "photos" / "chelsea.png"
    )
    assert "cat" in best[0]["labels"][0]["label"]


def predictions(model, weights, shared, out, photo, targets):
    build = zoo.build(model, targets, weights=shared / weights, out=out, jobs=0, cache=False)
    assert build.parity["passed"]
    return [zoo.load(path).predict(shared / "photos" / photo)[0] for path in build.artifacts.values()]


FORMATS = ["onnx", pytest.param("savedmodel,pb,onnx,mlmodel", marks=pytest.mark.matrix)]


@pytest.mark.parametrize("targets", FORMATS)
@pytest.mark.parametrize(
    ("model", "weights"),
    [("mobilenet_v1", "mobilenet_v1_025_224_float.tflite"), ("squeezenet", "squeezenet_fp16_caffe2_op7.onnx")],
)
def test_classifiers_name_the_cat(model, weights, targets, shared, tmp_path):
    for result in predictions(model, weights, shared, tmp_path, "chelsea.png", targets):
        assert "cat" in result["labels"][0]["label"]


@pytest.mark.parametrize("targets", FORMATS)
def test_ssd_finds_the_person(targets, shared, tmp_path):
    for result in predictions(
        "ssd_mobilenet_v1", "ssd_mobilenet_v1_coco_uint8.tflite", shared, tmp_path, "astronaut.png", targets
    ):
        box = result["boxes"][0]
        assert box["label"] == "person" and box["xmin"] < 225 < box["xmax"] and box["ymin"] < 120 < box["ymax"]


@pytest.mark.parametrize("targets", FORMATS)
def test_posenet_finds_the_face(targets, shared, tmp_path):
    for result in predictions(
        "posenet", "posenet_mobilenet_v1_075_uint8.tflite", shared, tmp_path, "astronaut.png", targets
    ):
        nose = result["poses"][0]["keypoints"][0]
        assert nose["label"] == "nose" and (nose["x"], nose["y"]) == pytest.approx((225, 128), abs=15)


@pytest.mark.matrix
@pytest.mark.parametrize(
    "source", models_in(support.SHARED) if support.SHARED.is_dir() else [], ids=lambda path: path.name
)
def test_every_model_to_every_target(source, tmp_path):
    results = {target: r.status for target, r in convert_to_all(source, tmp_path).items() if not isinstance(r, str)}
    assert results == dict.fromkeys(support.TARGETS, "pass")
