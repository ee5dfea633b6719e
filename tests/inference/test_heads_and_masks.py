"""YOLO and DETR heads, and masks. The expected values follow from each head's layout."""

import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.nets import Net, net_of
from zoo._inference.results.decoding import Decoder
from zoo.validation.parity.rules import agreement

SIDE, CELLS = 128, 16 * 16 + 8 * 8 + 4 * 4
IMAGE = np.zeros((128, 256, 3), np.uint8)
"""In its letterbox it is half as large, and starts at row 32."""
# Centre, size and the three classes' scores. The second overlaps the first, and the third is the same in another class.
ROWS = np.array([[64, 64, 40, 20, 0.9, 0, 0], [65, 64, 40, 20, 0.8, 0, 0], [64, 40, 40, 40, 0, 0.1, 0.6]])
EXPECTED = [(0, 0.9, 88, 44, 168, 84), (2, 0.6, 88, 0, 168, 56)]


def giving(path, *tables):
    net = Net([1, 3, SIDE, SIDE])
    net.add("ReduceMean", keepdims=0)
    zero = net.add("Mul", 0.0)
    net.outputs = [net.add("Add", np.asarray(table, "f")[None], on=zero) for table in tables]
    return net.save(path / "head.onnx")


def padded(rows, count):
    return np.vstack([np.tile([1, 1, 1, 1, *[0] * (rows.shape[1] - 4)], (count - len(rows), 1)), rows])


def undecoded():
    """YOLOX: the last three cells have stride 32, and are in row 3 and columns 1 to 3."""
    rows = np.insert(ROWS, 4, 1, axis=1)
    rows[:, :2], rows[:, 2:4] = rows[:, :2] / 32 - [[1, 3], [2, 3], [3, 3]], np.log(rows[:, 2:4] / 32)
    return padded(rows, CELLS)


WITH_OBJECTNESS = np.insert(ROWS / [1, 1, 1, 1, 0.9, 0.9, 0.9], 4, 0.9, axis=1)
HEADS = {
    "v8": ("yolo", padded(ROWS, CELLS).T),
    "v8 in TFLite": ("yolo", padded(ROWS, CELLS).T / np.c_[[SIDE] * 4 + [1] * 3]),
    "v8 with masks": ("yolo", np.vstack([padded(ROWS, CELLS).T, np.full((2, CELLS), 7)]), np.zeros((2, 32, 32))),
    "v8 transposed": ("yolov8", padded(ROWS, CELLS)),
    "v5": ("yolo", padded(WITH_OBJECTNESS, 3 * CELLS)),
    "v6": ("yolov5", padded(WITH_OBJECTNESS, CELLS)),
    "x": ("yolo", undecoded()),
    "v10": ("yolo", padded(np.array([[44, 20, 84, 60, 0.6, 2], [44, 54, 84, 74, 0.9, 0]]), 300)),
}


def boxes_of(model):
    found = model.predict(IMAGE)[0]["boxes"]
    return np.array([[box[key] for key in ("index", "score", "xmin", "ymin", "xmax", "ymax")] for box in found])


@pytest.mark.parametrize("kind", HEADS)
def test_yolo(kind, tmp_path):
    task, *tables = HEADS[kind]
    (tmp_path / "names.txt").write_text("cat\ndog\nrat\n")
    model = zoo.load(giving(tmp_path, *tables), task=task, mean=0, std=255, labels=tmp_path / "names.txt")
    assert boxes_of(model) == pytest.approx(np.array(EXPECTED), abs=0.02)


@pytest.mark.parametrize(
    ("table", "message"),
    [(padded(ROWS, CELLS), "--task yolov5 or --task yolov8"), (np.full((56, CELLS), 100), "for poses")],
)
def test_a_head_that_could_be_misread_is_refused(table, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(giving(tmp_path, table), task="yolo", mean=0, std=255).predict(IMAGE)


def test_detr(tmp_path):
    logits, boxes = np.log([[0.05, 0.05, 0.9], [0.1, 0.7, 0.2]]), [[0.5, 0.5, 1, 1], [0.5, 0.25, 0.25, 0.5]]
    model = zoo.load(giving(tmp_path, logits, boxes), task="detr", mean=0, std=255)
    assert boxes_of(model) == pytest.approx(np.array([[1, 0.7, 96, 0, 160, 64]]))


def colours():
    image = np.zeros((40, 80, 3), np.uint8)
    image[..., 0], image[10:30, 20:40], image[:, 60:] = 255, (0, 255, 0), (0, 0, 255)
    return image


def by_colour(path, *steps):
    """Its classes are red, green and blue, at half of the input's resolution."""
    net = net_of(["N", 3, 32, 32], "AveragePool", kernel_shape=[2, 2], strides=[2, 2])
    net.add("Mul", 10.0)
    for op, *others in steps:
        net.add(op, *others[:-1], **others[-1])
    return net.save(path / "colours.onnx")


@pytest.mark.parametrize("steps", [(), [("Softmax", {"axis": 1})], [("ArgMax", {"axis": 1, "keepdims": 0})]])
@pytest.mark.parametrize("rule", ["stretch", "letterbox"])
def test_masks_are_in_the_images_own_pixels(steps, rule, tmp_path):
    model = zoo.load(by_colour(tmp_path, *steps), task="segmentation", mean=0, std=255, resize=rule)
    (result,) = model.predict(colours())
    assert (result["classes"] == colours().argmax(axis=2)).mean() > 0.99
    assert [mask["index"] for mask in result["masks"]] == [0, 2, 1]
    blue = result["masks"][1]
    assert [blue[corner] for corner in ("xmin", "ymin", "xmax", "ymax")] == [60, 0, 80, 40]
    if rule == "stretch":  # Beside a letterbox's grey, its corners are rounded.
        assert blue["segmentation"] == {"size": [40, 80], "counts": [60 * 40, 20 * 40]} and blue["share"] == 0.25


def test_one_map_is_the_foreground_and_what_is_cropped_away_has_no_class(tmp_path):
    (tmp_path / "names.txt").write_text("leaf\n")
    source = by_colour(tmp_path, ("Gather", np.array([1]), {"axis": 1}), ("Sub", 5.0, {}))
    model = zoo.load(source, task="segmentation", mean=0, std=255, resize="crop", labels=tmp_path / "names.txt")
    (result,) = model.predict(colours())
    assert [mask["label"] for mask in result["masks"]] == ["background", "leaf"]
    assert (result["classes"][:, :20] == -1).all() and (result["classes"][12:28, 22:38] == 1).all()


def test_masks_are_drawn_and_printed(tmp_path):
    Image.fromarray(colours().repeat(4, 0).repeat(4, 1)).save(tmp_path / "a.png")
    options = ["--task", "segmentation", "--mean", 0, "--std", 255, "--draw", tmp_path / "drawn", "--json"]
    (result,) = support.cli("run", by_colour(tmp_path), tmp_path / "a.png", *options).json
    drawn = np.asarray(Image.open(result["drawn"]))
    assert "classes" not in result and len(result["masks"]) == 3
    assert drawn[5, 5].tolist() == [255, 0, 0] and drawn[20, 280].tolist() != [0, 0, 255]


def test_the_loss_of_a_small_mask_counts_as_much_as_a_large_one():
    maps = np.zeros((1, 20, 20, 3), "f")
    maps[..., 0], maps[:, :3, :3, 1] = 5, 10
    lost = maps * [1, 0, 1]
    decoder = Decoder("segmentation", (20, 20), False, [None])
    assert agreement.measure(decoder, [[maps]], [[maps + 0.1]]).score == 1
    found = agreement.measure(decoder, [[maps]], [[lost]])
    assert found.score == 0.5 and found.metrics["same_pixels"] > 0.97
