"""Whole detectors, which end in suppression. Each is right by default, and its keywords are mistakes."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from tests import support
from tests.nets import Net
from zoo._core.libraries import library

SSD = support.SHARED / "ssd_mobilenet_v1_coco_uint8.tflite"


def in_half(proto):
    """By ONNX Runtime's converter, so that a file's fault does not depend on zoo's writer."""
    converter = library("onnxruntime.transformers.float16")
    proto = converter.convert_float_to_float16(proto, keep_io_types=True)
    library("onnxruntime.quantization").onnx_model.ONNXModel(proto).topological_sort()
    return proto


def _with_suppression(
    backbone,
    size,
    rows,
    threshold,
    overlap=0.3,
    limit=None,
    corners=(0, 1, 2, 3),
    score_column=None,
    first_class=0,
    class_of=None,
    is_sorted=True,
):
    """Turn "boxes", and "scores" with the background first, into rows of corners, score and class, padded with 0."""
    net = Net((), opset=13)
    net.add("Slice", [1], [99], [2], on="scores", name="objects")
    best = net.add("ReduceMax", axes=[2], name="best")
    net.add("Transpose", perm=(0, 2, 1), name="by_class")
    net.add("NonMaxSuppression", "by_class", [limit or rows], [overlap], [threshold], on="boxes", name="kept")
    index = net.add("Gather", 2, axis=1, name="index")
    if not is_sorted:  # In the order of the anchors.
        net.nodes.append(helper.make_node("Unique", [index], [index := "in_anchor_order"], axis=0))
    net.add("Gather", list(corners), on="boxes", axis=2, name="corners")
    net.add("Mul", np.array(size[::-1] * 2, float), name="scaled")
    if score_column is not None:
        best = net.add("Gather", [score_column], on="scores", axis=2, name="other_score")
    net.add("ArgMax", on=class_of or "objects", axis=2, name="class")
    net.add("Cast", to=TensorProto.FLOAT, name="as_float")
    net.add("Add", float(first_class), name="numbered")
    net.add("Concat", best, "numbered", on="scaled", axis=2, name="table")
    net.add("Gather", index, axis=1, name="found")
    net.add("Concat", np.zeros((1, rows, 6)), axis=1, name="padded")
    net.add("Slice", [0], [rows], [1], name="detections")
    for tensor in net.constants:  # A seeded backbone has constants of the same names.
        for node in net.nodes:
            node.input[:] = [f"head_{name}" if name == tensor.name else name for name in node.input]
        tensor.name = f"head_{tensor.name}"
    graph = backbone.graph
    graph.node.extend(net.nodes)
    graph.initializer.extend(net.constants)
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info("detections", TensorProto.FLOAT, (1, rows, 6)))
    return backbone


def faces(seed, half=False, threshold=0.7, **mistake):
    """The trained face detector. In fp16, its suppression stays in fp32."""
    proto = onnx.load(support.SHARED / "ssd_ultraface_rfb320_pytorch_op9.onnx")
    del proto.graph.input[1:]  # Its weights, which old exporters listed.
    proto.ir_version = 8
    proto = onnx.version_converter.convert_version(proto, 13)
    return _with_suppression(in_half(proto) if half else proto, (240, 320), 100, threshold, **mistake)


def objects(seed, threshold=0.4, **mistake):
    """A seeded detector of three classes, with a box of about three cells around each cell of a grid."""
    net = Net((1, 3, 48, 64), opset=13, seed=seed)
    net.conv(3, 8, strides=[2, 2])
    net.add("Relu")
    net.conv(8, 8, strides=[4, 4])
    net.add("Reshape", [1, 8, 48])
    cells = net.add("Transpose", perm=(0, 2, 1))
    net.add("Slice", [0], [4], [2])
    net.add("Tanh")
    net.add("Mul", 0.08)
    centres = (np.mgrid[:6, :8].reshape(2, -1).T[:, ::-1] + 0.5) / (8, 6)
    net.add("Add", np.hstack([centres - 0.18, centres + 0.18]), name="boxes")
    net.add("Slice", [4], [8], [2], on=cells)
    net.add("Softmax", axis=2, name="scores")
    net.outputs = ["boxes", "scores"]
    return _with_suppression(net.proto(), (48, 64), 20, threshold, **mistake)


def quantised_ssd(anchors_exchanged=False, **options):
    """Return the bytes of the trained TFLite file, with other options for its last operator."""
    schema, flexbuffers = library("ai_edge_litert.schema_py_generated"), library("flatbuffers.flexbuffers")
    model = schema.ModelT.InitFromPackedBuf(SSD.read_bytes(), 0)
    graph = model.subgraphs[0]
    last = graph.operators[-1]
    last.customOptions = list(flexbuffers.Dumps(flexbuffers.Loads(bytes(last.customOptions)) | options))
    if anchors_exchanged:
        anchors = model.buffers[graph.tensors[last.inputs[2]].buffer]
        count = graph.tensors[last.inputs[2]].shape[0]
        anchors.data = anchors.data.reshape(count, 4, -1)[:, [1, 0, 3, 2]].ravel()
    builder = library("flatbuffers").Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
