"""Which videos a command finds, and where their results go."""

import shutil

import pytest
from PIL import Image

import zoo
from tests.pose.tracking import night, recordings


@pytest.fixture
def track(models, tmp_path):
    def track(*names, **options):
        summary = zoo.track_all([tmp_path / name for name in names], *models, out=tmp_path / "out", **options)
        written = sorted(
            name.removesuffix("_pose.json") for name in night.contents(tmp_path / "out") if ".json" in name
        )
        return written, [entry["status"] for entry in summary["videos"]]

    for start, name in enumerate(("in/a/s.mkv", "in/b/deep/s.mkv", "in/b/T.MKV")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        recordings.film(tmp_path / name, night.frames(2, start))
    return track


@pytest.mark.parametrize(
    ("names", "written"),
    [
        (["in"], ["a/s", "b/T", "b/deep/s"]),
        (["in/**/*.mkv"], ["a/s", "b/deep/s"]),
        (["in/a/s.mkv", "in/b/deep/s.mkv", "in/a"], ["a/s", "b/deep/s"]),
        (["in/b/T.MKV"], ["T"]),
    ],
)
def test_files_patterns_and_folders(names, written, track):
    assert track(*names)[0] == written


def test_stray_images_do_not_make_a_folder_of_frames(track, tmp_path):
    for name in ("arena.png", "still1.jpg", "still2.jpg", "still3.jpg"):
        Image.new("RGB", (9, 9)).save(tmp_path / "in" / "a" / name)
    recordings.folder(tmp_path / "in" / "a" / "frames", night.frames(3))
    assert track("in/a")[0] == ["frames", "s"]


def test_two_formats_of_one_name(track, tmp_path):
    recordings.seq(tmp_path / "in" / "a" / "s.seq", night.frames(3))
    assert track("in/a")[0] == ["s_mkv", "s_seq"]


def test_what_is_finished_is_skipped_unless_the_request_differs(track, tmp_path):
    track("in/a", "in/b/deep")
    assert sorted(track("in")[1]) == ["skipped", "skipped", "tracked"]
    assert set(track("in", deeplabcut=True)[1]) == {"skipped"} and (tmp_path / "out/a/s_pose.dlc.csv").is_file()
    with pytest.raises(zoo.ZooError, match="3 of 3 videos"):
        track("in", detect_every=2)
    for way, status in (("overwrite", "tracked"), ("overwrite", "skipped"), ("restart", "tracked")):
        assert set(track("in", detect_every=2, **{way: True})[1]) == {status}


def test_annotated_videos_among_the_recordings_are_not_tracked(track, models, tmp_path):
    for status in ("tracked", "skipped"):
        summary = zoo.track_all(tmp_path / "in", *models, out=tmp_path / "in", annotate=True)
        assert [entry["status"] for entry in summary["videos"]] == [status] * 3


def test_a_video_that_is_missing_or_replaced_is_reported(track, tmp_path):
    track("in")
    shutil.copyfile(tmp_path / "in/b/T.MKV", tmp_path / "in/a/s.mkv")
    with pytest.raises(zoo.ZooError, match="2 of 4 videos") as error:
        track("in", "in/absent.mp4")
    said = [entry["error"] for entry in error.value.result["videos"] if entry["status"] == "failed"]
    assert "another video" in said[0] and "does not exist" in said[1]


def test_progress_gives_the_time_left(track, monkeypatch):
    monkeypatch.setattr("zoo._pose.tracking.progress._REPORT_SECONDS", 0)
    track("in", progress=(said := []).append)
    assert any(line.startswith("1 of 3 videos, 3 frames") and line.endswith(" left") for line in said)
