"""What `zoo.track` may replace, and what it makes of unusual frames."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import av
import filelock
import numpy as np
import pytest
from PIL import Image

import zoo
from tests.pose.tracking.mice import HEIGHT, WIDTH, assert_same, detector, image, pose


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return [detector(folder / "0.onnx", 0)], pose(folder / "pose.onnx")


def video(path, frames, layout="rgb24", stored="bgr0"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=WIDTH, height=HEIGHT, pix_fmt=stored)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, layout)))
        container.mux(stream.encode())
    return path


def recording(path, frames):
    """As a folder, any two of one length have the same size."""
    if path.suffix:
        return video(path, map(image, frames))
    path.mkdir(parents=True)
    for number, frame in enumerate(frames):
        Image.fromarray(image(frame)).save(path / f"{number}.bmp")
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize(("first", "second"), [("s.mkv", "s.mkv"), ("s.mkv", "s.avi"), ("s", "s")])
def test_another_videos_results_stay(first, second, finished, models, tmp_path):
    monday, tuesday = recording(tmp_path / "monday" / first, [1, 2]), recording(tmp_path / "tuesday" / second, [1, 9])
    tracking = zoo.track(monday, *models, out=tmp_path / "out")
    list(tracking) if finished else next(tracking)
    tracking.close()
    before = contents(tmp_path / "out")
    with pytest.raises(zoo.ZooError, match="another video"):  # Before the models are looked for.
        zoo.track(tuesday, "absent.onnx", "absent.onnx", out=tmp_path / "out", restart=True)
    assert len(list(zoo.track(tuesday, *models, out=tmp_path / "out" / "tuesday.json"))) == 2
    assert before.items() <= contents(tmp_path / "out").items()


def test_two_runs_at_once(models, tmp_path):
    paths = [recording(tmp_path / str(n) / "s.mkv", [n, n + 1]) for n in (1, 2, 3)]
    first, second, third = (zoo.track(path, *models, out=tmp_path / "out") for path in paths)
    rows = [next(first)]
    with pytest.raises(zoo.ZooError, match="Another zoo command"):
        next(second)
    rows += first
    with pytest.raises(zoo.ZooError, match="another video"):
        next(third)
    assert json.loads(first.files["json"].read_text())["bbox"] == [row["bbox"] for row in rows]


def test_the_same_video_again_copied_and_with_other_models(models, tmp_path):
    source, out = recording(tmp_path / "s.mkv", [1, 2]), tmp_path / "out"
    list(zoo.track(source, *models, out=out, annotate=True))
    (tmp_path / "copy").mkdir()
    with pytest.raises(zoo.ZooError, match="results of other models"):
        zoo.track(source, models[0] * 2, models[1], out=out, restart=True)
    list(zoo.track(copy := shutil.copy(source, tmp_path / "copy"), *models, out=out))
    again = zoo.track(copy, models[0] * 2, models[1], out=out, overwrite=True)
    assert len(list(again)) == 2 and "s_pose.mp4 shows an earlier run" in again.notes[-1]
    stored = json.loads((out / "s_pose.json").read_text())
    assert np.shape(stored["bbox"]) == (2, 2, 4)
    assert stored["zoo"]["video_sha256"] == hashlib.sha256(source.read_bytes()).hexdigest()
    list(zoo.track(source, models[0] * 2, models[1], out=out, annotate=True))
    assert set(contents(out)) == {"s_pose.json", "s_pose.csv", "s_pose.mp4"}


@pytest.mark.parametrize("earlier", ["none", "finished", "unfinished", "running"])
@pytest.mark.parametrize("kind", ["json", "csv", "mp4"])
def test_a_file_that_zoo_did_not_write_stays(kind, earlier, models, tmp_path):
    source, theirs = recording(tmp_path / "s.mkv", [1, 2]), tmp_path / f"s_pose.{kind}"
    tracking = zoo.track(source, *models, out=tmp_path, annotate=earlier == "running")
    if earlier != "none":
        list(tracking) if earlier == "finished" else next(tracking)
    if earlier != "running":
        tracking.close()
    theirs.write_text("mine")
    with pytest.raises(zoo.ZooError, match=f"s_pose.{kind} is not (part of a result|as zoo wrote it)"):
        list(tracking) if earlier == "running" else zoo.track(source, *models, out=tmp_path, annotate=True)
    assert theirs.read_text() == "mine"


def test_a_preview_gives_way_to_the_whole_video_and_not_the_reverse(models, tmp_path):
    source, out = recording(tmp_path / "s.mkv", range(6)), tmp_path / "out"
    for frames, counted in (("2:4", 2), ("1:4", 3), (None, 6), ("0:100", 6)):
        assert zoo.track_all(source, *models, out=out, frames=frames)["videos"][0]["frames"] == counted
        before = contents(out)
        for fewer in ("0:3", "3:"):
            with pytest.raises(zoo.ZooError, match="would be lost"):
                zoo.track_all(source, *models, out=out, frames=fewer, restart=True)
        assert contents(out) == before


def test_a_preview_does_not_discard_an_unfinished_run(models, tmp_path):
    source = recording(tmp_path / "s.mkv", range(6))
    next(tracking := zoo.track(source, *models, out=tmp_path / "out"))
    tracking.close()
    before = contents(tmp_path / "out")
    with pytest.raises(zoo.ZooError, match="unfinished run of more frames"):
        zoo.track_all(source, *models, out=tmp_path / "out", frames="0:2", restart=True)
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("change", ["cut", "edited"])
def test_a_changed_result_is_not_finished(change, models, tmp_path):
    source, stored = recording(tmp_path / "s.mkv", range(6)), tmp_path / "s_pose.json"
    zoo.track_all(source, *models, out=tmp_path)
    written = stored.read_bytes()
    stored.write_bytes(changed := written[:-200] if change == "cut" else written.replace(b"true]", b"false]", 1))
    for restart in (False, True):
        with pytest.raises(zoo.ZooError, match="is not as zoo wrote it"):
            zoo.track_all(source, *models, out=tmp_path, restart=restart)
    assert stored.read_bytes() == changed != written
    zoo.track_all(source, *models, out=tmp_path, overwrite=True)
    assert stored.read_bytes() == written


def test_a_result_without_a_seal_gets_new_tables_and_keeps_its_edits(models, tmp_path):
    source, stored = recording(tmp_path / "s.mkv", range(3)), tmp_path / "s_pose.json"
    zoo.track_all(source, *models, out=tmp_path)
    document = json.loads(stored.read_text())
    del document["zoo"]["own_sha256"]
    document["keypoints"][0][0][0][0] = 123.5
    stored.write_text(json.dumps(document | {"my notes": ["groomed"]}))
    with pytest.raises(zoo.ZooError, match="cannot show that nobody edited"):
        zoo.track_all(source, *models, out=tmp_path, restart=True)
    zoo.track_all(source, *models, out=tmp_path, deeplabcut=True)
    assert json.loads(stored.read_text())["my notes"] == ["groomed"]
    assert "123.5" in stored.read_text() and "123.5" in (tmp_path / "s_pose.dlc.csv").read_text()
    stored.write_bytes(stored.read_bytes()[:-40])
    with pytest.raises(zoo.ZooError, match="is not as zoo wrote it"):
        zoo.track_all(source, *models, out=tmp_path)


def test_nothing_is_left_where_an_open_file_cannot_be_deleted(models, tmp_path, monkeypatch):
    """As on Windows, where filelock deletes its file once it has closed it."""
    held, unlink = set(), Path.unlink

    class WindowsLock(filelock.BaseFileLock):
        def _acquire(self):
            Path(self.lock_file).parent.mkdir(parents=True, exist_ok=True)
            self._context.lock_file_fd = os.open(self.lock_file, os.O_RDWR | os.O_CREAT)
            held.add(self.lock_file)

        def _release(self):
            os.close(self._context.lock_file_fd)
            self._context.lock_file_fd = None
            held.remove(self.lock_file)
            Path(self.lock_file).unlink()

    def refusing(path, missing_ok=False):
        if str(path) in held:
            raise PermissionError(13, "The process cannot access the file because it is being used", str(path))
        unlink(path, missing_ok)

    monkeypatch.setattr(filelock, "FileLock", WindowsLock)
    monkeypatch.setattr(Path, "unlink", refusing)
    zoo.track_all(recording(tmp_path / "s.mkv", [1, 2]), *models, out=tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"s_pose.json", "s_pose.csv"}


def test_files_of_the_first_release(models, tmp_path):
    """Its results do not say which video they are of, and its journals do so by size and first bytes."""
    source = recording(tmp_path / "s.mkv", [1, 2])
    old = '{"zoo": {"format_version": 1, "video": "s.mkv", "models": [], "detect_every": 1},\n"keypoints": []}\n'
    (tmp_path / "s_pose.json").write_text(old)
    with pytest.raises(zoo.ZooError, match="earlier zoo"):
        zoo.track(source, *models, out=tmp_path)
    assert (tmp_path / "s_pose.json").read_text() == old

    tracking = zoo.track(source, *models, out=tmp_path / "out")
    next(tracking)
    tracking.close()
    journal = tmp_path / "out" / "s_pose.unfinished.jsonl"
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in (source, *models[0], models[1])]
    header = {"detect_every": 1, "format_version": 1, "models": hashes[1:]}
    header["video"] = [1, source.stat().st_size, hashes[0]]
    journal.write_text(json.dumps(header) + "\n" + journal.read_text().partition("\n")[2])
    resumed = zoo.track(source, *models, out=tmp_path / "out")
    assert len(list(resumed)) == 2 and resumed.notes == ["Resumed after 1 frames."]


def test_frames_of_other_kinds_are_read_or_named(models, tmp_path):
    frames = recording(tmp_path / "s", [1])
    Image.fromarray(image(2)).save(frames / "1.JP2")
    (frames / "2.heic").write_bytes(b"\0\0\0\x18ftypheic")
    tracking = zoo.track(frames, *models, out=tmp_path)
    assert "Skipped 1 image" in tracking.notes[0] and "2.heic" in tracking.notes[0]
    assert_same(tracking, zoo.track(recording(tmp_path / "plain", [1, 2]), *models))
    assert json.loads(tracking.files["json"].read_text())["zoo"]["notes"] == tracking.notes


def test_twelve_bit_video(models, tmp_path):
    plain = list(zoo.track(recording(tmp_path / "plain", [1, 2]), *models))
    frames = [np.uint16(4095) * (image(n) // 255) for n in (1, 2)]
    assert_same(zoo.track(video(tmp_path / "12.mkv", frames, "gbrp12le", "gbrp12le"), *models), plain)
    in_sixteen = video(tmp_path / "16.mkv", frames, "gbrp16le", "gbrp16le")
    with pytest.raises(zoo.ZooError, match=r"Frame 0 .* --bit-depth 12"):
        list(zoo.track(in_sixteen, *models))
    with pytest.raises(zoo.ZooError, match=r"Frame 0 .* at least 12"):
        list(zoo.track(in_sixteen, *models, bit_depth=10, out=tmp_path))
    assert_same(zoo.track(in_sixteen, *models, bit_depth=12, out=tmp_path), plain)


def test_a_frame_beyond_the_depth_is_an_error_and_not_the_videos_end(models, tmp_path):
    for number, value in enumerate((4095, 4096)):
        Image.fromarray(np.full((HEIGHT, WIDTH), value, np.uint16)).save(tmp_path / f"{number}.tif")
    with pytest.raises(zoo.ZooError, match=r"1\.tif holds the value 4096"):
        list(zoo.track(tmp_path, *models, bit_depth=12))
