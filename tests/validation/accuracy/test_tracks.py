import numpy as np
import pytest

import zoo
from tests.pose.tracking import mice
from tests.validation.accuracy.scenes import named, save, values, write

POINTS = np.random.default_rng(0).uniform(0, 400, (100, 2, 2, 3)).round() + np.reshape([0, 1000], (2, 1, 1))


def result(path, points, parts=("nose", "neck", "tail"), animals=("black", "white"), video="0a"):
    pipeline = {"parts": parts, "animals": [{"name": name} for name in animals]}
    return write(path, {"zoo": {"video_sha256": video, "pipeline": pipeline}, "keypoints": points.tolist()})


def test_results_are_compared_by_the_names_of_parts_and_animals(tmp_path):
    moved = POINTS.copy()
    moved[:, :, :, 2] += (3, 4)
    moved[70, 0, 0, 0] += 60
    ours = result(tmp_path / "a.json", moved[:, ::-1, :, ::-1], ("tail", "neck", "nose"), ("white", "black"))
    (found,) = zoo.evaluate(ours, against=result(tmp_path / "b.json", POINTS), within=1, report=tmp_path)["results"]
    expected = {"mean_error": 1060 / 600, "median_error": 0, "share_within": 399 / 600, "share_missed": 0}
    assert values(found) == pytest.approx(expected)
    assert found["parts"]["tail"]["mean"] == 5 and found["worst"][0]["picture"] == "frame 70"
    assert "frame 70" in (tmp_path / "evaluation.html").read_text("utf-8")


def test_deeplabcuts_table_against_the_labs_json(tmp_path):
    rows = [",".join([str(n), *(f"{x + 2},{y},0.9" for x, y in frame[0].T)]) for n, frame in enumerate(POINTS)]
    header = "scorer" + ",dlc" * 9 + "\nbodyparts,a,a,a,b,b,b,c,c,c\ncoords" + ",x,y,likelihood" * 3 + "\n"
    table, lab = write(tmp_path / "a.csv", header + "\n".join(rows)), {"keypoints": POINTS[:, :1].tolist()}
    with pytest.raises(zoo.ZooError, match=r"b.json does not name its 3 parts.*--labels FILE"):
        zoo.evaluate(table, against=write(tmp_path / "b.json", lab))
    (found,) = zoo.evaluate(table, against=tmp_path / "b.json", labels=named(tmp_path, "abc"))["results"]
    assert values(found)["mean_error"] == 2


def test_the_parts_of_a_top_view_by_mars_are_known(tmp_path):
    points = np.arange(14.0).reshape(1, 1, 2, 7)
    parts = ("tail base", "left hip", "right hip", "neck", "left ear", "right ear", "nose")
    ours = result(tmp_path / "a.json", points[..., ::-1], parts, ["black"])
    theirs = write(tmp_path / "a_pose_top_v1_8.json", {"keypoints": points.tolist()})
    assert values(*zoo.evaluate(ours, against=theirs)["results"])["mean_error"] == 0


def test_animals_of_other_names_are_paired_only_as_told(tmp_path):
    ours, theirs = result(tmp_path / "a.json", POINTS, animals="ab"), result(tmp_path / "b.json", POINTS)
    (found,) = zoo.evaluate(ours, against=theirs, animals="a=black,b=white")["results"]
    (crossed,) = zoo.evaluate(ours, against=theirs, animals={"a": "white", "b": "black"})["results"]
    assert values(found)["mean_error"] == 0 and values(crossed)["mean_error"] > 1000
    assert "In 100 of 100 frames an animal is taken for another" in crossed["notes"][-1]
    refusals = {None: "--animals", "a=black": "--animals", "c=black": "Unknown", "a=x,b=x": "one name", "a": "pairs"}
    for animals, message in refusals.items():
        with pytest.raises(zoo.ZooError, match=message):
            zoo.evaluate(ours, against=theirs, animals=animals)


def test_the_figures_of_many_blocks_are_those_of_the_whole(tmp_path):
    random = np.random.default_rng(1)
    theirs = random.uniform(0, 400, (2500, 2, 2, 3))
    ours = theirs + random.normal(0, 3, theirs.shape)
    ours[2100, 1, :, 2] = theirs[1500:1503, 0] = np.nan
    apart = np.linalg.norm(ours - theirs, axis=2)[7:]
    files = result(tmp_path / "a.json", ours), result(tmp_path / "b.json", theirs)
    (found,) = zoo.evaluate(files[0], against=files[1], frames="7:")["results"]
    labelled = apart.size - 9
    expected = [np.nanmean(apart), np.nanmedian(apart), np.sum(apart <= 5) / labelled, 1 / labelled]
    assert list(values(found).values()) == pytest.approx(expected, rel=1e-12)
    assert [part["median"] for part in found["parts"].values()] == np.nanmedian(apart, axis=(0, 1)).tolist()
    worst = np.argsort(-np.nanmean(apart, axis=(1, 2)))[:5] + 7
    assert [each["picture"] for each in found["worst"]] == [f"frame {n}" for n in (2100, *worst)]


def test_results_that_do_not_belong_together_are_refused(tmp_path):
    theirs = result(tmp_path / "b.json", POINTS)
    with pytest.raises(zoo.ZooError, match="different videos"):
        zoo.evaluate(result(tmp_path / "a.json", POINTS, video="0b"), against=theirs)
    with pytest.raises(zoo.ZooError, match=r"has 60 frames .* has 100.*--frames 0:60"):
        zoo.evaluate(result(tmp_path / "a.json", POINTS[:60]), against=theirs)
    assert zoo.evaluate(tmp_path / "a.json", against=theirs, frames="0:60")["data"]["pictures"] == 60


def test_what_zoo_track_writes_is_taken_as_it_is(tmp_path):
    for frame in range(1, 5):
        save(tmp_path / "video" / f"{frame}.png", mice.image(frame))
    models = [mice.detector(tmp_path / "red.onnx", 0)], mice.pose(tmp_path / "pose.onnx")
    every, some = (
        np.array(
            [row["keypoints"] for row in zoo.track(tmp_path / "video", *models, detect_every=n, out=tmp_path / str(n))]
        )
        for n in (1, 4)
    )
    (found,) = zoo.evaluate(tmp_path / "4", against=tmp_path / "1" / "video_pose.csv")["results"]
    assert 0 < values(found)["mean_error"] == pytest.approx(np.linalg.norm(every - some, axis=2).mean())
