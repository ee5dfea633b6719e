"""Recordings as cameras and disks leave them: every frame that can be read, under its own number, or a message."""

import itertools
import json
import shutil
import struct

import av
import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.pose.tracking import night, recordings
from zoo._core.options import options_of
from zoo._media.video import Video
from zoo._options.groups import TrackOptions
from zoo._pose.tracking import tasks
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.layouts import Destination

FAULTS = support.ROOT / "tests" / "faults" / "tracking"
DOT = {"pipeline": FAULTS / "dot"}


def tracked(path, out, **options):
    """Return the video's entry in the summary, and whether the command would end with status 0."""
    try:
        return zoo.track_all(path, out=out, **DOT, **options)["videos"][0], True
    except zoo.ZooError as error:
        assert error.exit_status == 2 and error.result, error
        return error.result["videos"][0], False


def numbered(number):
    """Its number is written in eight bars, above noise that gives the frame a real frame's size."""
    frame = np.random.default_rng(number).integers(0, 60, (64, 128, 3), np.uint8)
    frame[:32] = np.repeat(255 * (number >> np.arange(8) & 1), 16)[:, None]
    return frame


def number_in(frame):
    return int((frame[16, 8::16, 0] > 128) @ 2 ** np.arange(8))


def zeroed(path, start, stop):
    content = bytearray(path.read_bytes())
    content[start:stop] = bytes(stop - start)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("name", ["version5_raw.seq", "version5_jpeg.seq"])
def test_a_seq_of_version_5(name):
    rows = list(zoo.track(FAULTS / name, **DOT))
    places = np.array([row["keypoints"] for row in rows])[:, 0, :, 0]
    assert places == pytest.approx(np.array([(30 + 5 * n, 40) for n in range(4)]), abs=1.5)
    assert np.diff([row["time"] for row in rows]) == pytest.approx([0.033] * 3, abs=0.001)


def test_a_cameras_own_seq(shared):
    """As pims reads it: blocks of 8192 bytes after the first, each a frame and its time down to microseconds."""
    path = shared.parent / "data" / "seq" / "sample_norpix6.seq"
    blocks = np.fromfile(path, np.uint8).reshape(7, 8192)[1:]
    stamps = np.array([struct.unpack_from("<IHH", block, 36 * 32) for block in blocks]) @ (10**6, 10**3, 1)
    times, frames = zip(*Video(path).timed(), strict=True)
    assert np.array_equal(np.array(frames)[..., 0], blocks[:, : 36 * 32].reshape(6, 32, 36))
    assert times == pytest.approx((stamps - stamps[0]) / 1e6, abs=1e-7)


def test_a_seq_whose_times_start_at_zero(tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "START", 0)
    video = Video(recordings.seq(tmp_path / "a.seq", map(numbered, range(3)), 102))
    assert [time for time, _ in video.timed()] == [0, 0.04, 0.08]


def test_a_seq_of_another_compression_is_refused(tmp_path):
    content = bytearray((FAULTS / "version5_raw.seq").read_bytes())
    content[620] = 2
    (tmp_path / "a.seq").write_bytes(content)
    with pytest.raises(zoo.ZooError, match="compression 2"):
        Video(tmp_path / "a.seq")


@pytest.mark.parametrize(("name", "count"), [("hole.mp4", 288), ("hole.mkv", 212), ("lost_packet.ts", 299)])
def test_tracking_goes_on_past_damage_and_says_so_each_time(name, count, tmp_path):
    for status in ("tracked", "skipped"):
        entry, is_good = tracked(FAULTS / name, tmp_path, annotate=True)
        assert (entry["status"], entry["frames"], entry["truncated"], is_good) == (status, count, False, False)
        assert any(name in note and "missing" in note for note in entry["notes"])
    stored = json.loads(next(tmp_path.glob("*.json")).read_text())
    read = np.flatnonzero(np.ravel(stored["found"]))
    # The camera of hole.mkv paused for 50 frames, which is no damage.
    filmed = read + 50 * (read >= 50) * (name == "hole.mkv")
    assert len(read) == count and filmed[-1] == 299
    assert [stored["timestamps"][number] for number in read] == pytest.approx(filmed / 30, abs=0.001)
    assert recordings.played(next(tmp_path.glob("*.mp4")))[1] == pytest.approx(filmed / 30, abs=0.001)


WRITERS = {
    "a.mp4": lambda path, frames: recordings.film(path, frames, "libx264", g="6"),
    "a.mkv": lambda path, frames: recordings.film(path, frames, "mjpeg"),
    "a.avi": lambda path, frames: recordings.film(path, frames, "mjpeg"),
    "a.nut": lambda path, frames: recordings.film(path, frames, "ffv1", g="1"),
    "a.flv": lambda path, frames: recordings.film(path, frames, "libx264", g="6"),
    "a.ts": lambda path, frames: recordings.film(path, frames, "libx264", g="6"),
    "jpeg.seq": lambda path, frames: recordings.seq(path, frames, 102, declares_count=False),
    "raw.seq": lambda path, frames: recordings.seq(path, frames, 100),
}


def with_a_hole(path):
    size = WRITERS[path.name](path, map(numbered, range(80))).stat().st_size
    return zeroed(path, size * 40 // 100, size * 46 // 100)


@pytest.mark.parametrize("name", WRITERS)
def test_frames_after_a_hole_keep_their_numbers(name, tmp_path):
    video = Video(with_a_hole(tmp_path / name))
    frames = list(video.read())
    assert len(frames) == 80 and video.problem is None and any(frame.pixels is None for frame in frames)
    assert [(number_in(frame.pixels), frame.time) for frame in frames[60:]] == [(n, n / 25) for n in range(60, 80)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.nut", "a.ts", "a.m2ts"])
def test_a_camera_that_pauses_loses_no_frame(name, tmp_path):
    times = [40 * number + 2000 * (number // 5) for number in range(15)]
    video = Video(recordings.film(tmp_path / name, map(numbered, range(15)), "libx264", milliseconds=times))
    assert [(number_in(frame.pixels), frame.is_damaged) for frame in video.read()] == [(n, False) for n in range(15)]
    assert video.problem is None and video.reading is None


def test_a_damaged_fragment_of_an_mp4_is_not_its_end(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w", options={"movflags": "frag_keyframe+empty_moov"}) as container:
        stream = container.add_stream("mpeg4", rate=25, width=128, height=64, options={"g": "5"})
        for frame in [*(av.VideoFrame.from_ndarray(numbered(n), "rgb24") for n in range(20)), None]:
            container.mux(stream.encode(frame))
    assert tracked(tmp_path / "a.mp4", tmp_path / "whole")[1]
    content = (tmp_path / "a.mp4").read_bytes()
    second = content.index(b"moof", content.index(b"moof") + 1)
    assert not tracked(zeroed(tmp_path / "a.mp4", second - 4, second + 40), tmp_path / "damaged")[1]


@pytest.mark.parametrize("name", [*WRITERS, "hole.mp4", "gap"])
def test_pieces_and_resuming_give_the_same_files(name, tmp_path):
    given = {"hole.mp4": FAULTS / name, "gap": FAULTS / "frames" / name}
    video = given.get(name) or with_a_hole(tmp_path / name)
    last = tracked(video, tmp_path / "alone" / "a.json")[0]["unread"][-1][1]

    interrupted = zoo.track(video, out=tmp_path / "resumed" / "a.json", **DOT)
    assert not list(itertools.islice(interrupted, last))[-1]["found"][0]
    interrupted.close()
    tracked(video, tmp_path / "resumed" / "a.json")

    options = {key: option.default for key, (_, option) in options_of(TrackOptions).items()} | DOT | {"batch": 2}
    task = tasks.VideoTask(TrackingJob.parse(None, None, options), name, video, Destination(tmp_path / "shared" / "a"))
    listener = tasks.Listener(lambda: None, lambda _: None)
    task, pieces = tasks.begin(task, listener, True, 4 if name == "gap" else 16)
    for piece in reversed(pieces):
        tasks.track_piece(task, listener, piece)
    tasks.join(task, listener)
    alone, resumed, shared = (night.contents(tmp_path / folder) for folder in ("alone", "resumed", "shared"))
    assert alone == resumed == shared


def stored_by_an_earlier_zoo(video, out, truncated=False):
    counted = {"frames": tracked(video, out)[0]["frames"], "truncated": truncated}
    first, rest = out.read_text().split(",\n", 1)
    later = ("reading", "unread", "damaged", "own_sha256")
    about = {key: value for key, value in json.loads(first + "}")["zoo"].items() if key not in later}
    out.write_text(json.dumps({"zoo": about | counted})[:-1] + ",\n" + rest)
    return night.contents(out.parent)


@pytest.mark.parametrize(
    ("name", "truncated"),
    [
        ("hole.mp4", True),
        ("segment.mkv", True),
        ("hole.mkv", False),
        ("version5_raw.seq", False),
        ("frames/gap", False),
    ],
)
def test_what_an_earlier_zoo_misread_is_kept_and_not_finished(name, truncated, tmp_path):
    out = tmp_path / "a.json"
    before = stored_by_an_earlier_zoo(FAULTS / name, out, truncated)
    with pytest.raises(zoo.ZooError, match=r"earlier zoo.* another --out"):
        zoo.track_all(FAULTS / name, out=out, **DOT)
    assert night.contents(tmp_path) == before
    assert tracked(FAULTS / name, out, overwrite=True)[0]["status"] == "tracked"


def test_nor_is_a_result_that_it_numbered_across_a_hole(tmp_path):
    video, out = with_a_hole(tmp_path / "a.flv"), tmp_path / "out" / "a.json"
    stored_by_an_earlier_zoo(video, out)
    with pytest.raises(zoo.ZooError, match="across a damaged spot"):
        zoo.track_all(video, out=out, **DOT)


def test_what_it_read_well_is_finished(tmp_path):
    stored_by_an_earlier_zoo(FAULTS / "two_streams.mkv", tmp_path / "a.json")
    assert tracked(FAULTS / "two_streams.mkv", tmp_path / "a.json")[0]["status"] == "skipped"


def test_a_piece_of_a_longer_recording_is_whole(tmp_path):
    entry, is_good = tracked(FAULTS / "segment.mkv", tmp_path)
    assert is_good and entry["frames"] == 87 and not entry["truncated"]


def test_a_stream_that_is_not_read_is_named(tmp_path):
    entry, is_good = tracked(FAULTS / "two_streams.mkv", tmp_path)
    assert is_good and entry["frames"] == 300 and any("not stream 1" in note for note in entry["notes"])


def test_a_bare_stream_without_a_rate_has_no_times(tmp_path):
    video = Video(recordings.film(tmp_path / "a.mjpeg", map(numbered, range(3)), "mjpeg"))
    assert [time for time, _ in video.timed()] == [None] * 3


def test_folders_of_frames(tmp_path):
    def places(name):
        tracking = zoo.track(FAULTS / "frames" / name, **DOT)
        return {row["frame"]: row["keypoints"] for row in tracking if row["found"][0]}, tracking

    (masks, with_masks), (gap, with_gap) = places("masks"), places("gap")
    assert list(masks) == list(range(12)) and any("background.png" in note for note in with_masks.notes)
    assert places("stamp")[0] == masks
    assert gap == {number: masks[number] for number in (0, 1, 2, *range(5, 12))} and with_gap.unread == [[3, 5]]
    with pytest.raises(zoo.ZooError, match="each camera"):
        places("twocams")


def folder_of(path, names):
    for place, name in enumerate(names.split()):
        Image.fromarray(numbered(place)).save(path / f"{name}.png")
    return Video(path)


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        ("cam2_9 cam2_10 cam2_11", [9, 10, 11]),
        ("f1_t0 f2_t33 f3_t67 f5_t133", [1, 2, 3, 5]),
        ("clip1.8 clip1.9 clip1.10", [8, 9, 10]),
        ("0.25 0.5 0.75", [0, 1, 2]),
        ("0.50 0.75 1.00", [0, 1, 2]),
        ("0.8 0.9 1.0 1.1", [0, 1, 2, 3]),
        ("1700000000967 1700000001000 1700000001033", [0, 1, 2]),
        ("a_2024-01-31_23-59-59-967 a_2024-02-01_00-00-00-000 a_2024-02-01_00-00-00-033", [0, 1, 2]),
        ("12.00.58 12.00.59 12.01.00", [0, 1, 2]),
        ("02-00-00 07-00-00 12-00-00 17-00-00", [0, 1, 2, 3]),
        ("2024-01-31_00-10-00 2024-01-31_23-50-00 2024-02-01_00-10-00", [0, 1, 2]),
    ],
)
def test_names_that_tell_the_order(names, numbers, tmp_path):
    frames = [frame for frame in folder_of(tmp_path, names).read() if frame.pixels is not None]
    assert [(number_in(frame.pixels), frame.number) for frame in frames] == list(enumerate(numbers))


@pytest.mark.parametrize(
    "names",
    [
        "left0 left1 right0 right1",
        "0_cam1 0_cam2 1_cam1 1_cam2",
        "cam1.0001 cam1.0002 cam2.0001 cam2.0002",
        "cam1_12-00-01 cam1_12-00-02 cam2_12-00-01 cam2_12-00-02",
        "IMG_9998 IMG_9999 IMG_0001",
        "img0 img10 img20",
        "1 01 2",
        "one two three",
        "cam_23-59-58 cam_23-59-59 cam_00-00-00",
        "23_59_59_966 00_00_00_000 00_00_00_033",
        "2024-01-31_12-59-58 2024-01-31_12-59-59 2024-01-31_01-00-00",
        "31-01-2024_23-59-59 01-02-2024_00-00-00",
    ],
)
def test_names_that_do_not_are_refused_unless_any_order_serves(names, tmp_path):
    video = folder_of(tmp_path, names)
    with pytest.raises(zoo.ZooError, match="folder of its own"):
        next(video.read())
    assert len(list(video.sampled(10))) == len(names.split())


def test_a_folder_keeps_its_own_first_number_and_goes_past_a_bad_image(tmp_path):
    frames = shutil.copytree(FAULTS / "frames" / "masks", tmp_path / "frames")
    (frames / "img0000.png").unlink()
    (frames / "img0004.png").write_bytes(b"")
    entry, is_good = tracked(frames, tmp_path, frames="0:8")
    about = json.loads((tmp_path / "frames_pose.json").read_text())["zoo"]
    assert (about["first_frame"], entry["frames"], entry["unread"], is_good) == (1, 6, [[4, 5]], False)
    assert any("img0004.png" in note for note in entry["notes"])
