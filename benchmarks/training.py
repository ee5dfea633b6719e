"""`zoo train` on DeepLabCut's open-field example (Mathis et al. 2018): the first 93 frames, tested on the last 23."""

import itertools
import json
import shutil

from benchmarks.common import execute
from tests.pose.tracking import recordings
from tests.quick import QUICK, scaled
from tests.support import SHARED, ZOO
from zoo._media.video import Video

PROJECT = SHARED.parent / "data" / "openfield"
FRAMES = PROJECT / "labeled-data" / "m4s1"
SEEDS, TRAINED_ON, TESTED_ON, HEADER = *scaled(((0, 1, 2), 93, 23), ((0,), 12, 4)), 3
BRIEFLY = ("--steps", 6, "--size", 64, "--width", 0.125)


def video(work):
    """Return the project's video, or in a quick pass its first frames."""
    path = PROJECT / "videos" / "m3v1mp4.mp4"
    if not QUICK:
        return path
    if not (clip := work / path.name).exists():
        recordings.film(clip, itertools.islice(Video(path).frames(), 16), "libx264")
    return clip


def part(work, name):
    """Return a copy of the project with the "first" or the "last" frames, or the first "unlabelled"."""
    if not (folder := work / name / "labeled-data" / FRAMES.name).exists():
        folder.mkdir(parents=True)
        table = (FRAMES / "CollectedData_Pranav.csv").read_text("utf-8").splitlines(keepends=True)
        rows = table[-TESTED_ON:] if name == "last" else table[HEADER:][:TRAINED_ON]
        for row in rows:
            shutil.copyfile(PROJECT / row.partition(",")[0], work / name / row.partition(",")[0])
        if name != "unlabelled":
            (folder / "CollectedData_Pranav.csv").write_text("".join(table[:HEADER] + rows), "utf-8")
    return work / name


def trained(work, name, *arguments):
    """Return what `zoo train` reports. A run that is finished is not repeated."""
    options = (*scaled((), BRIEFLY), "--test", part(work, "last"), "--out", work / name, "--json")
    return json.loads(execute(*ZOO, "train", *arguments, *options))


def default(work, seed=0):
    return trained(work, f"seed{seed}", part(work, "first"), "--minutes", 10, "--seed", seed)


def student(work):
    teacher = default(work)["pipeline"]
    return trained(work, "student", video(work), part(work, "unlabelled"), "--teacher", teacher, "--minutes", 5)


def summary(training):
    errors = [f"{held['error']['mean']:.2f} pixels from the {held['against']}" for held in training["held_out"]]
    return f"{', '.join(errors)}; {training['frames']} frames, {training['steps']} steps, {training['seconds']:.0f} s"


def run(work):
    for seed in SEEDS:
        yield f"seed {seed}: {summary(default(work, seed))}"
    yield f"a student of seed 0: {summary(student(work))}"
