"""Many videos: two workers against one, memory for 20 and 200 videos, and what a piece costs."""

import functools
import itertools
import shutil
import time

import numpy as np

import zoo
from benchmarks.common import ROUNDS, ZOO, cost, side_by_side, spread
from benchmarks.training import default, video
from tests.pose.tracking import recordings
from tests.quick import scaled
from zoo._core.counting import ceil_div
from zoo._media.video import Video

COPIES, SMALL_PIECE, USUAL_PIECE = scaled((4, 16, 512), (2, 2, 4))


@functools.cache
def pipeline(work):
    return default(work)["pipeline"]


def copies(folder, source, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        shutil.copyfile(source, folder / f"{number}{source.suffix}")
    return folder


def track(work, videos, workers):
    """Return the command, with its earlier results removed."""
    shutil.rmtree(out := work / "tracked-many" / videos.name, ignore_errors=True)
    return *ZOO, "track", videos, "--pipeline", pipeline(work), "--workers", workers, "--threads", 1, "--out", out


def speed(work):
    """Two separate commands, each on half of the videos, show what the second core can give at best."""
    halves, rounds = [copies(work / "recordings" / name, video(work), COPIES // 2) for name in "ab"], []
    for _ in range(ROUNDS):
        two, one = (cost(*track(work, halves[0].parent, workers)).seconds for workers in (2, 1))
        rounds.append((one, two, side_by_side(*(track(work, half, 1) for half in halves))))
    one, two, apart = np.transpose(rounds)
    yield f"one worker {spread(one, 1)} s, two {spread(two, 1)} s: {spread(one / two)} times as fast"
    yield f"two separate commands: {spread(one / apart)} times as fast"


def memory(work):
    clip = recordings.film(work / "clip.mp4", (frame for _, frame in Video(video(work)).sampled(8)), "libx264")
    for count in scaled([20, 200], [2]):
        peaks = [cost(*track(work, copies(work / f"clips{count}", clip, count), 2)).memory for _ in range(ROUNDS)]
        yield f"{count} videos on two workers: {spread(peaks, 3)} GB"


def pieces(work):
    """In a .seq file every frame can be decoded alone, so small pieces add nothing but their own cost."""
    recording = recordings.seq(work / "long.seq", itertools.islice(Video(video(work)).frames(), 2 * USUAL_PIECE), 102)
    options = {"pipeline": pipeline(work), "out": work / "tracked-many", "workers": 2, "restart": True}

    def taken(length):
        began = np.array([time.perf_counter(), time.process_time()])
        frames = zoo.track_all(recording, piece_frames=length, **options)["frames"]
        return *([time.perf_counter(), time.process_time()] - began), ceil_div(frames, length)

    taken(USUAL_PIECE)
    waited, own, count = np.transpose([np.subtract(taken(SMALL_PIECE), taken(USUAL_PIECE)) for _ in range(ROUNDS)])
    yield f"a piece costs {spread(2000 * waited / count, 1)} ms of a core"
    yield f"of which the command and its scheduler take {spread(1000 * own / count, 1)} ms"


def run(work):
    for part in (speed, memory, pieces):
        yield from part(work)
