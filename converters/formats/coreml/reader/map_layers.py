"""The layers that treat the last three axes as channels, height and width."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from zoo.converters.formats.coreml.reader import common
from zoo.converters.formats.coreml.reader.weights import Layer, Translations, weights
from zoo.converters.ir import geometry
from zoo.converters.ir.geometry import Pads, Window, fixed
from zoo.converters.ir.onnx.builder import FAR, Tensor
from zoo.converters.refusal import Unsupported, require

_SAME = {"BOTTOM_RIGHT_HEAVY": "same", "TOP_LEFT_HEAVY": "same_lower"}


def _borders(amounts: Any) -> Pads:
    return [(edge.startEdgeSize, edge.endEdgeSize) for edge in amounts.borderAmounts] or [(0, 0), (0, 0)]


def _padding(layer: Layer) -> Pads | str:
    params = layer.params
    if params.HasField("same"):
        return layer.choice("asymmetryMode", _SAME, params.same)
    return _borders(params.valid.paddingAmounts)


def convolution(layer: Layer) -> Tensor:
    b, p = layer.b, layer.params
    require(len(layer.inputs) == 1, "weights that are computed at run time")
    window = Window(list(p.kernelSize) or [3, 3], list(p.stride) or [1, 1], list(p.dilationFactor) or [1, 1])
    groups, padding = p.nGroups or 1, _padding(layer)
    bias = weights(p.bias, [p.outputChannels]) if p.hasBias else None
    if p.isDeconvolution:
        require(set(window.dilations) == {1}, "a dilated deconvolution")
        kernel = weights(p.weights, [p.kernelChannels, p.outputChannels // groups, *window.kernel], 1)
        return layer.on_maps(
            lambda x: common.deconvolve(b, x, kernel, bias, window, padding, groups, list(p.outputShape))
        )
    kernel = weights(p.weights, [p.outputChannels, p.kernelChannels, *window.kernel])
    return layer.on_maps(lambda x: common.convolve(b, x, kernel, bias, window, padding, groups))


def pooling(layer: Layer) -> Tensor:
    b, p = layer.b, layer.params
    kind = layer.choice("type", {"MAX": "max", "AVERAGE": "average", "L2": "l2"})
    if p.globalPooling:
        if kind == "l2":
            return b.reduce("ReduceL2", layer.x, [-2, -1], True)
        return layer.on_maps(lambda x: b("GlobalMaxPool" if kind == "max" else "GlobalAveragePool", x))
    window = Window(list(p.kernelSize) or [3, 3], list(p.stride) or [1, 1], [1, 1])
    ceil = p.HasField("includeLastPixel")
    padding = [(n, n) for n in p.includeLastPixel.paddingAmounts or [0, 0]] if ceil else _padding(layer)
    counted = not p.avgPoolExcludePadding
    return layer.on_maps(lambda x: common.pool(b, kind, x, window, padding, ceil, counted))


def inner_product(layer: Layer) -> Tensor:
    b, p, x = layer.b, layer.params, layer.x
    require(not p.int8DynamicQuantize, "int8DynamicQuantize")
    kernel = weights(p.weights, [p.outputChannels, p.inputChannels])
    bias = weights(p.bias, [p.outputChannels]) if p.hasBias else None
    result = b("Gemm", b.reshape(x, [-1, p.inputChannels]), kernel, bias, transB=1)
    last = [p.outputChannels] if x.rank < 4 else [p.outputChannels, 1, 1]
    shape = [*(b.size(x, axis) for axis in range(x.rank - len(last))), *last]
    return result if x.rank == 2 else b.reshape(result, shape)


def batchnorm(layer: Layer) -> Tensor:
    b, p = layer.b, layer.params
    gamma, beta = (weights(values, [p.channels]) for values in (p.gamma, p.beta))
    epsilon = p.epsilon or 1e-5
    if not p.computeMeanVar:
        mean, variance = (weights(values, [p.channels]) for values in (p.mean, p.variance))
        return layer.on_maps(lambda x: b("BatchNormalization", x, gamma, beta, mean, variance, epsilon=epsilon))
    require(p.instanceNormalization, "statistics of the batch")
    return layer.on_maps(lambda x: b("InstanceNormalization", x, gamma, beta, epsilon=epsilon))


def mvn(layer: Layer) -> Tensor:
    b, p, x = layer.b, layer.params, layer.x
    axes = [-3, -2, -1] if p.acrossChannels else [-2, -1]
    if p.normalizeVariance:
        return common.standardize(b, x, axes, p.epsilon or 1e-6)
    return b("Sub", x, b.reduce("ReduceMean", x, axes, True))


def lrn(layer: Layer) -> Tensor:
    p = layer.params
    require(p.localSize % 2, "an even localSize")
    return layer.on_maps(lambda x: layer.b("LRN", x, alpha=p.alpha, beta=p.beta, bias=p.k or 1.0, size=p.localSize))


def crop(layer: Layer) -> Tensor:
    if len(layer.inputs) == 2:
        starts = list(layer.params.offset)
        ends = [start + size for start, size in zip(starts, fixed(layer.inputs[1].shape[-2:]), strict=True)]
    else:
        borders = _borders(layer.params.cropAmounts)
        starts, ends = [n for n, _ in borders], [-n or FAR for _, n in borders]
    return layer.b("Slice", layer.x, starts, ends, [-2, -1])


def padding(layer: Layer) -> Tensor:
    p = layer.params
    modes = {"constant": "constant", "reflection": "reflect", "replication": "edge"}
    mode = common.choose("padding type", str(p.WhichOneof("PaddingType")), modes)
    return common.pad(layer.b, layer.x, _borders(p.paddingAmounts), mode, p.constant.value)


def upsample(layer: Layer) -> Tensor:
    p = layer.params
    factors = list(p.fractionalScalingFactor or p.scalingFactor) or [1, 1]
    bilinear = {
        "DEFAULT": geometry.LEGACY_BILINEAR,
        "ALIGN_CORNERS_TRUE": geometry.ALIGNED_BILINEAR,
        "ALIGN_CORNERS_FALSE": geometry.HALF_PIXEL_BILINEAR,
    }
    resampling = layer.choice("mode", {"NN": geometry.REPEAT, "BILINEAR": layer.choice("linearUpsampleMode", bilinear)})
    return layer.on_maps(lambda x: common.upsample(layer.b, x, factors, resampling))


def resize_bilinear(layer: Layer) -> Tensor:
    methods = {
        "STRICT_ALIGN_ENDPOINTS_MODE": "strict",
        "ALIGN_ENDPOINTS_MODE": "aligned",
        "UPSAMPLE_MODE": "upsample",
        "ROI_ALIGN_MODE": "offset",
    }
    method = layer.choice("samplingMethod", methods, layer.params.mode)
    return layer.on_maps(lambda x: common.sample_grid(layer.b, x, list(layer.params.targetSize) or [1, 1], method))


def _per_item(params: Any, shape: Any) -> Any:
    """A shape of [C] means one value per channel, not per column."""
    return weights(params, [*shape, 1, 1] if len(shape) == 1 else list(shape))


def scale(layer: Layer) -> Tensor:
    b, p = layer.b, layer.params
    scaled = b("Mul", layer.x, _per_item(p.scale, p.shapeScale))
    return b("Add", scaled, _per_item(p.bias, p.shapeBias)) if p.hasBias else scaled


def dot(layer: Layer) -> Tensor:
    b = layer.b
    product = b.reduce("ReduceSum", b("Mul", *layer.inputs), [-3], True)
    if not layer.params.cosineSimilarity:
        return product
    return b("Div", product, b("Mul", *(b.reduce("ReduceL2", x, [-3], True) for x in layer.inputs)))


def reduce(layer: Layer) -> Tensor:
    b, x = layer.b, layer.x
    axes = layer.choice("axis", {"CHW": [-3, -2, -1], "HW": [-2, -1], "C": [-3], "H": [-2], "W": [-1]})
    names = {"SUM": "Sum", "AVG": "Mean", "PROD": "Prod", "SUMSQUARE": "SumSquare", "L1": "L1", "L2": "L2"}
    name = layer.choice("mode", names | {"MAX": "Max", "MIN": "Min", "LOGSUM": "LogSum", "ARGMAX": "ArgMax"})
    if name == "ArgMax":
        require(len(axes) == 1, "ARGMAX over several axes")
        return b("ArgMax", x, axis=axes[0])
    if name == "LogSum":  # Here it means the sum of logarithms.
        x, name = b("Log", b("Add", x, layer.params.epsilon or 1e-6)), "Sum"
    return b.reduce(f"Reduce{name}", x, axes, True)


def _in_order(layer: Layer, channels: int, height: int, width: int) -> Tensor:
    b = layer.b
    if layer.choice("mode", {"CHANNEL_FIRST": True, "CHANNEL_LAST": False}):
        return layer.on_maps(lambda x: b.reshape(x, [-1, channels, height, width]))

    def channels_last(x: Tensor) -> Tensor:
        return b(
            "Transpose",
            b.reshape(b("Transpose", x, perm=[0, 2, 3, 1]), [-1, height, width, channels]),
            perm=[0, 3, 1, 2],
        )

    return layer.on_maps(channels_last)


def reshape(layer: Layer) -> Tensor:
    target = list(layer.params.targetShape)
    require(len(target) == 3 or layer.is_old, "a sequence length")
    return _in_order(layer, *target[-3:])


def permute(layer: Layer) -> Tensor:
    order = list(layer.params.axis) or [0, 1, 2, 3]
    if layer.is_old:
        return layer.b("Transpose", layer.x, perm=order)
    if layer.x.rank == 5:
        sequence, *others = (axis + 1 if axis else 0 for axis in order)
        return layer.b("Transpose", layer.x, perm=[sequence, 1, *others])
    raise Unsupported("a tensor that is not of rank 5")


def concat(layer: Layer) -> Tensor:
    sequence_axis = -4 if layer.is_old else -5
    return layer.b("Concat", *layer.inputs, axis=sequence_axis if layer.params.sequenceConcat else -3)


def reorganize_data(layer: Layer) -> Tensor:
    modes: dict[str, tuple[str, dict[str, str]]] = {
        "SPACE_TO_DEPTH": ("SpaceToDepth", {}),
        "DEPTH_TO_SPACE": ("DepthToSpace", {"mode": "DCR"}),
        "PIXEL_SHUFFLE": ("DepthToSpace", {"mode": "CRD"}),
    }
    op, settings = layer.choice("mode", modes)
    return layer.on_maps(lambda x: layer.b(op, x, blocksize=layer.params.blockSize, **settings))


def slice_(layer: Layer) -> Tensor:
    p = layer.params
    axis = layer.choice("axis", {"CHANNEL_AXIS": -3, "HEIGHT_AXIS": -2, "WIDTH_AXIS": -1})
    return layer.b("Slice", layer.x, [p.startIndex], [p.endIndex], [axis], [p.stride or 1])


def load_constant(layer: Layer) -> Tensor:
    values = weights(layer.params.data, list(layer.params.shape))
    return layer.b.constant(values[None] if layer.is_old else values[None, None])


def _combine(op: str, layer: Layer) -> Tensor:
    if len(layer.inputs) == 1 and op in ("Add", "Mul"):
        return layer.b(op, layer.x, np.float32(layer.params.alpha))
    return functools.reduce(lambda left, right: layer.b(op, left, right), layer.inputs)


LAYERS: Translations = {
    "add": functools.partial(_combine, "Add"),
    "average": lambda layer: layer.b(
        "Div", functools.reduce(functools.partial(layer.b, "Add"), layer.inputs), float(len(layer.inputs))
    ),
    "batchnorm": batchnorm,
    "bias": lambda layer: layer.b("Add", layer.x, _per_item(layer.params.bias, layer.params.shape)),
    "concat": concat,
    "convolution": convolution,
    "crop": crop,
    "dot": dot,
    "flatten": lambda layer: _in_order(layer, math.prod(fixed(layer.x.shape[-3:])), 1, 1),
    "innerProduct": inner_product,
    "l2normalize": lambda layer: common.unit_length(layer.b, layer.x, layer.params.epsilon or 1e-6),
    "loadConstant": load_constant,
    "lrn": lrn,
    "max": functools.partial(_combine, "Max"),
    "min": functools.partial(_combine, "Min"),
    "multiply": functools.partial(_combine, "Mul"),
    "mvn": mvn,
    "padding": padding,
    "permute": permute,
    "pooling": pooling,
    "reduce": reduce,
    "reorganizeData": reorganize_data,
    "reshape": reshape,
    "resizeBilinear": resize_bilinear,
    "scale": scale,
    "slice": slice_,
    "softmax": lambda layer: layer.b("Softmax", layer.x, axis=-3),
    "split": lambda layer: layer.b.many("Split", layer.output_count, layer.x, axis=-3),
    "upsample": upsample,
}
