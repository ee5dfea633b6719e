"""`zoo train` on DeepLabCut's open-field example (Mathis et al. 2018): the first 93 frames, tested on the last 23."""

import json
import shutil
import subprocess

from tests.support import SHARED, ZOO

PROJECT = SHARED.parent / "data" / "openfield"
VIDEO, FRAMES = PROJECT / "videos" / "m3v1mp4.mp4", PROJECT / "labeled-data" / "m4s1"
SEEDS, TRAINED_ON, HEADER = (0, 1, 2), 93, 3


def part(work, name):
    """Return a copy of the project with the "first" or the "last" frames, or the first "unlabelled"."""
    if not (folder := work / name / "labeled-data" / FRAMES.name).exists():
        folder.mkdir(parents=True)
        table = (FRAMES / "CollectedData_Pranav.csv").read_text("utf-8").splitlines(keepends=True)
        rows = table[HEADER:][TRAINED_ON:] if name == "last" else table[HEADER:][:TRAINED_ON]
        for row in rows:
            shutil.copyfile(PROJECT / row.partition(",")[0], work / name / row.partition(",")[0])
        if name != "unlabelled":
            (folder / "CollectedData_Pranav.csv").write_text("".join(table[:HEADER] + rows), "utf-8")
    return work / name


def trained(work, name, *arguments):
    """Return what `zoo train` reports. A run that is finished is not repeated."""
    command = [*ZOO, "train", *arguments, "--test", part(work, "last"), "--out", work / name, "--json"]
    return json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)


def default(work, seed=0):
    return trained(work, f"seed{seed}", part(work, "first"), "--minutes", 10, "--seed", seed)


def student(work):
    teacher = default(work)["pipeline"]
    return trained(work, "student", VIDEO, part(work, "unlabelled"), "--teacher", teacher, "--minutes", 5)


def summary(training):
    errors = [f"{held['error']['mean']:.2f} pixels from the {held['against']}" for held in training["held_out"]]
    return f"{', '.join(errors)}; {training['frames']} frames, {training['steps']} steps, {training['seconds']:.0f} s"


def run(work):
    for seed in SEEDS:
        yield f"seed {seed}: {summary(default(work, seed))}"
    yield f"a student of seed 0: {summary(student(work))}"
