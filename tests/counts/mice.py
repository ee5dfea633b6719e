"""The trained hourglass in each precision, against the labels: python -m tests.counts.mice [FOLDER]

The frames and labels are DeepLabCut's open-field example (Mathis et al. 2018). A crop is the extent of a frame's labels
plus 20 pixels. The weights never saw the last 23 frames, and neither does calibration.
"""

import contextlib
import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import zoo
from tests import support
from tests.quick import scaled
from zoo._media.images.framing import resize_nearest
from zoo.validation.parity.results import ParityReport

PROJECT = support.SHARED.parent / "data" / "openfield"
WEIGHTS = support.SHARED / "hourglass_2_openfield.safetensors"
MARGIN = 20
FRAMES, HELD_OUT, SIDE = scaled((None, 23, 256), (10, 2, 64))
NETWORK = scaled({"stacks": 2, "weights": WEIGHTS}, {"stacks": 1, "width": 0.125, "parts": 4, "size": SIDE})


def labelled_crops():
    """Yield each crop, with its labels in its own pixels."""
    (table,) = PROJECT.glob("labeled-data/*/CollectedData_*.csv")
    for name, *numbers in list(csv.reader(table.read_text().splitlines()))[3:][:FRAMES]:
        frame, points = (
            np.asarray(Image.open(PROJECT / name).convert("RGB")),
            np.reshape(numbers, (-1, 2)).astype(float),
        )
        low, high = np.rint([points.min(axis=0) - MARGIN, points.max(axis=0) + MARGIN]).astype(int).clip(0)
        yield frame[low[1] : high[1], low[0] : high[0]], points - low


def pixel_error(path, crops):
    """The mean distance to the labels, in the frame's pixels, of the peaks of bicubically enlarged heatmaps."""
    model, distances = zoo.load(path), []
    for crop, labels in crops:
        (maps,) = model.run((resize_nearest(crop, SIDE, SIDE)[None] - np.float32(128)) / 128)["output_heatmaps"]
        for part, label in enumerate(labels):
            enlarged = np.asarray(Image.fromarray(maps[..., part]).resize((SIDE, SIDE), Image.BICUBIC))
            peak = np.unravel_index(enlarged.argmax(), enlarged.shape)[::-1]
            distances.append(np.linalg.norm((np.array(peak) + 0.5) / SIDE * crop.shape[1::-1] - label))
    return np.mean(distances)


def calibration_folder(work):
    (folder := work / "crops").mkdir(parents=True, exist_ok=True)
    for number, (crop, _) in enumerate(list(labelled_crops())[:-HELD_OUT]):
        Image.fromarray(crop).save(folder / f"{number}.png")
    return folder


def main(work):
    crops, folder = list(labelled_crops()), calibration_folder(work)
    print("| Precision | Artifact | Parity | Error to the labels | Keypoints that agree |\n|" + " --- |" * 5)
    for precision in ("fp32", "fp16", "int8"):
        options = {"precision": precision, "calibration" if precision == "int8" else "samples": folder}
        build = zoo.build("hourglass", "mlmodel,onnx", out=work / precision, jobs=0, **NETWORK, **options)
        for result in ParityReport.model_validate(build.parity).results:
            error = pixel_error(work / precision / result.artifact, crops[-HELD_OUT:])
            cells = (precision, result.artifact, f"{result.status}, {result.worst.figure}", f"{error:.2f} px")
            print("|", " | ".join(map(str, (*cells, result.agreement))), "|", flush=True)


if __name__ == "__main__":
    with contextlib.nullcontext(sys.argv[1]) if sys.argv[1:] else tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
