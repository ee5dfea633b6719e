"""Two real animals, trained for ten minutes and tracked: python -m tests.counts.pairs [mice] [flies]

The recordings and their tracks are those of SLEAP's authors. The machine should be quiet.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import sleap_io

from tests import support
from tests.quick import scaled

DATA = support.SHARED.parent / "data"
PAIRS = {"mice": ("mice.mp4", "mice.tracked.slp", 1100), "flies": ("clip.mp4", "clip.slp", 1250)}
TRAINING = scaled(("--minutes", 10), ("--steps", 6, "--size", 64, "--width", 0.125))


def zoo(*arguments):
    done = support.cli(*arguments, "--json", timeout=900)
    assert done.returncode == 0, done.stderr
    return done.json


def first_frames(name, folder):
    """Return the labels before the cut, beside their video."""
    video, labels, cut = PAIRS[name]
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(DATA / name / video, folder / video)
    stored = sleap_io.load_slp(DATA / name / labels, open_videos=False)
    stored.labeled_frames = [frame for frame in stored if frame.frame_idx < scaled(cut, 12)]
    sleap_io.save_slp(stored, str(folder / "first.slp"))
    return folder / "first.slp"


def main(work, names):
    print("| Pair | Mean | Median | Lasting swaps | Unlisted | Stretches | Their frames | Lost |\n|" + " --- |" * 8)
    for name in names:
        (video, labels, cut), folder = PAIRS[name], work / name
        zoo("train", first_frames(name, folder), "--out", folder / "pipeline", *TRAINING)
        frames = scaled((), ("--frames", f"{cut - 4}:{cut + 4}"))
        tracking = ("--pipeline", folder / "pipeline", "--out", folder / "poses", "--slp", *frames)
        (summary,) = zoo("track", folder / video, *tracking)["videos"]
        scoring = ("evaluate", folder / "poses", "--data", DATA / name / labels)
        (whole,), (later,) = zoo(*scoring)["results"], zoo(*scoring, "--frames", f"{cut}:")["results"]
        found = json.loads(Path(summary["files"]["json"]).read_text("utf-8"))["found"]
        unsure = {number for each in summary["possible_swaps"] for number in range(*each["frames"])}
        swaps = whole["swaps"]
        cells = (
            *(f"{later['figures'][figure]['value']:.2f}" for figure in ("mean_error", "median_error")),
            *(("?", "?") if swaps is None else (len(swaps), sum(not swap["listed"] for swap in swaps))),
            len(summary["possible_swaps"]),
            f"{len(unsure)} of {len(found)}",
            sum(not all(animals) for animals in found),
        )
        print(f"| {name} |", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(os.environ.get("KEEP", temporary)), sys.argv[1:] or PAIRS)
