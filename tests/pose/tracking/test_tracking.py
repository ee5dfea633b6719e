"""Two coloured squares with a white nose, and small models that find them."""

import itertools
import json

import av
import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.pose.tracking.mice import FRAMES, HIDDEN, assert_same, assert_stored, image, nose, write_video


@pytest.fixture(scope="module")
def tracked(lab):
    return list(zoo.track(*lab))


def assert_finds_the_noses(rows):
    assert [row["frame"] for row in rows] == list(range(FRAMES))
    for row, mouse in itertools.product(rows, (0, 1)):
        if mouse == 0 or row["frame"] not in HIDDEN:
            assert np.array(row["keypoints"])[mouse, :, 0] == pytest.approx(nose(row["frame"], mouse), abs=2)


def test_known_positions(tracked):
    assert_finds_the_noses(tracked)
    assert [row["frame"] for row in tracked if not row["found"][1]] == list(HIDDEN)


def test_a_folder_of_frames_in_batches_on_other_formats(lab, tracked, tmp_path):
    for frame in range(FRAMES):
        Image.fromarray(image(frame)).save(tmp_path / f"frame{frame}.png")
    first, second, model = (
        support.convert(s, t).artifacts[t] for s, t in zip([*lab[1], lab[2]], ("pb", "openvino", "tflite"), strict=True)
    )
    assert_finds_the_noses(list(zoo.track(tmp_path, [first, second], model, batch=4)))
    assert_same(zoo.track(tmp_path, lab[1], lab[2], batch=4), tracked)


def test_detect_every_follows_and_detects_again_when_lost(lab):
    rows = list(zoo.track(*lab, detect_every=5))
    assert_finds_the_noses(rows)
    assert [[row["frame"] for row in rows if row["detected"][mouse]] for mouse in (0, 1)] == [
        [0, 5, 10],
        [0, 1, 6, 7, 12],
    ]


@pytest.mark.parametrize("every", [1, 5])
def test_an_interrupted_run_resumes(every, lab, tmp_path):
    first = zoo.track(*lab, out=tmp_path, detect_every=every)
    assert len(list(itertools.islice(first, 7))) == 7
    first.close()
    with (tmp_path / "mice_pose.unfinished.jsonl").open("a") as journal:
        journal.write('{"row": {"fra')
    with pytest.raises(zoo.ZooError, match="--restart"):
        next(zoo.track(*lab, out=tmp_path, detect_every=3))
    second = zoo.track(*lab, out=tmp_path, detect_every=every)
    assert_same(second, zoo.track(*lab, detect_every=every))
    assert second.notes == ["Resumed after 7 frames."] and {path.name for path in tmp_path.iterdir()} == {
        "mice_pose.json",
        "mice_pose.csv",
    }


def test_the_labs_files(lab, tracked, tmp_path):
    done = support.cli(
        "track",
        lab[0],
        "--detector",
        lab[1][0],
        "--detector",
        lab[1][1],
        "--pose",
        lab[2],
        "--annotate",
        "--json",
        cwd=tmp_path,
    )
    (entry,) = done.json["videos"]
    assert done.json.keys() == {"videos", "frames", "seconds", "frames_per_second"}
    stored = json.loads((tmp_path / entry["files"]["json"]).read_text())
    assert np.shape(stored["keypoints"]) == (FRAMES, 2, 2, 2) and not entry["truncated"]
    assert_stored(stored, tracked)
    assert len((tmp_path / "mice_pose.csv").read_text().splitlines()) == 1 + FRAMES * 4
    with av.open(str(tmp_path / "mice_pose.mp4")) as container:
        assert sum(1 for _ in container.decode(video=0)) == FRAMES


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.avi", {}), ("a.mov", {"movflags": "faststart"})])
def test_a_truncated_video_keeps_its_frames(name, options, lab, tracked, tmp_path):
    path = write_video(tmp_path / name, **options)
    whole = zoo.track(path, *lab[1:])
    assert len(list(whole)) == FRAMES and not whole.truncated
    with av.open(str(path)) as container:
        cut = [packet.pos for packet in container.demux()][8] + 20
    path.write_bytes(path.read_bytes()[:cut])
    tracking = zoo.track(path, *lab[1:], out=tmp_path)
    assert_same(tracking, tracked[:8])
    assert tracking.truncated and "from 8 on" in tracking.notes[0]


def test_models_in_the_wrong_place(lab):
    with pytest.raises(zoo.ZooError, match="not a detector"):
        zoo.track(lab[0], lab[2], lab[2])
    with pytest.raises(zoo.ZooError, match="not a video"):
        zoo.track(lab[2], lab[1], lab[2])
