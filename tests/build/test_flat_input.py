"""The lab's detector as it comes: a frozen graph with no card, whose input is a flattened image."""

import numpy as np
import pytest

import zoo
from tests import support
from tests.nets import net_of
from tests.pose.tracking.mice import image, nose, pose, write_video

SCALING = {"mean": 128, "std": 128, "bgr": True}


def detector(tf, _):
    """Each of 23 x 23 cells is as confident as it is red. Blue comes first, as in MARS."""
    images = tf.reshape(tf.placeholder(tf.float32, [None, 268203], "images"), [-1, 299, 299, 3])
    red = tf.reshape(tf.nn.avg_pool2d(images[..., 2:], 13, 13, "VALID"), [-1, 23 * 23, 1])
    centres = (np.indices((23, 23)).reshape(2, -1).T[:, ::-1] + 0.5) / 23
    tf.add(0.001 * red, np.hstack([centres - 0.1, centres + 0.1]).astype("f"), "predicted_locations")
    tf.sigmoid(4 * red, "Multibox/Sigmoid")


def test_it_converts_and_then_runs_and_tracks_alike(tmp_path):
    bare = support.frozen(tmp_path / "detector.pb", detector)
    build = support.convert(bare, "onnx", **SCALING)
    assert support.statuses(build.parity) == {"pass"}
    converted, video, poses = build.artifacts["onnx"], write_video(tmp_path / "v.mkv"), pose(tmp_path / "pose.onnx")
    theirs, ours = list(zoo.track(video, [bare], poses, **SCALING)), list(zoo.track(video, [converted], poses))
    for key in ("keypoints", "scores", "bbox", "bscores"):
        np.testing.assert_allclose([row[key] for row in ours], [row[key] for row in theirs], atol=1e-4)
    for model in (zoo.load(bare, **SCALING), zoo.load(converted)):
        (box,), (x, y) = model.predict(image(3))[0]["boxes"], nose(3, 0)
        assert box["xmin"] < x < box["xmax"] and box["ymin"] < y < box["ymax"]


def test_the_channel_order_of_mars_is_pointed_out(tmp_path):
    build = support.convert(support.frozen(tmp_path / "detector.pb", detector), "pb", mean=128, std=128)
    assert any("give --bgr" in note for note in build.manifest["notes"])


def test_a_vector_of_features_is_no_image(tmp_path):
    assert zoo.load(net_of([1, 768], "Relu").save(tmp_path / "features.onnx")).info["task"] is None
    with pytest.raises(zoo.ZooError, match="Leave them out"):
        zoo.load(net_of([1, 100], "Relu").save(tmp_path / "vector.onnx"), **SCALING)
