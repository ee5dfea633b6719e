"""Small seeded networks of kinds that no shared model is. Each is right by default, and its keywords are mistakes."""

import numpy as np
from onnx import TensorProto, helper

from tests.nets import Net

FREE = ("N", 3, "H", "W")


def _stem(shape, seed, channels=8, **attributes):
    net = Net(shape, seed=seed)
    net.conv(3, channels, name="stem", **attributes)
    net.add("Relu", name="features")
    return net


def _add_input(net, name, dtype, shape):
    net.inputs.append(helper.make_tensor_value_info(name, dtype, shape))


def stereo(seed, inputs=("left", "right"), reads=(0, 1), outputs=("size", "offset"), writes=(0, 1)):
    """Two inputs of one shape, and two outputs of one shape."""
    net = Net((), seed=seed)
    net.inputs.clear()
    for name in inputs:
        _add_input(net, name, TensorProto.FLOAT, (1, 3, 24, 32))
    net.add("Concat", inputs[reads[1]], on=inputs[reads[0]], axis=1, name="both")
    net.conv(6, 8)
    features = net.add("Relu")
    for position in writes:
        net.conv(8, 2, on=features, name=outputs[position])
    net.outputs = list(outputs)
    return net.proto()


def maps(seed, shape, channels, order=None, keeps_shape=False, input_transposed=False):
    net = Net(shape, seed=seed)
    if input_transposed:
        net.add("Transpose", perm=(0, 1, 3, 2))
    net.conv(3, 8)
    net.add("Relu")
    net.conv(8, channels, name="head" if order else "maps")
    if order:
        net.add("Transpose", perm=order, name="moved" if keeps_shape else "maps")
    if keeps_shape:
        net.add("Reshape", [1, channels, *shape[2:]], name="maps")
    return net.proto()


def segmenter(seed, shape=FREE, size=None, scale=None, pads=None, ceil_mode=1):
    """It shrinks the image four times, and resizes its map to the image's size."""
    net = _stem(shape, seed, strides=[2, 2], **({"pads": pads} if pads else {"auto_pad": "SAME_UPPER"}))
    net.add("MaxPool", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=ceil_mode, name="pooled")
    head = net.conv(8, 2, size=1, name="head")
    if scale:
        net.add("Resize", "", [1.0, 1.0, scale, scale], mode="linear", name="mask")
    else:
        sizes = size or net.add("Shape", on="x", start=2)
        net.add("Shape", on=head, end=2)
        net.add("Resize", "", "", net.add("Concat", sizes, axis=0), on=head, mode="linear", name="mask")
    proto = net.proto()
    batch, _, height, width = FREE if shape == FREE else shape
    declared = (batch, 2, *(size or (("H4", "W4") if scale else (height, width))))
    proto.graph.output[0].CopyFrom(helper.make_tensor_value_info("mask", TensorProto.FLOAT, declared))
    return proto


def pooled(seed, shape=FREE, window=None, area=None, mean_over=(2, 3), rows=-1):
    """A classifier that scales each channel by its mean, as squeeze-and-excitation does."""
    net = _stem(shape, seed, strides=[4, 4])
    if window:
        net.add("Slice", [0, 0], [window // 4] * 2, [2, 3])
    if area:
        net.add("ReduceSum", [2, 3])
        net.add("Div", area / 16, name="mean")
    else:
        net.add("ReduceMean", axes=mean_over, name="mean")
    net.add("Sigmoid")
    net.add("Mul", "features")
    net.add("GlobalAveragePool")
    net.add("Reshape", [rows, 8], name="flat")
    net.add("Gemm", net.weights(5, 8), transB=1, name="logits")
    return net.proto()


def positional(seed, last=None, stored_as=None):
    """It adds each column's position, as CoordConv does."""
    net = _stem((1, 3, "H", "W"), seed, channels=2, strides=[2, 2])
    net.add("Shape")
    width = net.add("Gather", 3)
    net.add("Range", width, 1, on=net.constant(0), name="columns")
    if last:
        net.add("Min", last // 2)
    if stored_as:
        net.add("Cast", to=stored_as)
    net.add("Cast", to=TensorProto.FLOAT)
    net.add("Mul", 0.01)
    net.add("Add", "features", name="encoded")
    return net.proto()


def _look_up(net, table, index, order=None, last=None, stored_as=None):
    if last is not None:
        index = net.add("Min", last, on=index)
    if stored_as:
        net.add("Cast", on=index, to=stored_as)
        index = net.add("Cast", to=TensorProto.INT64)
    return net.add("Gather", index, on=net.constant(table if order is None else table[order]), name="row")


def styles(seed, rows, **mistake):
    net = _stem((1, 3, 24, 32), seed)
    _add_input(net, "style", TensorProto.INT64, [1])
    _look_up(net, 1 + 0.5 * net.random.standard_normal((rows, 8, 1, 1)), "style", **mistake)
    net.add("Mul", "features")
    net.conv(8, 3, name="styled")
    return net.proto()


def tokens(seed, rows, **mistake):
    net = Net((), seed=seed)
    net.inputs.clear()
    _add_input(net, "tokens", TensorProto.INT64, [1, 16])
    _look_up(net, net.random.standard_normal((rows, 8)), "tokens", **mistake)
    net.add("MatMul", net.weights(8, 4))
    net.add("Tanh", name="tags")
    return net.proto()


def photo_filter(seed, levels=255.0, offset=0.0, rounds=True, top=255.0):
    net = _stem((1, 3, 48, 64), seed)
    net.conv(8, 3, gain=0.3)
    net.add("Mul", 0.3)
    net.add("Add", "x")
    net.add("Mul", levels, name="levels")
    net.add("Add", offset, name="shifted")
    if rounds:
        net.add("Round")
    net.add("Clip", 0.0, top, name="clipped")
    net.add("Cast", to=TensorProto.UINT8, name="pixels")
    return net.proto()


def label_map(seed, axis=1, first=0, classes=16, choice="ArgMax"):
    """As many classes as rows and columns, so that the wrong axis gives the right shape."""
    net = _stem((1, 3, 16, 16), seed)
    net.conv(8, 16, gain=4)
    if classes < 16:
        net.add("Slice", [0], [classes], [1])
    net.add(choice, axis=axis, keepdims=0, name="best" if first else "labels")
    if first:
        net.add("Add", first, name="labels")
    return net.proto()


def branching(seed, on, limit=None, branches=(0, 1), gain=1.0):
    """One convolution for dark images, for tall ones or where a flag is set, and another for the rest."""
    net = _stem((1, 3, "H", "W") if on == "height" else (1, 3, 24, 32), seed, channels=4, strides=[2, 2])
    if on == "flag":
        _add_input(net, "condition", TensorProto.BOOL, [])
    elif on == "height":
        net.add("Shape", on="x")
        net.add("Gather", 2)
        net.add("Greater", limit, name="condition")
    else:
        net.add("ReduceMean", on="x", keepdims=0)
        net.add("Less", limit, name="condition")
    kernels = [net.constant(gain * net.weights(2, 4, 1, 1)), net.constant(net.weights(2, 4, 1, 1))]
    graphs = {
        name: helper.make_graph(
            [helper.make_node("Conv", ["features", kernels[index]], [f"{name}_map"])],
            name,
            [],
            [helper.make_tensor_value_info(f"{name}_map", TensorProto.FLOAT, None)],
        )
        for name, index in zip(("then_branch", "else_branch"), branches, strict=True)
    }
    net.add("If", on="condition", name="map", **graphs)
    return net.proto()


def normalised(seed, by):
    """It squares its features, which fp16 holds for pixels of -1 to 1 and not for those of 0 to 255."""
    net = Net((1, 3, 32, 32), seed=seed)
    features = net.conv(3, 8, gain=4)
    if by == "variance":
        features = net.add("Sub", net.add("ReduceMean", axes=[2, 3]), on=features)
    net.add("Mul", features, name="squares")
    if by == "length":
        net.add("ReduceSum", [1], name="energy")
    else:
        net.add("ReduceMean", axes=[2, 3], name="energy")
    net.add("Add", 1e-2)
    net.add("Div", net.add("Sqrt"), on=features)
    net.conv(8, 3, name="map")
    return net.proto()


def plain(seed, input_range=None, bound=None):
    net = Net((1, 3, 32, 40), seed=seed)
    if input_range:
        net.add("Clip", *input_range)
    net.conv(3, 8, gain=0.7, name="stem")
    net.add(*(("Clip", 0.0, bound) if bound else ("Relu",)), name="features")
    net.conv(8, 4, name="map")
    return net.proto()


def two_heads(seed, gain=1.0, column_gain=1.0, activation="Sigmoid", reads="deeper"):
    """A map of large values, and then a few small numbers."""
    net = _stem((1, 3, 24, 32), seed)
    net.conv(8, 8)
    net.add("Relu", name="deeper")
    net.conv(8, 4, gain=100, name="map")
    net.add("GlobalAveragePool", on=reads, name="pooled")
    net.add("Flatten")
    net.add("Gemm", net.weights(3, 8), transB=1)
    net.add(activation, name="activated")
    net.add("Mul", 0.01 * gain * np.array([1, 1, column_gain]), name="pose")
    net.outputs = ["map", "pose"]
    return net.proto()
