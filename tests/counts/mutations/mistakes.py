"""Mistakes that concern a whole model: the models, what they are fed in use, and what can go wrong with each."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from tests import support
from tests.counts.mutations import detectors, networks, oracle

UNIT, CENTRED, PIXELS, IMAGENET = (0, 255), (127.5, 127.5), (0, 1), (115, 58)
_FREE_SIZES = ((224, 224), (96, 128), (97, 131), (226, 222), (480, 640), (720, 1280))


def _image(index, size, scaling):
    pixels = oracle.pixels_of(oracle.PHOTOS[index % len(oracle.PHOTOS)], size)
    return _scaled(pixels, scaling)


def _scaled(pixels, scaling):
    return ((pixels.transpose(2, 0, 1)[None] - np.float32(scaling[0])) / np.float32(scaling[1])).copy()


def _photos(size, scaling):
    return ([_image(index, size, scaling)] for index in range(len(oracle.PHOTOS)))


def _two_photos(size, scaling):
    return ([_image(index, size, scaling), _image(index + 1, size, scaling)] for index in range(16))


def _at_any_size(_, scaling, batches=(1,)):
    for index, size in enumerate(_FREE_SIZES):
        for batch in batches:
            yield [np.concatenate([_image(index + offset, size, scaling) for offset in range(batch)])]


def _with_each(values):
    return lambda size, scaling: ([_image(index, size, scaling), value] for index, value in enumerate(values))


def _crowds_and_photos(size, scaling):
    portraits = [support.SHARED / "photos" / name for name in ("astronaut.png", "grace_hopper.bmp", "camera.png")]
    for side in (1, 2, 4, 5):
        tiles = [oracle.pixels_of(path, (size[0] // side, size[1] // side)) for path in portraits]
        grid = np.vstack([np.hstack([tiles[(y + x) % 3] for x in range(side)]) for y in range(side)])
        yield [_scaled(grid, scaling)]
    yield from _photos(size, scaling)


def _as_bytes(size, _):
    return ([oracle.pixels_of(path, size)[None]] for path in oracle.PHOTOS[:24])


def _every_token(*_):
    return ([row[None]] for row in np.random.default_rng(0).permutation(1024).reshape(-1, 16))


@dataclass(frozen=True)
class Model:
    build: Callable
    size: tuple | None
    scaling: tuple = UNIT
    is_told: bool = False
    """Whether zoo is told the scaling. The source has no card."""
    feed: Callable = _photos
    targets: tuple = ("onnx", "openvino", "tflite", "mlpackage", "mlmodel")

    @property
    def options(self):
        return dict(zip(("mean", "std"), self.scaling, strict=True)) if self.is_told else {}

    def inputs(self):
        return self.feed(self.size, self.scaling)


_with = functools.partial
_ONNX, _AS_ONNX = ("onnx",), ("onnx", "openvino")
_ANY_BATCH = _with(_at_any_size, batches=(1, 3))
MODELS = {
    "stereo": Model(networks.stereo, (24, 32), feed=_two_photos),
    "depth": Model(_with(networks.maps, shape=(1, 3, 24, 32), channels=1), (24, 32), targets=_ONNX),
    "heatmaps": Model(_with(networks.maps, shape=(1, 3, 32, 32), channels=5), (32, 32), is_told=True),
    "cube": Model(_with(networks.maps, shape=(1, 3, 16, 16), channels=16), (16, 16)),
    "whole_faces": Model(detectors.faces, (240, 320), (127, 128), True, _crowds_and_photos, _ONNX),
    "objects": Model(detectors.objects, (48, 64), CENTRED, targets=_ONNX),
    "ssd": Model(
        lambda seed, **mistake: detectors.quantised_ssd(**mistake), (300, 300), PIXELS, True, _as_bytes, ("tflite",)
    ),
    "segmenter": Model(networks.segmenter, None, feed=_ANY_BATCH, targets=_AS_ONNX),
    "pooled": Model(networks.pooled, None, feed=_ANY_BATCH, targets=_AS_ONNX),
    "positional": Model(networks.positional, None, feed=_at_any_size, targets=_ONNX),
    "styles": Model(
        _with(networks.styles, rows=24), (24, 32), feed=_with_each(np.arange(24)[:, None]), targets=_AS_ONNX
    ),
    "tokens": Model(_with(networks.tokens, rows=1024), None, feed=_every_token, targets=_AS_ONNX),
    "filter": Model(networks.photo_filter, (48, 64), is_told=True, targets=("onnx", "tflite")),
    "label_map": Model(networks.label_map, (16, 16), CENTRED, targets=("onnx", "openvino", "tflite")),
    "if_dark": Model(_with(networks.branching, on="brightness", limit=0.3), (24, 32), is_told=True, targets=_ONNX),
    "if_tall": Model(_with(networks.branching, on="height", limit=512), None, feed=_at_any_size, targets=_ONNX),
    "if_asked": Model(
        _with(networks.branching, on="flag"),
        (24, 32),
        feed=_with_each([np.array(False), np.array(True)]),
        targets=_ONNX,
    ),
    "by_variance": Model(_with(networks.normalised, by="variance"), (32, 32), PIXELS),
    "by_length": Model(_with(networks.normalised, by="length"), (32, 32), PIXELS),
    "by_power": Model(_with(networks.normalised, by="power"), (32, 32), PIXELS, is_told=True),
    "on_pixels": Model(networks.plain, (32, 40), PIXELS),
    "on_centred_pixels": Model(networks.plain, (32, 40), (115, 1)),
    "on_imagenet": Model(networks.plain, (32, 40), IMAGENET),
    "two_heads": Model(networks.two_heads, (24, 32), CENTRED),
}


def _crossed(_):
    inputs, outputs = ("left_image", "right_image"), ("output_size", "output_offset")
    mistakes = {
        "inputs crossed": {"reads": (1, 0)},
        "outputs crossed": {"writes": (1, 0)},
        "inputs' names exchanged": {"inputs": ("right", "left")},
        "outputs' names exchanged": {"outputs": ("offset", "size")},
        "inputs renamed and crossed": {"inputs": inputs, "reads": (1, 0)},
        "outputs renamed and crossed": {"outputs": outputs, "writes": (1, 0)},
        "inputs numbered and reordered": {"inputs": ("input_0", "input_1"), "reads": (1, 0)},
        "outputs numbered and reordered": {"outputs": ("Identity", "Identity_1"), "writes": (1, 0)},
    }
    return {"stereo": mistakes}


def _transposed(_):
    transposed = {"map transposed": {"order": (0, 1, 3, 2)}}
    last = {"channels last, in the old shape": {"order": (0, 2, 3, 1), "keeps_shape": True}}
    return {
        "depth": transposed | {"map transposed, in the old shape": {"order": (0, 1, 3, 2), "keeps_shape": True}},
        "heatmaps": transposed | last | {"image transposed": {"input_transposed": True}},
        "cube": transposed | {"channels last": {"order": (0, 2, 3, 1)}},
    }


def _suppression(random):
    both = {
        "suppression lost": {"overlap": 1.0},
        "x and y exchanged": {"corners": (1, 0, 3, 2)},
        "the background's score": {"score_column": 0},
        "classes from 1": {"first_class": 1},
        "rows unsorted": {"is_sorted": False},
    }
    return {
        "whole_faces": both
        | {
            "other overlap": {"overlap": random.choice([0.5, 0.7, 0.8])},
            "other threshold": {"threshold": random.choice([0.5, 0.6, 0.8, 0.9])},
            "other limit": {"limit": int(random.choice([1, 5, 10]))},
        },
        "objects": both
        | {
            "other overlap": {"overlap": random.choice([0.1, 0.45, 0.5, 0.6])},
            "other threshold": {"threshold": random.choice([0.25, 0.5, 0.6])},
            "other limit": {"limit": int(random.choice([1, 3, 5]))},
            "the first class's score": {"score_column": 1},
            "class from the box's columns": {"class_of": "boxes"},
        },
    }


def _suppression_of_faces(random):
    """The seeded detector's scores lie so close that fp16 alone reorders its rows, which would hide a miss."""
    return {"whole_faces": _suppression(random)["whole_faces"]}


def _quantised(random):
    mistakes = {
        "other overlap": {"nms_iou_threshold": float(random.choice([0.3, 0.45, 0.5, 0.7]))},
        "suppression lost": {"nms_iou_threshold": 1.0},
        "other threshold": {"nms_score_threshold": float(random.choice([0.25, 0.3, 0.5]))},
        "other limit": {"max_detections": int(random.choice([5, 20]))},
        "suppression by class": {"use_regular_nms": True, "detections_per_class": 100},
        "x and y exchanged": {"anchors_exchanged": True},
        "other scale of centres": {"x_scale": 5.0, "y_scale": 5.0},
        "other scale of sizes": {"h_scale": 10.0, "w_scale": 10.0},
    }
    return {"ssd": mistakes}


def _baked(random):
    side = int(random.choice([224, 224, 256, 512]))
    declared = {"input size fixed": {"shape": ("N", 3, side, side)}, "batch fixed": {"shape": (1, 3, "H", "W")}}
    return {
        "segmenter": declared | {"output size baked": {"size": [side, side]}},
        "pooled": {
            "area baked": {"area": side * side},
            "batch baked in a reshape": {"rows": 1},
            "mean over the batch too": {"mean_over": (0, 2, 3)},
        },
    }


def _large_or_odd(random):
    limit = int(random.choice([256, 384, 512, 640, 1024]))
    return {
        "segmenter": {
            "padding for even sizes": {"pads": [0, 0, 1, 1]},
            "ceil mode lost": {"ceil_mode": 0},
            "a scale for a size": {"scale": 4.0},
        },
        "pooled": {"mean over a window": {"window": limit}},
        "positional": {"positions clipped": {"last": limit}, "positions in 8 bits": {"stored_as": TensorProto.UINT8}},
    }


def _tables(random):
    def mistakes(rows):
        swapped, pair = np.arange(rows), random.choice(rows, 2, replace=False)
        swapped[pair] = pair[::-1]
        return {
            "two rows swapped": {"order": swapped},
            "rows sorted as text": {"order": sorted(range(rows), key=str)},
            "index clipped": {"last": int(random.integers(rows // 2, rows - 1))},
            "last row lost": {"last": rows - 2},
        }

    return {"styles": mistakes(24), "tokens": mistakes(1024) | {"index in 8 bits": {"stored_as": TensorProto.UINT8}}}


def _integer_outputs(random):
    return {
        "filter": {
            "levels off": {"offset": float(random.choice([-4, -2, 2, 3, 4]))},
            "one level off": {"offset": 1.0},
            "truncation for rounding": {"rounds": False},
            "256 levels for 255": {"levels": 256.0},
            "clipped at video's white": {"top": 235.0},
        },
        "label_map": {
            "argmax on the wrong axis": {"axis": int(random.choice([2, 3]))},
            "labels off by one": {"first": 1},
            "last classes lost": {"classes": int(random.integers(10, 15))},
            "argmin": {"choice": "ArgMin"},
        },
    }


def _branches(random):
    mistakes = {
        "branches exchanged": {"branches": (1, 0)},
        "the usual branch always": {"branches": (1, 1)},
        "the rare branch scaled": {"gain": 1 + random.choice([0.01, 0.1, 1])},
    }
    return {
        "if_dark": mistakes | {"other limit": {"limit": 0.2}},
        "if_tall": mistakes | {"other limit": {"limit": 1024}},
        "if_asked": mistakes,
    }


def _overflow(_):
    return {name: {"squares in fp16": {}} for name in ("by_variance", "by_length", "by_power")}


def _real_scaling(random):
    wide = {"ReLU6 for ReLU": {"bound": 6.0}, "features clipped": {"bound": float(random.choice([20, 64]))}}
    return {
        "on_pixels": wide | {"input clipped as int8": {"input_range": (-128.0, 127.0)}},
        "on_centred_pixels": wide | {"input clipped as uint8": {"input_range": (0.0, 255.0)}},
        "on_imagenet": {"input clipped to -1 to 1": {"input_range": (-1.0, 1.0)}},
    }


def _second_output(random):
    gain = 1 + np.exp(random.uniform(np.log(1e-3), 0))
    mistakes = {
        "scaled": {"gain": gain},
        "one column scaled": {"column_gain": gain},
        "all zero": {"gain": 0.0},
        "other activation": {"activation": str(random.choice(["HardSigmoid", "Softmax"]))},
        "from an earlier layer": {"reads": "features"},
    }
    return {"two_heads": mistakes}


KINDS = {
    "crossed": (16, "fp32", _crossed),
    "transposed": (10, "fp32", _transposed),
    "detector": (18, "fp32", _suppression),
    "fp16 detector": (12, "fp16", _suppression_of_faces),
    "quantised detector": (8, "fp32", _quantised),
    "baked size": (10, "fp32", _baked),
    "large or odd size": (12, "fp32", _large_or_odd),
    "integer input": (11, "fp32", _tables),
    "integer output": (11, "fp32", _integer_outputs),
    "branch": (11, "fp32", _branches),
    "overflow": (6, "fp16", _overflow),
    "real scaling": (8, "fp32", _real_scaling),
    "second output": (7, "fp32", _second_output),
}
"""Each kind's share of 140, the precision that is asked for, and what draws {model: {mistake: keywords}}."""
