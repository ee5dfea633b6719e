import pytest

import zoo
from tests import support
from zoo._core.records import Card, Signature, TensorSpec
from zoo._inference.usage import Usage

PARTS = ("nose", "ear", "tail")


def test_gaps_as_in_coco(read):
    names = (support.ROOT / "manifests" / "labels" / "coco.txt").read_text("utf-8").splitlines()
    gaps = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
    used = [{"id": number, "name": name} for number, name in enumerate(names, 1) if number not in gaps]
    for count, task in ((90, "ssd"), (None, "detections")):
        found = read({"categories": used}, count, task)
        assert (len(found), found[0], found[12], found[89]) == (90, "person", "stop sign", "toothbrush")
    found = read({"categories": used}, 80, "classification")
    assert (found[0], found[11], found[79]) == ("person", "stop sign", "toothbrush")


def test_imagenet_numbered_from_one_leaves_room_for_the_background(read):
    found = read("\n".join(f"{number},class{number}" for number in range(1, 1001)), 1001)
    assert (found[1], found[1000]) == ("class1", "class1000")


@pytest.mark.parametrize("text", ["???\nnose\near\ntail", "0,__background__\n1,nose\n2,ear\n3,tail"])
@pytest.mark.parametrize(("count", "task"), [(3, "ssd"), (None, "detections")])
def test_a_detector_has_no_name_for_its_background(text, count, task, read):
    assert read(text, count, task) == PARTS


def test_heatmaps_take_a_category_s_keypoints(read):
    coco = {"categories": [{"id": 1, "name": "mouse", "keypoints": PARTS, "skeleton": [[1, 2]]}]}
    label_map = "item { id: 1 name: 'mouse' " + "".join(
        f"keypoints {{ id: {n} label: '{x}' }}" for n, x in enumerate(PARTS)
    )
    assert read(coco, 3, "heatmaps") == read(label_map + "}", 3, "heatmaps") == PARTS
    assert read(coco, 1, "ssd") == ("mouse",)


@pytest.mark.parametrize(
    ("task", "image", "outputs", "needed"),
    [
        ("classification", (1, 8, 8, 3), [(1, 1, 1, 5)], 5),
        ("heatmaps", (1, 3, 8, 8), [(1, 5, 4, 4)], 5),
        ("heatmaps", (1, 3, None, None), [(1, 5, None, None)], 5),
        ("heatmaps", (1, 8, 8, 3), [(1, 4, 4, 5)], 5),
        (None, (1, 9, 9, 3), [(1, 2, 2, 17), (1, 2, 2, 34), (1, 2, 2, 64)], 17),
        ("ssd", (1, 8, 8, 3), [(1, 9, 4), (1, 9, 6)], 5),
        ("multibox", (1, 8, 8, 3), [(1, 9, 4), (1, 9, 1)], 1),
    ],
)
def test_a_wrong_count_gives_both_counts(task, image, outputs, needed, tmp_path):
    signature = Signature(
        inputs=(TensorSpec(name="x", shape=image),),
        outputs=tuple(TensorSpec(name=f"y{n}", shape=shape) for n, shape in enumerate(outputs)),
    )
    (tmp_path / "two.txt").write_text("nose\near\n")
    with pytest.raises(zoo.ZooError, match=f"holds 2 labels, and the model needs {needed}"):
        Usage.parse(None, None, False, task, tmp_path / "two.txt").labels(signature, None)
    card = Card(model="", weights="", signature=signature, labels=("nose", "ear"))
    with pytest.raises(zoo.ZooError, match=f"carries 2 labels.* needs {needed}"):
        Usage.parse(None, None, False, task or "posenet", None).labels(signature, card)


@pytest.mark.parametrize(
    ("names", "count", "task"),
    [
        (("none", "helmet", "vest"), None, "detections"),
        (("+", "-", "="), 3, "ssd"),
        (("background", "cat", "dog"), None, "yolo"),
        (("N/A", "person", "bicycle"), 3, "detr"),
    ],
)
def test_a_first_class_is_not_taken_for_the_background(names, count, task, read):
    assert read(names, count, task) == read(dict(enumerate(names)), count, task) == names
