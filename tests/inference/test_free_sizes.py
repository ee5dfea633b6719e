"""--mean and --std for a model of free height and width."""

import re

import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.nets import Net, classifier, net_of
from zoo._core.records import Preprocessing

SCALING = {"mean": "10,20,30", "std": 50, "bgr": True}
PIXELS = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)
SCALED = ((PIXELS[..., ::-1] - np.array([10, 20, 30])) / 50).transpose(2, 0, 1)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, pixels in (("photo", PIXELS), ("other", PIXELS[:32, :64])):
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{name}.png")
    return tmp_path / "photos"


def seen_by(model, image=PIXELS, **options):
    return -next(iter(zoo.load(model, **options).predict(image)[0]["outputs"].values()))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_undo_takes_any_size(layout):
    preprocessing = Preprocessing(size=(8, 8), layout=layout, channels="BGR", mean=(10, 20, 30), std=(50,))
    np.testing.assert_allclose(preprocessing.undo(preprocessing.apply(PIXELS[None]))[0], PIXELS, atol=1e-4)


def test_the_scaling_is_stored_and_images_keep_their_size(photos, tmp_path):
    source = net_of(("N", 3, "H", "W"), "Neg").save(tmp_path / "a.onnx")
    build = support.convert(source, "onnx,tflite,mlpackage", samples=photos, **SCALING)
    assert (
        support.statuses(build.parity) == {"pass"} and zoo.verify(source, build.artifacts["onnx"], **SCALING)["passed"]
    )
    np.testing.assert_allclose(seen_by(source, **SCALING), SCALED, atol=1e-5)
    for artifact in build.artifacts.values():
        np.testing.assert_allclose(seen_by(artifact), SCALED, atol=1e-5)
    fixed = support.convert(build.artifacts["onnx"], "onnx", tmp_path / "fixed", inputs="x:1x3x16x24")
    assert seen_by(fixed.folder).shape == (3, 16, 24)
    assert zoo.verify(build.artifacts["onnx"], fixed.artifacts["onnx"])["passed"]


@pytest.mark.parametrize(
    ("height", "resize", "size"),
    [("H", None, (45, 70)), ("H", "letterbox", (64, 96)), (90, None, (90, 140)), (90, "crop", (90, 160))],
)
def test_the_readme_feeds_what_zoo_does(height, resize, size, photos, tmp_path):
    source = net_of(("N", 3, height, "W"), "Neg").save(tmp_path / "a.onnx")
    folder = support.convert(source, "onnx", resize=resize, parity=False, **SCALING).folder
    code = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text("utf-8"), re.DOTALL)[1]
    exec(code.replace('"photo.jpg"', repr(str(photos / "photo.png"))), found := {})
    assert found["x"].shape[2:] == size
    np.testing.assert_allclose(seen_by(folder), found["x"][0], atol=1e-5)


def test_an_image_of_a_size_that_the_model_cannot_take_costs_only_its_own_result(photos, tmp_path):
    source = net_of(("N", 3, "H", "W"), "SpaceToDepth", blocksize=16).save(tmp_path / "a.onnx")
    other, photo = zoo.load(source, **SCALING).predict(photos)
    assert "outputs" in other and re.search("height of 45 and a width of 70.*--resize letterbox", photo["error"])
    assert all("outputs" in result for result in zoo.load(source, resize="letterbox", **SCALING).predict(photos))


def test_keypoints_are_in_each_images_own_pixels(tmp_path):
    image = np.zeros((45, 70, 3), np.uint8)
    image[30, 60] = 255
    model = zoo.load(net_of(("N", 3, "H", "W"), "Relu").save(tmp_path / "a.onnx"), std=255, task="heatmaps")
    for result in model.predict([image, image[:40, :64]]):
        point = result["poses"][0]["keypoints"][0]
        assert abs(point["x"] - 60) <= 1 and abs(point["y"] - 30) <= 1


def test_calibration_takes_images_and_a_classifier_gives_labels(photos, tmp_path):
    source = classifier(("N", 3, "H", "W"), 4).save(tmp_path / "a.onnx")
    build = support.convert(source, "onnx", precision="fp16", calibration=photos, **SCALING)
    assert build.manifest["signature"]["inputs"][0]["shape"] == [None, 3, None, None]
    best = zoo.load(source).run(SCALED[None].astype("f"))["logits"].argmax()
    assert zoo.load(build.folder).predict(PIXELS)[0]["labels"][0]["index"] == best


def test_the_stored_size_is_one_at_which_the_model_runs(photos, tmp_path):
    net = Net(("N", 3, "H", "W"))
    net.add("Mul", np.ones((48, 1)))
    build = support.convert(source := net.save(tmp_path / "a.onnx"), "onnx", samples=photos, **SCALING)
    assert build.manifest["preprocessing"]["size"][0] == 48
    assert zoo.verify(source, build.artifacts["onnx"], samples=photos, **SCALING)["passed"]


def test_an_image_input_needs_one_size(tmp_path):
    with pytest.raises(zoo.ZooError, match="--inputs x:SHAPE"):
        support.convert(
            net_of(("N", 3, "H", "W"), "Neg").save(tmp_path / "a.onnx"), "mlmodel", image_input=True, std=255
        )
