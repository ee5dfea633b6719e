import numpy as np
import pytest

import zoo
from tests import support
from tests.pose.tracking import mice
from tests.validation.accuracy import scenes
from tests.validation.accuracy.scenes import PARTS, RAW, dot_finder, named, project, save, table, values, write
from zoo.validation.accuracy.labelled import read_poses
from zoo.validation.accuracy.poses import PoseScorer
from zoo.validation.accuracy.scoring import Model

OFFSETS = [(3, 4), (0, 1), (-6, 8)]  # 5, 1 and 10 pixels.


def evaluate(model, data, **options):
    return zoo.evaluate(model, data=data, speed=False, task="heatmaps", **RAW, **options)["results"][0]


def test_pixel_error_goes_by_the_parts_names(tmp_path):
    offsets = np.tile(np.array(OFFSETS, float), (8, 1, 1))
    offsets[:4, 2] = np.nan
    project(tmp_path, offsets)
    labels = write(tmp_path / "parts.txt", "Tail\nNOSE\nleft_ear\n")
    model = dot_finder(tmp_path / "model.onnx", (2, 0, 1))
    result = evaluate(model, tmp_path, labels=labels, margin="none", within=4)
    assert values(result) == {"mean_error": 88 / 20, "median_error": 5, "share_within": 0.4, "share_missed": 0}
    by_part = {part: (each["mean"], each["points"]) for part, each in result["parts"].items()}
    assert by_part == {"nose": (5, 8), "left ear": (1, 8), "tail": (10, 4)}
    assert result["worst"][0] == {"picture": "day1/img4.png", "description": "mean 5.3 px, tail 10.0 px"}
    assert values(evaluate(model, tmp_path, labels=labels, margin="none", frames=":4"))["mean_error"] == 3
    write(labels, "tail\nsnout\nleft ear\n")
    with pytest.raises(zoo.ZooError, match=r'no single part named nose.*--only "left ear,tail"'):
        evaluate(model, tmp_path, labels=labels, margin="none")
    assert values(evaluate(model, tmp_path, labels=labels, margin="none", only="left ear,tail"))["mean_error"] == 4


def test_a_model_that_gives_no_numbers_has_missed_everything(tmp_path):
    project(tmp_path)
    result = evaluate(dot_finder(tmp_path / "model.onnx", gain=np.nan), tmp_path, labels=named(tmp_path), margin="none")
    assert values(result) == {"mean_error": None, "median_error": None, "share_within": 0, "share_missed": 1}


def test_the_crop_and_the_parts_names_are_asked_for(tmp_path):
    model, labels = dot_finder(tmp_path / "model.onnx"), named(tmp_path)
    # The labels span 24x8 pixels, so a crop is 64x48. The lamp outshines the dots in the whole image.
    pixels, points = np.zeros((200, 300, 3)), np.array([[100, 90], [124, 98], [110, 95]])
    pixels[points[:, 1], points[:, 0], range(3)], pixels[:20, :20] = 200, 255
    save(tmp_path / "a.png", pixels)
    data = write(tmp_path / "labels.csv", table({"a.png": points}))
    with pytest.raises(zoo.ZooError, match=r"--margin PIXELS.*--margin none"):
        evaluate(model, data, labels=labels)
    with pytest.raises(zoo.ZooError, match=r"does not name its parts.*--labels FILE"):
        evaluate(model, data, margin=20)
    result = evaluate(model, data, labels=labels, margin=20)
    assert values(result)["mean_error"] == pytest.approx(np.hypot(0.5, 0.5))
    assert result["crop_margin"] == 20 and "cut around the labels" in result["notes"][1]
    assert values(evaluate(model, data, labels=labels, margin="none"))["mean_error"] > 100


def test_a_largest_loss_asks_for_the_crop_too(tmp_path):
    project(tmp_path, (3, 4))
    model, limit = dot_finder(tmp_path / "model.onnx"), {"data": tmp_path, "max_loss": "1px"}
    usage = {"task": "heatmaps", "labels": named(tmp_path)} | RAW
    with pytest.raises(zoo.ZooError, match="--margin none"):
        support.convert(model, "onnx", precision="fp16", **limit, **usage)
    build = support.convert(model, "onnx", precision="fp16", margin="none", **limit, **usage)
    assert build.parity["results"][0]["accuracy"]["baseline_value"] == 5
    with pytest.raises(zoo.ZooError, match="--margin none"):
        zoo.tune(support.convert(model, "onnx", tmp_path / "fp32", **usage).folder, **limit)


def test_a_larger_error_and_a_missed_point_are_both_losses(tmp_path):
    project(tmp_path, (3, 4))
    models = dot_finder(tmp_path / "good.onnx"), dot_finder(tmp_path / "mixed.onnx", (1, 0, 2))
    options = {"data": tmp_path, "speed": False, "task": "heatmaps", "only": "tail", "margin": "none"} | RAW
    options["labels"] = named(tmp_path)
    assert zoo.evaluate(*models, max_loss="10%", **options)["losses"][0]["limit"] == 0.5
    with pytest.raises(zoo.CheckFailed, match=r"mean error goes from 5.00 px to 1\d.* where 2.00 px is allowed"):
        zoo.evaluate(*models, max_loss="2px", **options | {"only": None})
    with pytest.raises(zoo.CheckFailed, match="It misses 8 keypoints"):
        blind = dot_finder(tmp_path / "blind.onnx", gain=[np.nan, 1, 1])
        zoo.evaluate(models[0], blind, max_loss="2px", **options | {"only": None})


def two_animals(tmp_path, predicted, animals=()):
    """Two frames in which one animal is at (10, 10) and the other at (40, 50), 50 pixels away."""
    for name in "ab":
        save(tmp_path / f"{name}.png", np.zeros((60, 60)))
    rows = dict.fromkeys(("a.png", "b.png"), (10, 10, 40, 50))
    labels = read_poses([write(tmp_path / "labels.csv", table(rows, ["nose"], ["black", "white"]))])

    def predict(images, most):
        for poses in predicted:
            yield {"poses": [{"score": s, "keypoints": [{"x": x, "y": y, "score": s}]} for x, y, s in poses]}

    scorer = PoseScorer("", labels, None, only=(), within=5, crop=None, bit_depth=None)
    return scorer.score(Model("", "poses", predict, ("nose",), 1, animals))


def test_animals_are_paired_once_so_that_a_swap_is_an_error(tmp_path):
    black, white = (10, 10, 1), (40, 50, 1)
    for animals, error in [(("White", "black"), 0), (("black", "white"), 50)]:
        assert two_animals(tmp_path, [[white, black]] * 2, animals).figures["mean_error"].value == error
    swapping = two_animals(tmp_path, [[white, black], [black, white]], ("white", "black"))
    assert swapping.figures["mean_error"].value == 25 and "In 1 of 2 frames" in swapping.notes[-1]
    with pytest.raises(zoo.ZooError, match='--animals "one=NAME,two=NAME"'):
        two_animals(tmp_path, [[white, black]] * 2, ("one", "two"))


def test_a_model_gains_nothing_by_guessing_often_or_by_giving_up(tmp_path):
    guessing = [(10, 10, 0.9), (40, 20, 0.8), (40, 50, 0.1)]
    score = two_animals(tmp_path, [guessing, []])
    found = {name: figure.value for name, figure in score.figures.items()}
    assert found == {"mean_error": 15, "median_error": 15, "share_within": 0.25, "share_missed": 0.5}


def test_keypoint_ap_equals_pycocotools(tmp_path):
    random = np.random.default_rng(0)
    _, labels = project(tmp_path, random.normal(0, 2, (8, 3, 2)))
    annotations = [
        {"id": n + 1, "image_id": n, "category_id": 3, "keypoints": [v for x, y in labels[n] for v in (x, y, 2)]}
        | {"num_keypoints": 3, "bbox": [5, 5, 50, 40], "area": 1500, "iscrowd": 0}
        for n in range(1, 8)
    ]
    document = {
        "info": {},
        "images": [{"id": n, "file_name": f"labeled-data/day1/img{n}.png"} for n in range(8)],
        "categories": [{"id": 3, "name": "mouse", "keypoints": PARTS}],
        "annotations": annotations,
    }
    path = write(tmp_path / "keypoints.json", document)
    results = [
        {
            "image_id": n,
            "category_id": 3,
            "score": 1,
            "keypoints": [v for x, y in scenes.dots(n) + 0.5 for v in (x, y, 1)],
        }
        for n in range(8)
    ]
    expected = scenes.pycocotools_summary(path, results, "keypoints", [0.072] * 3)
    assert 0.2 < expected[0] < 0.9
    result = evaluate(dot_finder(tmp_path / "model.onnx"), path, labels=named(tmp_path), margin="none")
    assert list(result["coco"].values()) == pytest.approx(expected, abs=1e-12)


def test_a_pipeline_has_the_error_of_its_tracking_and_misses_what_it_does_not_detect(tmp_path):
    frames = range(mice.HIDDEN[1] - 2, mice.HIDDEN[1] + 1)
    labels = np.array([[[mice.nose(frame, mouse)] for mouse in (1, 0)] for frame in frames], float)
    for frame in frames:
        save(tmp_path / "frames" / f"{frame}.png", mice.image(frame))
    rows = {f"frames/{frame}.png": points for frame, points in zip(frames, labels, strict=True)}
    data = write(tmp_path / "labels.csv", table(rows, ["nose"], ["green", "red"]))
    detectors = [mice.detector(tmp_path / f"{name}.onnx", channel) for channel, name in enumerate(("red", "green"))]
    pose = mice.pose(tmp_path / "pose.onnx")
    text = 'format_version = 1\nparts = ["nose", "body"]\n[pose]\nmodel = "pose.onnx"\n'
    text += "".join(f'[[animals]]\nname = "{path.stem}"\ndetector = "{path.name}"\n' for path in detectors)
    (result,) = zoo.evaluate(write(tmp_path / "pipeline.toml", text), data=data, speed=False)["results"]
    tracked = np.array([row["keypoints"] for row in zoo.track(tmp_path / "frames", detectors, pose)])[:, ::-1, :, 0]
    apart = np.delete(np.linalg.norm(tracked - labels[:, :, 0], axis=2).ravel(), 4)
    assert values(result)["mean_error"] == pytest.approx(apart.mean()) and apart.max() < 3
    assert result["parts"]["nose"]["missed"] == 1
    write(data, table(rows, ["nose"], ["b", "a"]))
    (told,) = zoo.evaluate(tmp_path / "pipeline.toml", data=data, animals="red=a, green=b", speed=False)["results"]
    assert told["figures"] == result["figures"]
