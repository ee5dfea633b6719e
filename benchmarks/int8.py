"""int8 against fp32 in ONNX Runtime, and trained ResNet-50's agreement on photos that calibration never saw."""

import numpy as np

import zoo
from benchmarks.common import FOUR_STACKS, PHOTOS, SHARED, bench, built, parity_of
from tests.quick import scaled
from zoo._media.images.image_files import natural_order
from zoo._media.images.reading import read_image

INT8 = ("--precision", "int8", "--calibration", PHOTOS)
CROPS = scaled(250, 2)
CLASSIFIER = scaled(
    ("resnet_v1_50", "--weights", "imagenet"),
    ("squeezenet", "--weights", SHARED / "squeezenet_fp16_caffe2_op7.onnx"),
)


def hourglass(work, *extra):
    return built(work, "hourglass4-int8" if extra else "hourglass4", *FOUR_STACKS, "--targets", "onnx", *extra)


def resnet(work, *extra):
    return built(work, "resnet-int8" if extra else "resnet", *CLASSIFIER, "--targets", "onnx", *extra)


def fresh_crops():
    random = np.random.default_rng(1)
    for photo in sorted(PHOTOS.iterdir(), key=natural_order)[1::3]:
        pixels = read_image(photo)
        for _ in range(CROPS):
            height, width = (np.array(pixels.shape[:2]) * random.uniform(0.35, 1)).astype(int)
            top, left = random.integers(np.array(pixels.shape[:2]) - (height, width) + 1)
            yield pixels[top : top + height, left : left + width][:, :: random.choice([1, -1])]


def run(work):
    for model in (hourglass, resnet):
        (found,) = bench(model(work, *INT8), against=model(work), processes=4, seconds=2)["comparisons"]
        (result,) = parity_of(model(work, *INT8))
        yield (
            f"{model.__name__}: {1 / found['ratio']:.2f}x faster ({1 / found['high']:.2f} to {1 / found['low']:.2f}), "
            f"{len(result.kept_in_float)} nodes kept in float; {result.agreement}"
        )
    theirs, ours = (
        [r["labels"][0] for r in zoo.load(resnet(work, *extra), parallel=True).stream(fresh_crops())]
        for extra in ((), INT8)
    )
    same = [a["index"] == b["index"] for a, b in zip(theirs, ours, strict=True) if a["score"] >= 0.5]
    yield f"resnet top-1 agrees on {sum(same)} of {len(same)} confident crops ({np.mean(same):.1%}), of {len(ours)}"
