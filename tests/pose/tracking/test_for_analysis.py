"""Ranges of frames, names, DeepLabCut's table, the annotated video, and calibrating on a video."""

import json

import numpy as np
import pandas as pd
import pytest

import zoo
from tests import support
from tests.pose.tracking import recordings
from tests.pose.tracking.mice import FRAMES, HIDDEN, assert_same, image, nose


@pytest.fixture
def pipeline(models, tmp_path):
    def write(*animals):
        lines = ["format_version = 1", 'parts = ["nose", "=body"]', 'skeleton = [["nose", "=body"]]']
        lines += ["[pose]", f"model = '{models[1]}'"]
        for name, detector in zip(animals, models[0], strict=False):
            lines += ["[[animals]]", f'name = "{name}"', f"detector = '{detector}'"]
        (tmp_path / "pipeline.toml").write_text("\n".join(lines))
        return tmp_path / "pipeline.toml"

    return write


def test_a_range_keeps_its_numbers_and_times(lab, tmp_path):
    whole, tracking = list(zoo.track(*lab)), zoo.track(*lab, frames="3:6", out=tmp_path)
    assert_same(rows := list(tracking), whole[3:6])
    assert [(row["frame"], row["time"]) for row in rows] == [(3, 0.3), (4, 0.4), (5, 0.5)]
    stored = json.loads(tracking.files["json"].read_text())
    assert stored["zoo"]["first_frame"] == 3 and stored["timestamps"] == [0.3, 0.4, 0.5]
    assert pd.read_csv(tracking.files["csv"])["frame"].unique().tolist() == [3, 4, 5]


@pytest.mark.parametrize(("frames", "said"), [("5:5", "no frame"), ("99:", "no frames from 99"), ("a-b", "A:B")])
def test_a_range_without_frames(frames, said, lab):
    with pytest.raises(zoo.ZooError, match=said):
        list(zoo.track(*lab, frames=frames))


@pytest.mark.parametrize("animals", [("black",), ("black", "white")])
def test_deeplabcuts_own_call_reads_the_table(animals, lab, pipeline, tmp_path):
    tracking = zoo.track(lab[0], pipeline=pipeline(*animals), out=tmp_path, deeplabcut=True)
    rows = list(tracking)
    table = pd.read_csv(tracking.files["dlc.csv"], index_col=0, header=list(range(2 + len(animals))))
    levels = ["scorer", *["individuals"] * (len(animals) - 1), "bodyparts", "coords"]
    assert table.columns.names == levels and table.index.tolist() == list(range(FRAMES))
    black = table["zoo"]["black"] if len(animals) > 1 else table["zoo"]
    expected = [[*np.array(row["keypoints"])[0, :, 0], row["scores"][0][0]] for row in rows]
    np.testing.assert_allclose(black["nose"][["x", "y", "likelihood"]], expected, rtol=1e-6)
    assert table.index[table.isna().any(axis=1)].tolist() == (list(HIDDEN) if len(animals) > 1 else [])
    own = pd.read_csv(tracking.files["csv"])
    assert own["animal"].unique().tolist() == list(animals) and own["part"].unique().tolist() == ["nose", "'=body"]


def test_points_under_the_cut_off_are_not_drawn(lab, pipeline, tmp_path):
    def change_at_the_nose(min_score):
        out = tmp_path / str(min_score)
        zoo.track_all(lab[0], pipeline=pipeline("black"), out=out, annotate=True, min_score=min_score)
        (x, y), drawn = nose(3, 0), recordings.played(out / "mice_pose.mp4")[0][3]
        return np.abs(drawn.astype(int) - image(3))[y - 1 : y + 2, x - 1 : x + 2].mean()

    assert change_at_the_nose(1.0) < 30 < change_at_the_nose(0.1)


@pytest.mark.parametrize(
    ("network", "said"), [("pose", "26 crops around the animals"), ("detector", "14 whole frames")]
)
def test_calibrating_on_a_video(network, said, lab, pipeline, tmp_path):
    source = lab[2] if network == "pose" else lab[1][0]
    options = {"precision": "int8", "calibration": lab[0], "mean": 128, "std": 128, "bgr": True}
    with pytest.raises(zoo.ZooError, match="Give --pipeline"):
        support.convert(source, "onnx", tmp_path / "out", **options)
    build = support.convert(source, "onnx", tmp_path / "out", pipeline=pipeline("black", "white"), **options)
    assert f"Calibrated on {said}" in json.dumps([build.manifest, build.parity])
