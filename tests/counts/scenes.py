"""`zoo train` with its defaults on drawn scenes of other animals and views: python -m tests.counts.scenes [NAME...]

Each network takes 1,200 steps on one thread, so that a busy machine gives the same figures. The test is on 50 new
images with every point known.
"""

import dataclasses
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import zoo
from tests.pose.training.scenes import BLACK_AND_WHITE, FACE, FLY, WALKER, Scene
from tests.quick import scaled

VGA = ((640, 480),)
TEST_IMAGES, FILM_FRAMES = scaled((50, 300), (4, 4))
TRAINING = scaled({"steps": 1200}, {"steps": 6, "size": 64, "width": 0.125})
SCENES = {
    "two": (Scene(coats=BLACK_AND_WHITE, length=100, sizes=VGA), 80),
    "colours": (
        Scene(coats={"red": (170, 60, 50), "green": (50, 120, 60), "blue": (60, 80, 200)}, length=70, sizes=VGA),
        80,
    ),
    "alike": (Scene(coats={"one": (25, 25, 25), "other": (25, 25, 25)}, length=100, sizes=VGA), 80),
    "side": (Scene(WALKER, length=160, sizes=((800, 300),), view="side", missing=0.2), 20),
    "fixed": (Scene(FACE, length=330, sizes=((400, 400),), view="fixed", bend=0.008), 60),
    "fly": (Scene(FLY, {"fly": (70, 40, 20)}, length=70, sizes=((1024, 1024),), missing=0.05), 100),
    "sizes": (Scene(length=70, sizes=((320, 240), (800, 600), (480, 640)), scales=(0.7, 2.0, 1.0)), 60),
    "many": (Scene(length=80, sizes=((320, 240),)), 3000),
}


def swaps(scene, video, pipeline, has_identities):
    """In a video: the frames in which an animal's prediction is nearer to another animal."""
    truth = scene.video(video, FILM_FRAMES)
    found = np.array([row["keypoints"] for row in zoo.track(video, pipeline=pipeline)]).swapaxes(2, 3)
    nearest = np.linalg.norm(found[:, :, None] - truth[:, None], axis=-1).mean(axis=-1).argmin(axis=2)
    return int((nearest != (range(len(scene.coats)) if has_identities else nearest[0])).any(axis=1).sum())


def main(work, scenes):
    print("| Scene | Frames | Length | Pose model | Turned | Mirrored | Mean | Median | Swaps |\n|" + " --- |" * 9)
    for name, (scene, count) in scenes.items():
        data = scene.project(work / name / "data", count)
        test = dataclasses.replace(scene, missing=0).project(work / name / "test", TEST_IMAGES, seed=1)
        done = zoo.train(data, work / name / "out", test=test, threads=1, **TRAINING)
        plan, error, swapped = done["plan"], done["held_out"][0]["error"], ""
        if len(scene.coats) > 1:
            swapped = f"{swaps(scene, work / name / 'film.mp4', done['pipeline'], name != 'alike')} of {FILM_FRAMES}"
        size = "x".join(map(str, plan["pose"]["size"])) + ("" if plan["locator"] else ", whole frame")
        cells = (name, count, scene.length, size, f"{plan['rotation']:g}", "yes" if plan["mirror"] else "no")
        print(
            "|", " | ".join(map(str, cells)), f"| {error['mean']:.2f} | {error['median']:.2f} | {swapped} |", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(os.environ.get("KEEP", folder)), {name: SCENES[name] for name in sys.argv[1:] or SCENES})
