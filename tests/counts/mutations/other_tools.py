"""Trained models as other converters write them at their defaults. Run as a program, so that zoo patches none of them.

python -m tests.counts.mutations.other_tools FOLDER SOURCE:TOOL...
"""

import functools
import os
import shutil
import sys
import traceback
from pathlib import Path
from unittest import mock

from tests.support import SHARED

_ALL = ("tf2onnx", "tflite", "mlprogram", "neuralnetwork", "openvino")
_FROM_TFLITE, _FROM_TORCH, _ONLY_OPENVINO = ("tf2onnx", "openvino"), _ALL[2:], ("openvino",)
_CENTRED, _UNIT, _PIXELS = (127.5, 127.5), (0, 255), (0, 1)
_IMAGENET = ("123.675,116.28,103.53", "58.395,57.12,57.375")
SOURCES = {
    "hourglass.pb": (_PIXELS, _ALL),
    "mobilenet_v1_025_128_features.pb": (_CENTRED, _ALL),
    "wild/FSRCNN_x3.pb": (None, _ONLY_OPENVINO),
    "mobilenet_v1_vww_96.h5": (_UNIT, _ALL),
    "dscnn_kws_savedmodel": (None, _ALL),
    "mobilenet_v1_025_224_float.tflite": (_CENTRED, _FROM_TFLITE),
    "mobilenet_v1_025_224_uint8.tflite": (_PIXELS, _FROM_TFLITE),
    # OpenVINO's file of this one is not faithful: on a CPU without VNNI it is 35% from LiteRT on photos.
    "mobilenet_v2_100_224_int8.tflite": (_PIXELS, [tool for tool in _FROM_TFLITE if tool != "openvino"]),
    "posenet_mobilenet_v1_075_uint8.tflite": (_PIXELS, _FROM_TFLITE),
    "hourglass.tflite": (_PIXELS, _FROM_TFLITE),
    "wild/face_detection_full_range_sparse.tflite": (_CENTRED, _ONLY_OPENVINO),
    "ssd_ultraface_rfb320_pytorch_op9.onnx": ((127, 128), _ONLY_OPENVINO),
    "mobilenet_v3_face_ortopt.onnx": (_IMAGENET, _ONLY_OPENVINO),
    "mnist_pytorch_op18.onnx": ((33.3, 78.6), _ONLY_OPENVINO),
    "acasxu_matlab_op8.onnx": (None, _ONLY_OPENVINO),
    "squeezenet_fp16_caffe2_op7.onnx": (None, _ONLY_OPENVINO),
    "wild/yunet_n_dynamic.onnx": (None, _ONLY_OPENVINO),
    "wild/ch_PP-OCRv4_det_infer.onnx": (None, _ONLY_OPENVINO),
    "whole_faces.onnx": ((127, 128), _ONLY_OPENVINO),
    "residual.h5": (_UNIT, _ALL),
    "unet.h5": (_UNIT, _ALL),
    "two_maps.h5": (_CENTRED, _ALL),
    "mnasnet0_5.pt2": (_IMAGENET, _FROM_TORCH),
    "squeezenet1_1.pt2": (_IMAGENET, _FROM_TORCH),
}
"""Each one's mean and std, if it takes images of one size, and the tools that read it. The last six are seeded."""
SUFFIXES = dict(zip(_ALL, (".onnx", ".tflite", ".mlpackage", ".mlmodel", ".xml"), strict=True))


def source_path(name, folder):
    return SHARED / name if (SHARED / name).exists() else folder / name


def file_path(name, tool, folder):
    return folder / f"{Path(name).name}-{tool}" / f"converted{SUFFIXES[tool]}"


def _seeded_keras(name):
    import tf_keras

    tf_keras.utils.set_random_seed(0)
    layers, image = tf_keras.layers, tf_keras.Input((48, 64, 3), name="image")
    conv = functools.partial(layers.Conv2D, padding="same", kernel_initializer="he_normal")
    skip = conv(16, 3, activation="relu")(image)
    if name == "unet.h5":
        x = conv(16, 3, activation="relu")(layers.MaxPool2D()(skip))
        x = layers.Concatenate()([layers.Conv2DTranspose(8, 2, 2, activation="relu")(x), skip])
        return tf_keras.Model(image, conv(1, 3, activation="sigmoid", name="mask")(x))
    if name == "two_maps.h5":
        x = layers.UpSampling2D(interpolation="bilinear")(layers.LeakyReLU()(conv(16, 3, strides=4)(skip)))
        return tf_keras.Model(image, [conv(5, 1, name="heatmaps")(x), conv(10, 1, name="offsets")(x)])
    x = layers.BatchNormalization()(layers.SeparableConv2D(16, 3, padding="same")(skip))
    x = conv(32, 3, strides=2, activation="swish")(layers.Add()([x, skip]))
    x = layers.GlobalAveragePooling2D()(x)
    return tf_keras.Model(image, layers.Dense(10, "softmax", kernel_initializer="he_normal", name="classes")(x))


@functools.cache
def _seeded_torch(name):
    import torch
    import torchvision

    from tests.counts.mutations import oracle

    torch.manual_seed(0)
    module = torchvision.models.get_model(Path(name).stem, num_classes=20)
    scaling = {"size": (96, 96), "channels": "RGB", "layout": "NCHW", "mean": [115], "std": [58]}
    photos = torch.cat([torch.from_numpy(x) for x in oracle.inputs(scaling)]).contiguous()
    torch.optim.swa_utils.update_bn([photos], module)  # Without real statistics, the signal dies out.
    return module.eval(), photos[:1].clone()


def _make_source(path):
    if path.suffix == ".h5":
        _seeded_keras(path.name).save(path)
    elif path.suffix == ".pt2":
        import torch

        module, example = _seeded_torch(path.name)
        torch.export.save(torch.export.export(module, (example,)), path)
    else:
        from tests.counts.mutations import detectors

        path.write_bytes(detectors.faces(0).SerializeToString())


def _exported(source, folder):
    """A Keras model goes through a SavedModel, which every tool reads."""
    if source.suffix != ".h5":
        return source
    import tf_keras

    if not (path := folder / f"{source.stem}_savedmodel").exists():
        tf_keras.models.load_model(source, compile=False).save(path)
    return path


def _ends(source):
    """Return the names of a frozen graph's inputs, and of its output."""
    import tensorflow as tf

    nodes = tf.compat.v1.GraphDef.FromString(source.read_bytes()).node
    return [node.name for node in nodes if node.op == "Placeholder"], [nodes[-1].name]


def _tf2onnx(source, path):
    import tf2onnx.convert

    arguments = [{".pb": "--graphdef", ".tflite": "--tflite", "": "--saved-model"}[source.suffix], str(source)]
    if source.suffix == ".pb":
        inputs, outputs = (",".join(f"{name}:0" for name in names) for names in _ends(source))
        arguments += ["--inputs", inputs, "--outputs", outputs]
    with mock.patch.object(sys, "argv", ["tf2onnx", *arguments, "--output", str(path)]):
        tf2onnx.convert.main()


def _tflite(source, path):
    import tensorflow as tf

    if source.suffix == ".pb":
        converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(str(source), *_ends(source))
    else:
        converter = tf.lite.TFLiteConverter.from_saved_model(str(source))
    path.write_bytes(converter.convert())


def _coremltools(source, path, kind):
    import coremltools

    if source.suffix == ".pt2":
        import torch

        module, example = _seeded_torch(source.name)
        inputs = [coremltools.TensorType(shape=example.shape)]
        model = coremltools.convert(torch.jit.trace(module, example), inputs=inputs, convert_to=kind)
    elif source.suffix == ".pb":  # With TensorFlow 2 it takes a function, and no frozen graph.
        import tensorflow as tf

        graph = tf.compat.v1.GraphDef.FromString(source.read_bytes())
        function = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph, name=""), [])
        ends = ([f"{name}:0" for name in names] for names in _ends(source))
        model = coremltools.convert([function.prune(*ends)], source="tensorflow", convert_to=kind)
    else:
        model = coremltools.convert(str(source), source="tensorflow", convert_to=kind)
    model.save(str(path))


def _openvino(source, path):
    import openvino

    if source.suffix == ".pt2":
        import torch

        model = openvino.convert_model(torch.export.load(source))
    else:
        model = openvino.convert_model(source)
    openvino.save_model(model, path)


_TOOLS = {"tf2onnx": _tf2onnx, "tflite": _tflite, "openvino": _openvino}
_TOOLS |= {kind: functools.partial(_coremltools, kind=kind) for kind in ("mlprogram", "neuralnetwork")}


def main(folder, wanted):
    """A tool that cannot convert a model leaves its error in place of the file."""
    sys.modules["openvino_telemetry"] = None  # OpenVINO then sends nothing.
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    folder.mkdir(parents=True, exist_ok=True)
    for name, tool in (entry.split(":") for entry in wanted):
        source, path = source_path(name, folder), file_path(name, tool, folder)
        if not source.exists():
            _make_source(source)
        unfinished = folder / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        try:
            _TOOLS[tool](_exported(source, folder), unfinished / path.name)
        except Exception:
            (unfinished / "error.txt").write_text(traceback.format_exc())
        unfinished.rename(path.parent)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
