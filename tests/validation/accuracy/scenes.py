"""Drawn images with their labels, and networks whose outputs on them are known beforehand."""

import contextlib
import io
import json

import numpy as np
from PIL import Image

from tests.nets import Net

PARTS = ("nose", "left ear", "tail")
WIDTH, HEIGHT = 64, 48
RAW = {"mean": 0, "std": 255}
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8", newline="")
    return path


def class_folders(root, folders):
    """`folders` has the colours of each folder's images."""
    for name, colours in folders.items():
        for number, colour in enumerate(colours):
            save(root / name / f"{number}.png", np.full((8, 8, 3), COLOURS[colour]))
    return root


def colour_classifier(path, count=3, outputs=(0, 1, 2), gain=9.0):
    """Red, green and blue images get these outputs. After that, higher outputs come first."""
    weights = np.zeros((3, count))
    weights[range(3), outputs] = gain
    net = Net(("N", 3, 8, 8))
    net.add("GlobalAveragePool")
    net.add("Flatten")
    net.add("Gemm", weights, np.linspace(0, 1, count))
    return net.save(path)


def dots(frame):
    """The pixel of each part: red, green and blue."""
    return np.array([[10 + frame, 8], [30, 12 + 2 * frame], [50 - frame, 36]])


def dot_finder(path, order=(0, 1, 2), gain=1.0):
    """Its heatmaps are the image's channels, so it finds the centre of each dot's pixel."""
    net = Net(("N", HEIGHT, WIDTH, 3))
    net.add("Gather", list(order), axis=3)
    net.add("Mul", gain)
    return net.save(path)


def named(folder, names=PARTS):
    """Return a file for --labels."""
    return write(folder / "names.json", list(names))


def table(rows, parts=PARTS, animals=None):
    columns = [(animal, part) for animal in animals or [None] for part in parts for _ in "xy"]
    header = [["scorer"] + ["me"] * len(columns)]
    header += [["individuals"] + [animal for animal, _ in columns]] if animals else []
    header += [["bodyparts"] + [part for _, part in columns], ["coords"] + ["x", "y"] * (len(columns) // 2)]
    body = [[name, *("" if np.isnan(x) else f"{x:g}" for x in np.ravel(points))] for name, points in rows.items()]
    return "".join(",".join(row) + "\n" for row in header + body)


def project(root, offsets=(0, 0), frames=8):
    """Return the CSV and the labels of a DeepLabCut project, whose labels lie `offsets` from the dots."""
    labels = np.stack([dots(frame) for frame in range(frames)]) + 0.5 + np.asarray(offsets)
    for frame in range(frames):
        pixels = np.zeros((HEIGHT, WIDTH, 3))
        pixels[dots(frame)[:, 1], dots(frame)[:, 0], range(3)] = 255
        save(root / "labeled-data" / "day1" / f"img{frame}.png", pixels)
    rows = {f"labeled-data/day1/img{frame}.png": labels[frame] for frame in range(frames)}
    return write(root / "labeled-data" / "day1" / "CollectedData_me.csv", table(rows)), labels


def pycocotools_summary(labels, results, kind="bbox", sigmas=None):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(labels)
        evaluator = COCOeval(truth, truth.loadRes(results), kind)
        if sigmas is not None:
            evaluator.params.kpt_oks_sigmas = np.array(sigmas)
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return [None if value < 0 else value for value in evaluator.stats]


def values(result):
    return {name: figure["value"] for name, figure in result["figures"].items()}
