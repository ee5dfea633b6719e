"""zoo in the place of MARS: the same four arrays, in the files that its later stages read."""

import json
import shutil

import numpy as np
import pytest
import scipy.io
from PIL import Image

import zoo
from tests import support
from tests.nets import Net
from tests.pose.tracking import plain_mars, recordings

WIDTH, HEIGHT, FRAMES, PARTS, PATCH = 1024, 570, 50, 7, 20
KEYS = ("keypoints", "scores", "bbox", "bscores")
SCALING = {"mean": 128, "std": 128, "bgr": True}
# In levels, of which 21 is just under 0 and 234 just over 1. One level is 0.0047.
SCRIPT = [
    (60, 60, 120, 120, 0),  # Nothing has been found yet.
    (60, 70, 131, 122, 200),
    (90, 90, 200, 200, 1),  # Under the least confidence.
    (100, 100, 100, 100, 90),  # A point.
    (100, 50, 101, 200, 90),  # A line.
    (0, 0, 10, 10, 90),  # Beyond one corner, and then the other.
    (250, 240, 255, 255, 90),
    (22, 22, 22, 22, 90),  # No room to grow downwards.
    (0, 0, 255, 255, 2),
    (25, 150, 120, 230, 90),  # Nearer to the edges than its margin.
    (0, 0, 0, 0, 0),
]


def scripted_detector(path, channel):
    """Its best box and that box's score are written in five patches at the top of the frame, in one channel."""
    net = Net(("N", 299 * 299 * 3))
    places = [(299 + round((patch + 0.5) * PATCH * 299 / WIDTH)) * 3 + channel for patch in range(5)]
    net.add("Gather", np.array(places), axis=1)
    net.add("Mul", 128 / 255)
    levels = net.add("Add", 128 / 255)
    net.add("MatMul", np.eye(5)[:, [4, 4]] * (0.5, 1))
    scores = net.add("Reshape", [-1, 2, 1], name="Multibox/Sigmoid")
    net.add("MatMul", np.hstack([np.zeros((5, 4)), 1.2 * np.eye(5, 4)]), on=levels)
    net.add("Sub", 0.1)
    net.outputs = [net.add("Reshape", [-1, 2, 4], name="predicted_locations"), scores]
    return net.save(path)


def pose_model(path):
    net = Net(("N", 256, 256, 3))
    net.add("Transpose", perm=[0, 3, 1, 2])
    net.add("Conv", np.random.default_rng(1).normal(0, 0.02, (PARTS, 3, 4, 4)), [0.4] * PARTS, strides=[4, 4])
    net.add("Add", np.random.default_rng(2).normal(0, 0.02, (PARTS, 64, 64)))  # Or a tiny crop would give plateaus.
    net.add("Transpose", perm=[0, 2, 3, 1], name="output_heatmaps")
    return net.save(path)


def frames():
    random = np.random.default_rng(0)
    for number in range(FRAMES):
        noise = Image.fromarray(random.integers(0, 256, (HEIGHT // 10, WIDTH // 10, 3), np.uint8))
        frame = np.array(noise.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))
        for mouse, colour in enumerate((2, 1)):
            low = random.integers(0, 170, 2)
            drawn = (*low, *(low + random.integers(10, 85, 2)), random.choice([0, 100, 150, 200, 250]))
            levels = SCRIPT[number] if mouse == 0 and number < len(SCRIPT) else drawn
            frame[:PATCH, : 5 * PATCH, colour] = np.repeat(levels, PATCH)
        yield frame


@pytest.fixture(scope="module")
def mars(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mars")
    detectors = [scripted_detector(folder / f"{mouse}.onnx", mouse) for mouse in (0, 1)]
    return recordings.film(folder / "Mouse7_Top.avi", frames()), detectors, pose_model(folder / "pose.onnx")


@pytest.fixture(scope="module")
def expected(mars):
    return plain_mars.track(*mars)


def assert_equal(ours, expected):
    for key in KEYS:
        assert np.shape(ours[key]) == expected[key].shape
        np.testing.assert_allclose(ours[key], expected[key], rtol=0, atol=1e-6, err_msg=key)


def arrays(rows):
    rows = list(rows)
    return {key: [row[key] for row in rows] for key in KEYS}


def test_the_video_holds_the_hard_cases(expected):
    boxes, scores = expected["bbox"][:, 0], expected["bscores"][:, 0]
    assert boxes[0].tolist() == [0.01, 0.01, 0.02, 0.02] and scores[0] == 0.0001 and scores[2] == scores[1]
    assert ((boxes[:, 2:] - boxes[:, :2]) < 0.007).sum() >= 8 and (boxes == 0).any() and (boxes == 1).any()
    by_corners = np.diff(np.rint(expected["bbox"][..., ::2] * WIDTH))
    assert (by_corners != np.rint(np.diff(expected["bbox"][..., ::2]) * WIDTH)).sum() > 10


@pytest.mark.parametrize("batch", [1, 4])
def test_all_four_arrays_equal_the_plain_implementations(batch, mars, expected, tmp_path):
    assert_equal(arrays(zoo.track(*mars, batch=batch, layout="mars", out=tmp_path)), expected)


@pytest.mark.parametrize("bgr", [True, False])
def test_colour_order_follows_the_card(bgr, mars, expected, tmp_path):
    pose = support.convert(mars[2], "onnx", tmp_path, mean=128, std=128, bgr=bgr).folder
    points = arrays(zoo.track(mars[0], mars[1], pose, frames=":4", **SCALING))["keypoints"]
    assert np.allclose(np.array(points)[3], expected["keypoints"][3]) == bgr


def test_models_without_a_card_are_not_taken_for_mars(mars, expected, tmp_path):
    video, detectors, pose = mars
    with pytest.raises(zoo.ZooError, match=r"0\.onnx does not say .* --mean and --std.* --layout mars"):
        zoo.track(*mars)
    with pytest.raises(zoo.ZooError, match="Give --mean and --std"):
        zoo.track(*mars, bgr=True)
    converted = [support.convert(path, "onnx", tmp_path / path.stem, **SCALING).folder for path in (*detectors, pose)]
    with pytest.raises(zoo.ZooError, match=r"pose\.onnx does not say"):
        zoo.track(video, converted[:2], pose)
    rows = list(zoo.track(video, converted[:2], converted[2], frames=":4"))
    assert_equal(arrays(rows[3:]), {key: values[3:4] for key, values in expected.items()})
    assert not rows[0]["found"][0] and np.isnan(rows[0]["keypoints"][0]).all()
    with pytest.raises(zoo.ZooError, match="Leave out --mean"):
        zoo.track(video, converted[:2], converted[2], std=255)


def test_another_scaling_is_another_result(mars, tmp_path):
    def status(**scaling):
        out = tmp_path / "out"
        return zoo.track_all(*mars, frames=":2", out=out, **scaling)["videos"][0]["status"]

    assert [status(**SCALING), status(**SCALING)] == ["tracked", "skipped"]
    stored = (tmp_path / "out" / "Mouse7_Top_pose.json").read_text()
    zoo.track_all(*mars, frames=":2", out=tmp_path / "other", mean=0, std=255)
    other = json.loads((tmp_path / "other" / "Mouse7_Top_pose.json").read_text())
    assert other["zoo"]["scaling"] == "--mean 0 --std 255" and other["bbox"] != json.loads(stored)["bbox"]


@pytest.mark.parametrize(("kind", "version"), [(201, 3), (201, 5), (200, 3), (2, 3)])
def test_only_a_jpeg_seq_comes_red_first(kind, version, models, tmp_path):
    """The first detector looks at its last channel: red if blue comes first, and else blue."""
    frame = np.zeros((120, 160, 3), np.uint8)
    frame[20:50, 20:50, 0] = frame[70:100, 110:140, 2] = 255
    path = recordings.seq(tmp_path / "a.seq", [frame], kind, version=version)
    (row,) = zoo.track(path, models[0][:1], models[1])
    centre = np.reshape(row["bbox"], (2, 2)).mean(axis=0) * (160, 120)
    assert centre == pytest.approx((125, 85) if kind == 201 else (35, 35), abs=10)


def test_a_model_of_the_other_view_is_refused(mars, tmp_path):
    video = recordings.film(tmp_path / "Mouse7_Front.avi", [np.zeros((32, 32, 3), np.uint8)])
    with pytest.raises(zoo.ZooError, match="front view, for which MARS has 11 parts"):
        zoo.track_all(video, *mars[1:], layout="mars")


def test_the_layout(mars, expected, tmp_path):
    (tmp_path / "day1").mkdir()
    video = shutil.copy(mars[0], tmp_path / "day1")
    recordings.film(tmp_path / "day1" / "Mouse7_Front.avi", [np.zeros((32, 32, 3), np.uint8)] * 2)
    models = ("--detector", mars[1][0], "--detector", mars[1][1], "--pose", mars[2])
    assert support.cli("track", tmp_path, *models, "--layout", "mars", "--view", "top").returncode == 0
    folder = tmp_path / "day1" / "output_v1_8" / "Mouse7"
    assert {path.name for path in folder.iterdir()} == {"Mouse7_pose_top_v1_8.json", "Mouse7_pose_top_v1_8.mat"}
    stored = json.loads((folder / "Mouse7_pose_top_v1_8.json").read_text())
    assert_equal(stored, expected)
    assert_equal(scipy.io.loadmat(folder / "Mouse7_pose_top_v1_8.mat"), expected)
    assert stored["zoo"]["parts"][::6] == ["nose", "tail base"]
    assert zoo.track_all(video, *mars[1:], layout="mars")["videos"][0]["status"] == "skipped"


@pytest.mark.parametrize(
    ("name", "written"),
    [("a_b_Top_J85.seq", "a_b/a_b_pose_top"), ("a_t.seq", "a/a_pose_top"), ("a_s.seq", "a/a_pose_front")],
)
def test_names_that_mars_knows(name, written, models, tmp_path):
    zoo.track_all(recordings.seq(tmp_path / name, [np.zeros((32, 32, 3), np.uint8)]), *models, layout="mars")
    assert (tmp_path / "output_v1_8" / f"{written}_v1_8.mat").is_file()


def test_what_mars_would_misread_is_refused(lab, tmp_path):
    with pytest.raises(zoo.ZooError, match="must end in _Top"):
        zoo.track_all(*lab, layout="mars", out=tmp_path)
    with pytest.raises(zoo.ZooError, match="these capitals"):
        zoo.track_all(shutil.copy(lab[0], tmp_path / "a_top.mkv"), *lab[1:], layout="mars")
    with pytest.raises(zoo.ZooError, match="whole video"):
        zoo.track_all(*lab, layout="mars", frames="2:5", out=tmp_path)
