import numpy as np
import pytest

import zoo
from tests.validation.accuracy.scenes import RAW, class_folders, colour_classifier, values, write

# Tench, goldfish and toilet tissue are ImageNet's classes 0, 1 and 999.
IMAGENET = (0, 1, 999)


def evaluate(model, folders, tmp_path, **options):
    """Each folder has two pictures of its own colour. The last has a red one too, so 6 of 7 are right."""
    colours = (["red"] * 2, ["green"] * 2, ["blue", "blue", "red"])
    data = class_folders(tmp_path / "data", dict(zip(folders, colours, strict=True)))
    return zoo.evaluate(model, data=data, speed=False, **RAW, **options)["results"][0]


@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize(
    "folders",
    [
        ("n01440764", "n01443537", "n15075141"),
        ("Tench", "goldfish", "toilet_tissue"),
        ("0", "1", "999"),
        ("0001", "0002", "1000"),
    ],
)
def test_imagenet_folders_fit_models_with_and_without_a_background(folders, background, tmp_path):
    model = colour_classifier(tmp_path / "model.onnx", 1000 + background, np.add(IMAGENET, background))
    result = evaluate(model, folders, tmp_path)
    # The last class is second for a red picture.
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


def test_without_labels_the_sorted_order_is_assumed_and_said(tmp_path):
    result = evaluate(colour_classifier(tmp_path / "model.onnx", 3, (2, 1, 0)), ("red", "green", "blue"), tmp_path)
    assert values(result)["top1"] == 6 / 7 and "in sorted order" in result["notes"][1]


@pytest.mark.parametrize(
    ("count", "folders", "message"),
    [
        (1000, ("tench", "goldfish", "unicorn"), "no class for the folders unicorn"),
        (1000, ("tench", "goldfish", "crane"), "'crane' may be class 134 or 517"),
        (1000, ("tench", "goldfish", "Gold fish"), "are one class"),
        (1000, ("n01440764", "n01443537", "n99999999"), "n99999999 are not among"),
        (4, ("a", "b", "c"), "4 classes without names, and there are 3 folders"),
        (3, ("0", "1", "3"), "numbered 0 to 3"),
    ],
)
def test_folders_that_fit_no_class_are_refused(count, folders, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        evaluate(colour_classifier(tmp_path / "model.onnx", count), folders, tmp_path)


@pytest.mark.parametrize("name", ["0/cut.png", "0/phone.heic", "loose.png"])
def test_no_picture_drops_out_of_the_count(name, tmp_path):
    write(tmp_path / "data" / name, "not a picture")
    with pytest.raises(zoo.ZooError, match=name.rpartition("/")[2]):
        evaluate(colour_classifier(tmp_path / "model.onnx"), "012", tmp_path)


def test_answers_that_are_not_numbers_are_never_right(tmp_path):
    result = evaluate(colour_classifier(tmp_path / "model.onnx", 6, gain=np.nan), "012", tmp_path)
    assert values(result) == {"top1": 0, "top5": 0} and "as well as guessing" in result["notes"][-1]
