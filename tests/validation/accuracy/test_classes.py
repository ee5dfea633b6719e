import numpy as np
import pytest

import zoo
from tests.support import ROOT
from tests.validation.accuracy.scenes import RAW, class_folders, colour_classifier, named, values, write

# Tench, goldfish and toilet tissue are ImageNet's classes 0, 1 and 999.
IMAGENET = (0, 1, 999)
NAMES = (ROOT / "manifests/labels/imagenet.txt").read_text("utf-8").splitlines()


def evaluate(model, folders, tmp_path, **options):
    """Each folder has two images of its own colour. The last has a red one too, so 6 of 7 are right."""
    colours = (["red"] * 2, ["green"] * 2, ["blue", "blue", "red"])
    data = class_folders(tmp_path / "data", dict(zip(folders, colours, strict=True)))
    return zoo.evaluate(model, data=data, speed=False, **RAW, **options)["results"][0]


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize(
    "folders",
    [
        ("n01440764", "n01443537", "n15075141"),
        ("Tench", "goldfish", "toilet_tissue"),
        ("0001", "0002", "1000"),
    ],
)
def test_imagenet_folders_fit_models_with_and_without_a_background(folders, background, tmp_path):
    model = colour_classifier(tmp_path / "model.onnx", 1000 + background, np.add(IMAGENET, background))
    result = evaluate(model, folders, tmp_path, labels=named(tmp_path, ["background"] * background + NAMES))
    # The last class is second for a red image.
    assert values(result) == {"top1": 6 / 7, "top5": 1}
    assert result["classes"] == dict(zip(folders, (1, 1, 2 / 3), strict=True))


@pytest.mark.parametrize("folders", [("tench", "GOLD FISH", "toilet paper"), ("n01440764", "n01443537", "n15075141")])
def test_a_models_own_labels_decide_its_order(folders, tmp_path):
    labels = write(tmp_path / "labels.txt", '"toilet tissue, toilet paper"\ntench\ngoldfish\n')
    result = evaluate(colour_classifier(tmp_path / "model.onnx", 3, (1, 2, 0)), folders, tmp_path, labels=labels)
    assert values(result) == {"top1": 6 / 7}
    assert result["worst"] == [
        {"picture": f"{folders[2]}/2.png", "description": "toilet tissue, toilet paper: taken for tench (1.00)"}
    ]


@pytest.mark.parametrize(
    ("count", "outputs", "folders"),
    [
        (3, (2, 1, 0), ("red", "green", "blue")),
        (1000, IMAGENET, ("n01440764", "n01443537", "n15075141")),
        (1001, (1, 2, 1000), ("0", "1", "999")),  # From 0, or from after a background.
        (1000, (1, 2, 3), ("1", "2", "3")),  # From 0, or from 1.
        (5, (0, 1, 2), ("1", "2", "3")),
    ],
)
def test_a_numbering_that_nothing_states_is_asked_for(count, outputs, folders, tmp_path):
    model = colour_classifier(tmp_path / "model.onnx", count, outputs)
    with pytest.raises(zoo.ZooError, match="with --labels FILE"):
        evaluate(model, folders, tmp_path)
    names = [dict(zip(outputs, folders, strict=True)).get(output, f"other {output}") for output in range(count)]
    assert values(evaluate(model, folders, tmp_path, labels=named(tmp_path, names)))["top1"] == 6 / 7


def test_numbers_that_sort_otherwise_as_text_are_asked_for(tmp_path):
    data = class_folders(tmp_path / "data", {str(number): ["red"] for number in range(11)})
    with pytest.raises(zoo.ZooError, match="in more than one way"):
        zoo.evaluate(colour_classifier(tmp_path / "model.onnx", 11), data=data, speed=False, **RAW)


@pytest.mark.parametrize("folders", ["012", "123"])
def test_numbers_that_fit_in_one_way_need_no_labels(folders, tmp_path):
    assert values(evaluate(colour_classifier(tmp_path / "model.onnx"), folders, tmp_path))["top1"] == 6 / 7


@pytest.mark.parametrize(
    ("count", "folders", "message"),
    [
        (1000, ("tench", "goldfish", "unicorn"), "no class for the folders unicorn"),
        (1000, ("tench", "goldfish", "crane"), "'crane' may be class 134 or 517"),
        (1000, ("tench", "goldfish", "Gold fish"), "are one class"),
        (1000, ("n01440764", "n01443537", "n99999999"), "n99999999 are not among"),
        (3, ("0", "1", "3"), "numbered 0 to 3"),
    ],
)
def test_folders_that_fit_no_class_are_refused(count, folders, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        labels = named(tmp_path, NAMES[:count])
        evaluate(colour_classifier(tmp_path / "model.onnx", count), folders, tmp_path, labels=labels)


@pytest.mark.parametrize("name", ["0/cut.png", "0/phone.heic", "loose.png"])
def test_no_image_drops_out_of_the_count(name, tmp_path):
    write(tmp_path / "data" / name, "not an image")
    with pytest.raises(zoo.ZooError, match=name.rpartition("/")[2]):
        evaluate(colour_classifier(tmp_path / "model.onnx"), "012", tmp_path)


def test_scores_that_are_not_numbers_are_never_right(tmp_path):
    result = evaluate(colour_classifier(tmp_path / "model.onnx", 6, gain=np.nan), "012", tmp_path)
    assert values(result) == {"top1": 0, "top5": 0} and "as well as guessing" in result["notes"][-1]
