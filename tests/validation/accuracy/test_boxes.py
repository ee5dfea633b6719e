import json

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.nets import Net
from tests.validation.accuracy.scenes import RAW, named, pycocotools_summary, save, values, write
from zoo.validation.accuracy.average_precision import AveragePrecision
from zoo.validation.accuracy.boxes import BoxScorer
from zoo.validation.accuracy.labelled import coco
from zoo.validation.accuracy.scoring import Model

CATEGORIES = {1: "person", 2: "motorcycle", 5: "dog", 6: "tv"}
IMAGES = 12


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Labels with crowds and an empty image, and results that are near, far, misnamed or tied in score."""
    root, random, labels, results = tmp_path_factory.mktemp("boxes"), np.random.default_rng(0), [], []
    for image in range(IMAGES):
        save(root / "val" / f"{image}.png", np.zeros((200, 200)))
        for category in random.choice(list(CATEGORIES), image % 4).tolist():
            box = [*random.uniform(0, 80, 2), *random.uniform(15, 120, 2)]
            shared = {"image_id": image, "category_id": category}
            crowd = int(len(labels) % 7 == 3)
            labels.append(shared | {"id": len(labels) + 1, "bbox": box, "area": box[2] * box[3], "iscrowd": crowd})
            for noise in (2, 9):
                moved = np.abs(box + random.normal(0, noise, 4)).tolist()
                results.append(shared | {"bbox": moved, "score": round(random.uniform(0.01, 1), 2)})
        results.append({"image_id": image, "category_id": 1, "bbox": [5, 5, 50, 50], "score": 0.3})
    document = {
        "info": {},
        "images": [{"id": image, "file_name": f"{image}.png"} for image in reversed(range(IMAGES))],
        "categories": [{"id": key, "name": name} for key, name in CATEGORIES.items()],
        "annotations": labels,
    }
    return write(root / "annotations/instances_val.json", document), document, results


def score(scene, classes, names=(), only=()):
    """Of a detector that gives the scene's results, and numbers the categories as `classes`."""
    path, document, results = scene

    def box(result):
        x, y, width, height = result["bbox"]
        index = classes[list(CATEGORIES).index(result["category_id"])]
        return {"index": index, "score": result["score"], "xmin": x, "ymin": y, "xmax": x + width, "ymax": y + height}

    def predict(images, most):
        return ({"boxes": [box(x) for x in results if x["image_id"] == int(image.stem)]} for image in images)

    return BoxScorer("", coco.read(path, document, None), only).score(Model("", "boxes", predict, names))


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        ((0, 1, 4, 5), ("person", "motorcycle", "???", "???", "dog", "tv")),
        ((0, 1, 2, 3), ("person", "motorcycle", "dog", "tv")),
        ((3, 2, 1, 0), ("tvmonitor", "Dog", "motorbike", "person")),
    ],
)
def test_every_numbering_of_the_categories_equals_pycocotools(scene, classes, names):
    expected = pycocotools_summary(scene[0], [dict(each) for each in scene[2]])
    assert 0.2 < expected[0] < 0.8
    assert list(score(scene, classes, names).coco.values()) == pytest.approx(expected, abs=1e-12)


def test_labels_that_do_not_fit_are_pointed_out(scene):
    assert "wrong order" in score(scene, (0, 1, 4, 5), tuple(CATEGORIES.values())).notes[0]
    lacking = score(scene, (0, 1, 2, 3), ("person", "motorcycle", "dog", "cup"))
    assert lacking.classes["tv"] == 0 and "no class for tv" in lacking.notes[-1]
    dogs = score(scene, (0, 1, 2, 3), tuple(CATEGORIES.values()), ["Dog"])
    assert dogs.coco["ap"] == pytest.approx(lacking.classes["dog"])


def test_a_draw_of_images_equals_pycocotools_on_copies_of_them(scene, tmp_path):
    _, document, tied = scene
    results = [each | {"score": each["score"] - number * 1e-5} for number, each in enumerate(tied)]
    drawn = np.random.default_rng(1).integers(IMAGES, size=IMAGES)

    def copies(entries):
        found = [x | {"image_id": new} for new, old in enumerate(drawn) for x in entries if x["image_id"] == old]
        return [each | {"id": number} for number, each in enumerate(found, 1)]

    path = write(tmp_path / "drawn.json", document | {"annotations": copies(document["annotations"])})
    expected = pycocotools_summary(path, copies(results))
    precision = AveragePrecision(document["annotations"], results, IMAGES, list(CATEGORIES), None)
    once, weighted = precision.weighted(np.array([[1] * IMAGES, np.bincount(drawn, minlength=IMAGES)]))
    assert once.mean() == pytest.approx(precision.summary["ap"]) != pytest.approx(expected[0])
    assert (weighted.mean(), weighted[0], weighted[5]) == pytest.approx(expected[:3])


@pytest.mark.parametrize(("confidence", "expected"), [(0.02, 1), (0.0, 0)])
def test_an_unsure_box_counts_and_no_box_is_zero(confidence, expected, tmp_path):
    net = Net(("N", 3, 8, 8))
    net.add("ReduceMean", axes=[2, 3], keepdims=0)
    nothing = net.add("MatMul", np.zeros((3, 1)))
    net.add("Unsqueeze", [2])
    boxes = net.add("Add", [[0.25, 0.1, 0.75, 0.5]])
    scores, count = net.add("Add", confidence, on=nothing), net.add("Squeeze", [1], on=nothing)
    net.outputs = [boxes, nothing, scores, count]
    save(tmp_path / "a.png", np.zeros((40, 100)))
    labels = {
        "images": [{"id": "a", "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "mouse"}],
        "annotations": [{"id": 0, "image_id": "a", "category_id": 1, "bbox": [10, 10, 40, 20]}],
    }
    data = write(tmp_path / "labels.json", labels)
    model, options = net.save(tmp_path / "m.onnx"), {"data": data, "report": tmp_path / "r", "speed": False} | RAW
    with pytest.raises(zoo.ZooError, match=r"does not name its classes.*--labels FILE"):
        zoo.evaluate(model, **options)
    (result,) = zoo.evaluate(model, labels=named(tmp_path, ["mouse"]), **options)["results"]
    assert values(result)["ap"] == pytest.approx(expected)
    assert any("found no box" in note for note in result["notes"]) == (not expected)


def test_the_trained_ssd_equals_litert_and_pycocotools_run_directly(shared):
    from ai_edge_litert.interpreter import Interpreter

    model, root = shared / "ssd_mobilenet_v1_coco_uint8.tflite", shared.parent / "data" / "coco"
    path, interpreter, results = root / "annotations/instances_val2017.json", Interpreter(str(model)), []
    interpreter.allocate_tensors()
    for image in json.loads(path.read_text())["images"]:
        pixels = Image.open(root / "val2017" / image["file_name"]).convert("RGB").resize((300, 300), Image.BILINEAR)
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.asarray(pixels)[None])
        interpreter.invoke()
        boxes, classes, scores = (interpreter.get_tensor(x["index"])[0] for x in interpreter.get_output_details()[:3])
        corners = boxes.clip(0, 1) * (image["height"], image["width"], image["height"], image["width"])
        for (top, left, bottom, right), index, confidence in zip(corners.tolist(), classes, scores, strict=True):
            found = {"bbox": [left, top, right - left, bottom - top], "score": float(confidence)}
            results.append(found | {"image_id": image["id"], "category_id": int(index) + 1})
    expected = pycocotools_summary(path, results)
    (result,) = zoo.evaluate(model, data=root, labels=shared / "labels" / "coco_labels.txt", speed=False)["results"]
    assert list(result["coco"].values()) == pytest.approx(expected, abs=1e-12)
