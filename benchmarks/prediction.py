"""`zoo run` against the bare runtime, its memory, and SSD's decoding."""

import itertools
import shutil
import time

import numpy as np

import zoo
from benchmarks.common import PHOTOS, ROUNDS, SHARED, ZOO, built, cost, spread, summed_up
from tests.quick import scaled
from zoo._core.libraries import library
from zoo._inference.tasks.ssd import decode_ssd
from zoo._media.images.framing import fit
from zoo._media.images.reading import read_image

MODEL, FEW, MANY = scaled(("googlenet", 350, 1400), ("squeezenet", 2, 8))


def copies(work, count):
    folder = work / f"photos{count}"
    folder.mkdir(exist_ok=True)
    for number, photo in zip(range(count), itertools.cycle(sorted(PHOTOS.iterdir()))):
        shutil.copyfile(photo, folder / f"{number}{photo.suffix}")
    return folder


def seconds(call, count):
    start = time.perf_counter()
    for _ in range(count):
        call()
    return time.perf_counter() - start


def bare_seconds(model):
    session = library("onnxruntime").InferenceSession(model, providers=["CPUExecutionProvider"])
    feeds = {"input": np.random.default_rng(0).random((1, 224, 224, 3), np.float32)}
    session.run(None, feeds)
    return seconds(lambda: session.run(None, feeds), FEW)


def run(work):
    model, folder = built(work / "onnx", MODEL, MODEL, "--targets", "onnx") / f"{MODEL}.onnx", copies(work, FEW)
    pairs = [(cost(*ZOO, "run", model, folder), bare_seconds(model)) for _ in range(ROUNDS)]
    ours, bare = map(np.array, zip(*pairs, strict=True))
    yield f"{FEW} photos: {summed_up(ours)}; {spread(ours[:, 0] / bare)} times {FEW} bare inferences"
    yield f"{MANY} photos: {summed_up([cost(*ZOO, 'run', model, copies(work, MANY)) for _ in range(ROUNDS)])}"
    weights = SHARED / "ssd_mobilenet_v1_coco_uint8.tflite"
    detector, times = zoo.load(built(work, "ssd", "ssd_mobilenet_v1", "--weights", weights, "--targets", "onnx")), []
    for photo in PHOTOS.iterdir():
        preprocessing = detector._preprocessing
        encodings, logits = (
            x[0] for x in detector.run(preprocessing.apply(fit(read_image(photo), preprocessing)[0][None])).values()
        )
        times.append(seconds(lambda e=encodings, s=logits: decode_ssd(e, s, (300, 300), 0.3, 100), 200) * 5)
    yield f"SSD decoding at 0.3: {spread(times)} ms, over the photos"
