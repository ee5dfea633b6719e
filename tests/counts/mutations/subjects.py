"""The trained models of the campaign, each as an ONNX file with a card, and its faithful conversions."""

import functools
import itertools
import json
from pathlib import Path

import zoo
from tests import support
from tests.counts.mutations import oracle

MODELS = support.SHARED
SAMPLES = oracle.PHOTOS[:64]
"""What fp16 and int8 are verified on: as many as --samples takes."""
CALIBRATION = oracle.PHOTOS[64:112]
IMAGENET = {"mean": "123.675,116.28,103.53", "std": "58.395,57.12,57.375"}
CONVERTED = {
    "mobilenet": (
        "mobilenet_v1_025_224_float.tflite",
        {"mean": 127.5, "std": 127.5, "labels": MODELS / "labels" / "imagenet_labels.txt"},
    ),
    "person": ("mobilenet_v1_vww_96.h5", {"mean": 0, "std": 255}),
    "faces": ("ssd_ultraface_rfb320_pytorch_op9.onnx", {"mean": 127, "std": 128}),
    "face_maps": ("mobilenet_v3_face_ortopt.onnx", IMAGENET),
    "digits": ("mnist_pytorch_op18.onnx", {"mean": 33.3, "std": 78.6}),
    "pose": ("hourglass.pb", {"mean": 0, "std": 1, "task": "heatmaps"}),
}
BUILT = {
    "squeezenet": ("squeezenet", "squeezenet_fp16_caffe2_op7.onnx"),
    "mice": ("hourglass", "hourglass_2_openfield.safetensors"),
}


class Subject:
    def __init__(self, name, work):
        self.name, self.folder = name, Path(work, "subjects", name)
        options = {"out": self.folder / "source", "parity": False, "jobs": 0, "cache": False}
        if not (self.folder / "source" / "manifest.json").exists():
            if name in BUILT:
                model, weights = BUILT[name]
                zoo.build(model, "onnx", weights=MODELS / weights, **options)
            else:
                zoo.convert(MODELS / CONVERTED[name][0], "onnx", **options, **CONVERTED[name][1])
        manifest = json.loads((self.folder / "source" / "manifest.json").read_text())
        self.path, self.preprocessing = (
            self.folder / "source" / manifest["artifacts"]["onnx"]["path"],
            manifest["preprocessing"],
        )
        self._answers = None

    @property
    def answers(self):
        """The outputs for each photo, each computed when it is first needed."""
        self._answers, copy = itertools.tee(self._answers or oracle.answers("onnx", self.path, self.preprocessing))
        return copy

    def faithful(self, target, precision="fp32", image_input=False):
        """Return the artifact, and the layers that its gate kept in float."""
        out = self.folder / f"{target}-{precision}{'-image' if image_input else ''}"
        if not (out / "manifest.json").exists():
            options = {"parity": False} if precision == "fp32" else {"calibration": CALIBRATION}
            support.convert(self.path, target, out, precision=precision, image_input=image_input, **options)
        (result,) = json.loads((out / "parity.json").read_text())["results"]
        return out / result["artifact"], result["kept_in_float"]


subject = functools.cache(Subject)
