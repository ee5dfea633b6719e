"""PyTorch's NCHW ONNX to a SavedModel and TFLite, against onnx-tf, onnx2tf and the native TensorFlow graph."""

import shutil

import numpy as np

from benchmarks.common import ROUNDS, ZOO, cost, peer_python, spread, time_ratios
from benchmarks.conversion import STOCK, frozen
from tests.quick import scaled

ONNX_TF = "import sys, onnx, onnx_tf.backend as b; b.prepare(onnx.load(sys.argv[1])).export_graph(sys.argv[2])"
# torchvision's name, and the same network as zoo defines it in TensorFlow.
MODELS = scaled(
    {"resnet50": ("resnet_v1_50", 0, "torch"), "mobilenet_v2": ("mobilenet_v2",)}, {"squeezenet1_1": ("squeezenet",)}
)


def onnx2tf(work, source, out):
    """It overwrites its input, and downloads sample images unless they are in its folder."""
    samples = np.random.default_rng(0).random((20, 128, 128, 3), np.float32)
    np.save(work / "calibration_image_sample_data_20x128x128x3_float32.npy", samples)
    copy = shutil.copyfile(source, work / "for_onnx2tf.onnx")
    return cost(peer_python(work, "onnx2tf"), "-m", "onnx2tf", "-i", copy, "-o", out, "-osd", cwd=work)


def run(work):
    for name, native in MODELS.items():
        if not (source := work / f"torch_{name}.onnx").exists():
            cost(*STOCK, "onnx_from_torchvision", name, source)
        ours, first, second = (work / f"{name}_by_{tool}" for tool in ("zoo", "onnx_tf", "onnx2tf"))
        rounds = [
            (
                cost(*ZOO, "convert", source, "--targets", "savedmodel,tflite", "--no-cache", "--out", ours).seconds,
                cost(peer_python(work, "onnx-tf"), "-c", ONNX_TF, source, first).seconds,
                onnx2tf(work, source, second).seconds,
            )
            for _ in range(ROUNDS)
        ]
        yield "{}, seconds to convert: zoo {}, onnx-tf {}, onnx2tf {}".format(
            name, *(spread(seconds, 1) for seconds in np.transpose(rounds))
        )
        saved = (ours / f"{source.stem}_savedmodel", first, second)
        ratios = time_ratios(*saved, against=frozen(work, native[0], *native), processes=3)
        yield "{}, a SavedModel's time over the native graph's: zoo {}, onnx-tf {}, onnx2tf {}".format(name, *ratios)
        (ratio,) = time_ratios(ours / f"{source.stem}.tflite", against=second / "for_onnx2tf_float32.tflite")
        yield f"{name}, our TFLite file's time over onnx2tf's: {ratio}"
