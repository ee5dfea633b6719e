"""However a night's work is shared, killed or interrupted, it ends in the same files."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

import zoo
from tests import nvidia, support
from tests.pose.tracking import mice, night, recordings, slurm
from zoo._core.options import options_of
from zoo._media.video import Video
from zoo._options.groups import TrackOptions
from zoo._pose.tracking import tasks
from zoo._pose.tracking.executors import worker
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.outputs.layouts import Destination
from zoo._pose.tracking.run import Listener
from zoo._pose.tracking.tasks import VideoTask

posix = pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C is sent as a POSIX signal")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return night.write(tmp_path_factory.mktemp("night") / "videos")


@pytest.fixture(scope="module")
def command(videos, models):
    (first, second), pose = models
    return ["track", videos, "--detector", first, "--detector", second, "--pose", pose, "--deeplabcut", "--json"]


@pytest.fixture(scope="module")
def alone(command, videos):
    done = support.cli(*command, "--workers", 1, "--out", videos.with_name("alone"))
    assert done.returncode == 2 and "1 of 20 videos could not be tracked" in done.stderr
    return done.json, night.contents(videos.with_name("alone"))


@contextlib.contextmanager
def started(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(list(map(str, arguments)), **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(is_ready, process):
    deadline = time.monotonic() + 120
    while not is_ready():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


def is_under_way(out, finished):
    """Some videos are done, and another has frames in its journal or in a piece."""
    with contextlib.suppress(OSError):
        journals = (path.read_bytes().count(b"\n") for path in out.rglob("*.jsonl"))
        return len(list(out.rglob("*_pose.json"))) >= finished and any(2 < lines < 7 for lines in journals)


def test_the_tree_is_mirrored_and_a_bad_video_stops_no_other(alone, videos):
    summary, files = alone
    entries = {entry["video"].removeprefix(str(videos))[1:].replace("\\", "/"): entry for entry in summary["videos"]}
    assert len(entries) == 20 and "not a video" in entries.pop("monday/corrupt.mp4")["error"]
    assert 10 < entries["tuesday/short.mkv"]["frames"] < 20 and entries.pop("tuesday/short.mkv")["truncated"]
    assert {(entry["status"], entry["frames"], entry["truncated"]) for entry in entries.values()} == {
        ("tracked", 20, False)
    }
    assert entries["monday/cage1.mkv"]["low_confidence"] == 9 / 20  # The frames without the second mouse.
    assert files["monday/session_pose.json"] != files["tuesday/session_pose.json"]
    assert sum(map(bool, files.values())) == 3 * 19 and "tuesday/late/cage15_frames_pose.csv" in files


def test_two_workers_give_the_same_files(command, alone, tmp_path):
    done = support.cli(*command, "--workers", 2, "--piece-frames", 8, "--out", tmp_path)
    assert done.returncode == 2 and night.contents(tmp_path) == alone[1]


def test_a_cluster_whose_worker_is_killed_half_way(command, alone, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path / "dask"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        sharing = ("--scheduler", cluster.scheduler_address, "--piece-frames", 8, "--out", tmp_path / "out")
        with started(*support.ZOO, *command, *sharing) as process:
            wait_until(lambda: is_under_way(tmp_path / "out", 9), process)
            victim = psutil.Process(cluster.workers[0].pid)
            victim.kill()
            summary = json.loads(process.communicate()[0])
    assert not victim.is_running() and sum(entry["status"] == "failed" for entry in summary["videos"]) == 1
    assert night.contents(tmp_path / "out") == alone[1]


def test_a_local_worker_that_is_killed_half_way_is_replaced(command, alone, tmp_path):
    with started(*support.ZOO, *command, "--workers", 2, "--piece-frames", 8, "--out", tmp_path) as process:
        wait_until(lambda: is_under_way(tmp_path, 9), process)
        max(psutil.Process(process.pid).children(), key=lambda child: child.cpu_times().user).kill()
        summary = json.loads(process.communicate()[0])
    assert sum(entry["status"] == "failed" for entry in summary["videos"]) == 1
    assert night.contents(tmp_path) == alone[1]


def test_workers_run_no_file_of_the_callers(lab, tmp_path):
    """The script has no `__main__` guard, and its working folder has namesakes of the standard library's modules."""
    (folder := tmp_path / "work").mkdir()
    for name in ("random", "signal"):
        (folder / f"{name}.py").write_text("open('imported', 'w')")
    video, detectors, pose = str(lab[0]), list(map(str, lab[1])), str(lab[2])
    call = f"zoo.track_all({video!r}, {detectors!r}, {pose!r}, out='out', workers=2)"
    (script := tmp_path / "script.py").write_text(f"import zoo\nprint({call}['frames'])")
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == (f"{mice.FRAMES}\n", "") and not (folder / "imported").exists()


@pytest.mark.parametrize("sharing", [(), ("--workers", 2, "--piece-frames", 8)])
def test_killing_the_command_loses_and_repeats_nothing(sharing, command, alone, tmp_path):
    with started(*support.ZOO, *command, *sharing, "--out", tmp_path) as process:
        wait_until(lambda: is_under_way(tmp_path, 5), process)
        children = psutil.Process(process.pid).children(recursive=True)
    assert not [child for child in psutil.wait_procs(children, 5)[1] if child.status() != psutil.STATUS_ZOMBIE]
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*_pose.csv")}
    again = support.cli(*command, *sharing, "--out", tmp_path).json
    assert night.contents(tmp_path) == alone[1]
    skipped = [entry["files"]["csv"] for entry in again["videos"] if entry["status"] == "skipped"]
    assert len(skipped) >= 4 and sum(path.stat().st_mtime_ns == then for path, then in finished.items()) >= len(skipped)


@posix
@pytest.mark.parametrize("sharing", [(), ("--workers", 2)])
@pytest.mark.parametrize("when", ["at once", "under way"])
def test_ctrl_c_twice(when, sharing, command, tmp_path):
    with started(*support.ZOO, *command, *sharing, "--out", tmp_path) as process:
        own = psutil.Process(process.pid)
        # Python's own start, before any of zoo has run, takes far less than this.
        wait_until(lambda: own.cpu_times().user > 0.15 if when == "at once" else is_under_way(tmp_path, 1), process)
        for _ in range(2):
            os.killpg(process.pid, signal.SIGINT)  # As a terminal sends it.
            time.sleep(0.002)
        said = process.communicate()[1]
    assert process.returncode == 130 and not any(word in said for word in ("Traceback", "terminate", "Abort")), said
    assert not list(tmp_path.rglob(".*"))


class Night:
    """The steps that workers take, by hand, with a count of the frames that the networks see."""

    def __init__(self, video, models, out):
        job = TrackingJob.parse(
            *models, {name: option.default for name, (_, option) in options_of(TrackOptions).items()}
        )
        self.seen, self.listener = [], Listener(lambda: self.seen.append(1), lambda _: None)
        self.task, self.pieces = tasks.begin(
            VideoTask(job, "night", video, Destination(out / "a_pose")), self.listener, True, 8
        )

    def finish(self, pieces):
        for piece in pieces:
            tasks.track_piece(self.task, self.listener, piece)
        self.seen.clear()
        tasks.join(self.task, self.listener)
        return len(self.seen)


@pytest.mark.parametrize(("fault", "tracked_again"), [("none", 5), ("lost", 13), ("seeks wrongly", 13)])
def test_joining_tracks_again_only_what_it_must(fault, tracked_again, models, tmp_path):
    """Frames 8 to 12 lack the second mouse, whose box comes from the piece before."""
    video = recordings.film(tmp_path / "a.mp4", night.frames(32), "libx264rgb", g="4", qp="0")
    zoo.track_all(video, *models, out=tmp_path / "alone")
    work = Night(video, models, tmp_path / "shared")
    first, second, third, last = work.pieces
    wrong = third._replace(anchor=third.anchor._replace(number=third.anchor.number - 1))
    thirds = {"none": [third], "lost": [], "seeks wrongly": [wrong]}[fault]
    assert work.finish([last, *thirds, second, first]) == tracked_again
    assert night.contents(tmp_path / "shared") == night.contents(tmp_path / "alone")


def test_requests_that_cannot_be_met(lab, tmp_path):
    for options, said in [({"workers": 0}, "from 1"), ({"workers": 2, "scheduler": "127.0.0.1:1"}, "not both")]:
        with pytest.raises(zoo.ZooError, match=said):
            zoo.track_all(*lab, out=tmp_path, **options)
    with pytest.raises(zoo.ZooError, match="not a detector"):
        zoo.track_all(lab[0], lab[2], lab[2], out=tmp_path, workers=2)


@pytest.fixture
def take_a_gpu(tmp_path, monkeypatch):
    """Return what a new worker that sees these cards leaves in CUDA_VISIBLE_DEVICES."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    locks = []

    def take(visible, uuids=("GPU-a", "GPU-b", "GPU-c", "GPU-d")):
        nvidia.install_cards(monkeypatch, uuids, visible)
        locks.append(worker._take_a_gpu.__wrapped__())
        return os.environ.get("CUDA_VISIBLE_DEVICES")

    return take


@pytest.mark.parametrize(
    ("visible", "taken"),
    [
        (None, ["0", "1", "2"]),
        ("3,1", ["3", "1", "3"]),
        ("GPU-b,GPU-d", ["GPU-b", "GPU-d", "GPU-b"]),
        *((hiding, [hiding] * 3) for hiding in ("", "-1", "-1,0", "2,-1,0")),
    ],
)
def test_the_workers_of_a_machine_take_its_visible_cards_in_turn(visible, taken, take_a_gpu):
    assert [take_a_gpu(visible) for _ in taken] == taken


def test_two_jobs_on_one_machine_each_use_both_their_cards(take_a_gpu):
    assert [take_a_gpu("0,1", uuids) for uuids in [["GPU-a", "GPU-b"], ["GPU-c", "GPU-d"]] * 2] == ["0", "0", "1", "1"]


@contextlib.contextmanager
def in_this_process(tmp_path, workers=1):
    """A cluster on loopback, with keys that are made for it."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    options |= {"processes": False, "threads_per_worker": 1, "security": True, "protocol": "tls://"}
    with distributed.LocalCluster(n_workers=workers, local_directory=tmp_path / "dask", **options) as own:
        yield own


def test_a_tuned_choice_of_a_gpu_is_spread_over_the_cards(lab, take_a_gpu, tmp_path, monkeypatch):
    """Only a detector is tuned, and another worker holds the first card."""
    video, (first, second), pose = lab
    build = nvidia.tune_for_a_gpu(
        support.convert(first, "onnx", tmp_path / "build", mean=128, std=128, bgr=True).folder
    )
    assert take_a_gpu("2,3") == "2"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    monkeypatch.setattr(worker, "_take_a_gpu", worker._take_a_gpu.__wrapped__)
    providers = nvidia.Providers(monkeypatch)
    with in_this_process(tmp_path) as own:
        zoo.track_all(video, [build, second], pose, out=tmp_path / "out", scheduler=own)
    assert len(providers.started) == 1 and os.environ["CUDA_VISIBLE_DEVICES"] == "3"


def test_a_cluster_or_a_client_brings_its_keys_and_stays_open(lab, tmp_path):
    with in_this_process(tmp_path) as own, own.get_client() as client:
        with pytest.raises(zoo.ZooError, match="the cluster itself"):
            zoo.track_all(*lab, out=tmp_path, scheduler=own.scheduler_address)
        for name, scheduler in {"cluster": own, "client": client}.items():
            assert zoo.track_all(*lab, out=tmp_path / name, scheduler=scheduler)["frames"] == mice.FRAMES
        assert client.submit(abs, -2).result() == 2
    for closed in (own, client):
        with pytest.raises(zoo.ZooError, match="closed"):
            zoo.track_all(*lab, out=tmp_path, scheduler=closed)


def test_the_last_worker_is_missed_and_a_new_one_goes_on(lab, tmp_path, monkeypatch):
    said, left = [], threading.Event()
    with in_this_process(tmp_path) as own:

        def leave_once(*_):
            if not left.is_set():
                left.set()
                own.scale(0)
                while own.scheduler.workers:
                    time.sleep(0.005)
                raise OSError("The job has ended.")

        def progress(text):
            said.append(text)
            if "No worker is left" in text:
                own.scale(1)

        monkeypatch.setattr(worker, "_uses_a_gpu", leave_once)
        summary = zoo.track_all(*lab, out=tmp_path / "out", scheduler=own, progress=progress)
    assert summary["frames"] == mice.FRAMES and sum("No worker is left" in text for text in said) == 1


@posix
def test_the_slurm_recipe_replaces_a_job_that_ran_out_of_time(videos, models, alone, tmp_path, monkeypatch):
    jobqueue, dask = pytest.importorskip("dask_jobqueue"), pytest.importorskip("dask")
    jobs, said, out = slurm.install(tmp_path / "bin", monkeypatch), [], tmp_path / "out"

    def run_out_of_time():
        while not list(out.rglob("*_pose.json")):
            time.sleep(0.005)
        os.killpg(jobs()[0], signal.SIGKILL)

    threading.Thread(target=run_out_of_time, daemon=True).start()
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1s"}),
        jobqueue.SLURMCluster(
            cores=1,
            processes=1,
            memory="4GB",
            security=True,
            shared_temp_directory=str(tmp_path),
            scheduler_options={"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"},
            worker_extra_args=["--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"],
        ) as own,
    ):
        own.adapt(maximum_jobs=1)
        with pytest.raises(zoo.ZooError, match="1 of 20 videos"):
            zoo.track_all(videos, *models, out=out, deeplabcut=True, scheduler=own, progress=said.append)
    assert own.scheduler_address.startswith("tls://") and any("No worker is left" in text for text in said)
    assert len(jobs()) == 2 and night.contents(out) == alone[1]


def test_a_video_from_an_old_encoder_is_entered_in_the_middle(shared):
    video = Video(shared.parent / "data" / "openfield" / "videos" / "m3v1mp4.mp4")
    anchor = video.reader.index()[0][1]
    (time, pixels), (sought_time, sought) = (next(video.timed(anchor.number + 3, each)) for each in (None, anchor))
    assert time == sought_time and (pixels == sought).all()
