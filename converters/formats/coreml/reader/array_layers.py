"""The layers that work on arrays of any rank: activations, arithmetic, and moving data."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._core.records import Array
from zoo.converters.formats.coreml.reader import common, suppression
from zoo.converters.formats.coreml.reader.weights import Layer, Translations, weights
from zoo.converters.formats.coreml.specification import enum_name
from zoo.converters.ir.geometry import fixed
from zoo.converters.ir.onnx.builder import Tensor
from zoo.converters.refusal import require


def _affine(layer: Layer, x: Tensor, scale: float, shift: float) -> Tensor:
    x = x if scale == 1 else layer.b("Mul", x, float(scale))
    return layer.b("Add", x, float(shift)) if shift else x


def activation(layer: Layer) -> Tensor:
    b, x = layer.b, layer.x
    kind = str(layer.params.WhichOneof("NonlinearityType"))
    p: Any = getattr(layer.params, kind, None)

    def per_channel(params: Any) -> Array:
        values = weights(params, [-1, 1, 1])
        return values.reshape(()) if values.size == 1 else values

    activations: dict[str, Callable[[], Tensor]] = {
        "ELU": lambda: b("Elu", x, alpha=p.alpha),
        "PReLU": lambda: b("PRelu", x, per_channel(p.alpha)),
        "ReLU": lambda: b("Relu", x),
        "leakyReLU": lambda: b("LeakyRelu", x, alpha=p.alpha),
        "linear": lambda: _affine(layer, x, p.alpha, p.beta),
        "parametricSoftplus": lambda: b("Mul", b("Softplus", b("Mul", x, per_channel(p.beta))), per_channel(p.alpha)),
        "scaledTanh": lambda: b("Mul", b("Tanh", b("Mul", x, p.beta)), p.alpha),
        "sigmoid": lambda: b("Sigmoid", x),
        "sigmoidHard": lambda: b("HardSigmoid", x, alpha=p.alpha, beta=p.beta),
        "softplus": lambda: b("Softplus", x),
        "softsign": lambda: b("Softsign", x),
        "tanh": lambda: b("Tanh", x),
        "thresholdedReLU": lambda: b("Where", b("GreaterOrEqual", x, p.alpha), x, 0.0),
    }
    return common.choose("type", kind, activations)()


def unary(layer: Layer) -> Tensor:
    b, p = layer.b, layer.params
    x, epsilon = _affine(layer, layer.x, p.scale or 1.0, p.shift), p.epsilon or 1e-6
    functions: dict[str, Callable[[], Tensor]] = {
        "ABS": lambda: b("Abs", x),
        "EXP": lambda: b("Exp", x),
        "INVERSE": lambda: b("Reciprocal", b("Add", x, epsilon)),
        "LOG": lambda: b("Log", x),
        "POWER": lambda: b("Pow", x, p.alpha),
        "RSQRT": lambda: b("Reciprocal", b("Sqrt", b("Add", x, epsilon))),
        "SQRT": lambda: b("Sqrt", x),
        "THRESHOLD": lambda: b("Max", x, p.alpha),
    }
    return layer.choice("type", functions)()


def clamped_relu(layer: Layer) -> Tensor:
    return layer.b("Min", layer.b("LeakyRelu", layer.x, alpha=layer.params.alpha), layer.params.beta)


def _apply(op: str, layer: Layer) -> Tensor:
    return layer.b(op, *layer.inputs)


def _compare(op: str, layer: Layer) -> Tensor:
    return layer.b(op, layer.x, layer.inputs[1] if len(layer.inputs) > 1 else layer.params.alpha)


def _logical(op: str, layer: Layer) -> Tensor:
    return layer.b(op, *(layer.b.cast(x, np.bool_) for x in layer.inputs))


def _reduce(op: str, layer: Layer) -> Tensor:
    p = layer.params
    return layer.b.reduce(op, layer.x, [] if p.reduceAll else p.axes, p.keepDims)


def _arg(op: str, layer: Layer) -> Tensor:
    return layer.b(op, layer.x, axis=layer.params.axis, keepdims=int(not layer.params.removeDim))


def batched_matmul(layer: Layer) -> Tensor:
    b, p = layer.b, layer.params
    require(not p.int8DynamicQuantize, "int8DynamicQuantize")
    if len(layer.inputs) == 2:
        flags = (p.transposeA, p.transposeB)
        require(min(x.rank for x in layer.inputs) > 1, "a vector operand")
        return b(
            "MatMul", *(common.swap_last_axes(b, x) if flag else x for x, flag in zip(layer.inputs, flags, strict=True))
        )
    kernel = weights(p.weights, [p.weightMatrixSecondDimension, p.weightMatrixFirstDimension])
    product = b("MatMul", layer.x, kernel.T)
    return b("Add", product, weights(p.bias, [len(kernel)])) if p.hasBias else product


def rank_preserving_reshape(layer: Layer) -> Tensor:
    return layer.b.reshape(layer.x, list(layer.params.targetShape))


def squeeze(layer: Layer) -> Tensor:
    p, x = layer.params, layer.x
    axes = [axis for axis, size in enumerate(x.shape) if size == 1] if p.squeezeAll else list(p.axes)
    return layer.b("Squeeze", x, axes) if axes else x


def split_nd(layer: Layer) -> list[Tensor]:
    sizes = list(layer.params.splitSizes) or None
    return layer.b.many("Split", layer.output_count, layer.x, sizes, axis=layer.params.axis)


def slice_static(layer: Layer) -> Tensor:
    p = layer.params
    masks = (p.beginMasks, p.endMasks, p.squeezeMasks)
    return common.strided_slice(layer.b, layer.x, p.beginIds, p.endIds, p.strides, masks)


def constant_pad(layer: Layer) -> Tensor:
    p, x = layer.params, layer.x
    amounts = layer.inputs[1].known if len(layer.inputs) > 1 else p.padAmounts
    pads = [(int(before), int(after)) for before, after in np.reshape(amounts, (-1, 2))]
    if p.padToGivenOutputSizeMode:
        pads = [(max(a - size, 0), max(z - size, 0)) for (a, z), size in zip(pads, fixed(x.shape), strict=True)]
    return common.pad(layer.b, x, pads, "constant", p.value)


def slice_dynamic(layer: Layer) -> Tensor:
    p, (x, begin, *end) = layer.params, layer.inputs
    require(len(end) < 2, "strides or masks that are computed at run time")
    masks = (p.beginMasks, p.endMasks, p.squeezeMasks)
    return common.strided_slice(layer.b, x, begin, end[0] if end else p.endIds, p.strides, masks)


def tile(layer: Layer) -> Tensor:
    b = layer.b
    repeats = b.vector(layer.inputs[1:] or list(layer.params.reps))
    return b("Tile", layer.x, b.vector([*[1] * (layer.x.rank - fixed(repeats.shape)[0]), repeats]))


def range_dynamic(layer: Layer) -> Tensor:
    b, p = layer.b, layer.params
    require(len(layer.inputs) < 3, "a step that is computed at run time")
    end, *start = (b.reshape(x, []) for x in layer.inputs)
    return b("Range", start[0] if start else p.startValue, end, p.stepSizeValue)


def embedding(layer: Layer) -> Tensor:
    b, p = layer.b, layer.params
    table = weights(p.weights, [p.embeddingSize, p.vocabSize]).T
    table = table + weights(p.bias, [p.embeddingSize]) if p.hasBias else table
    return b("Gather", table, b("Squeeze", b.cast(layer.x, np.int64), [-1]))


def scatter_nd(layer: Layer) -> Tensor:
    mode = enum_name(layer.params, "mode").removeprefix("SCATTER_").lower()
    return common.scatter_nd(layer.b, layer.inputs, mode)


def cumsum(layer: Layer) -> Tensor:
    p = layer.params
    axis = int(layer.inputs[1].known.item()) if len(layer.inputs) > 1 else p.axis
    return layer.b("CumSum", layer.x, axis, exclusive=int(p.excludeFinalSum), reverse=int(p.reverse))


def _gather(op: str, layer: Layer) -> Tensor:
    return layer.b(op, layer.x, layer.b.cast(layer.inputs[1], np.int64), axis=layer.params.axis)


def top_k(layer: Layer) -> list[Tensor]:
    p = layer.params
    count = layer.b.vector(layer.inputs[1:] or [p.K])
    return layer.b.many("TopK", 2, layer.x, count, axis=p.axis, largest=int(not p.useBottomK))


def layer_normalization(layer: Layer) -> Tensor:
    b, p = layer.b, layer.params
    shape = list(p.normalizedShape)
    normalized = common.standardize(b, layer.x, range(-len(shape), 0), p.eps)
    return b("Add", b("Mul", normalized, weights(p.gamma, shape)), weights(p.beta, shape))


def gelu(layer: Layer) -> Tensor:
    modes = {name: name for name in ("EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION")}
    return common.gelu(layer.b, layer.x, layer.choice("mode", modes))


def _expand(layer: Layer, x: Any, shape: Any) -> Tensor:
    return layer.b("Expand", x, layer.b.cast(shape, np.int64) if isinstance(shape, Tensor) else common.integers(shape))


_FUNCTIONS = ("acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "erf", "floor", "round")
_BROADCASTING = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "pow": "Pow",
    "max": "Max",
    "min": "Min",
}
_COMPARISONS = {
    "equal": "Equal",
    "greaterEqual": "GreaterOrEqual",
    "greaterThan": "Greater",
    "lessEqual": "LessOrEqual",
    "lessThan": "Less",
}
_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")

LAYERS: Translations = {
    **{
        name: functools.partial(_apply, name.capitalize())
        for name in (*_FUNCTIONS, "sign", "sin", "sinh", "tan", "tanh")
    },
    **{f"{name}Broadcastable": functools.partial(_apply, op) for name, op in _BROADCASTING.items()},
    **{name: functools.partial(_compare, op) for name, op in _COMPARISONS.items()},
    **{f"logical{op}": functools.partial(_logical, op) for op in ("And", "Not", "Or", "Xor")},
    **{f"reduce{name}": functools.partial(_reduce, f"Reduce{name}") for name in _REDUCTIONS},
    "activation": activation,
    "argMax": functools.partial(_arg, "ArgMax"),
    "argMin": functools.partial(_arg, "ArgMin"),
    "argSort": lambda layer: common.argsort(layer.b, layer.x, layer.params.axis, layer.params.descending),
    "batchedMatmul": batched_matmul,
    "broadcastToDynamic": lambda layer: _expand(layer, *layer.inputs),
    "broadcastToLike": lambda layer: _expand(layer, layer.x, layer.b.shape(layer.inputs[1])),
    "broadcastToStatic": lambda layer: _expand(layer, layer.x, layer.params.targetShape),
    "clampedReLU": clamped_relu,
    "clip": lambda layer: layer.b("Clip", layer.x, layer.params.minVal, layer.params.maxVal),
    "concatND": lambda layer: common.concatenate(layer.b, layer.inputs, layer.params.axis, layer.params.interleave),
    "constantPad": constant_pad,
    "copy": lambda layer: layer.x,
    "cumSum": cumsum,
    "embeddingND": embedding,
    "exp2": lambda layer: layer.b("Pow", 2.0, layer.x),
    "expandDims": lambda layer: layer.b("Unsqueeze", layer.x, list(layer.params.axes)),
    "fillDynamic": lambda layer: _expand(layer, layer.params.value, layer.x),
    "fillLike": lambda layer: _expand(layer, layer.params.value, layer.b.shape(layer.x)),
    "fillStatic": lambda layer: _expand(layer, layer.params.value, layer.params.targetShape),
    "flattenTo2D": lambda layer: layer.b("Flatten", layer.x, axis=layer.params.axis),
    "floorDivBroadcastable": lambda layer: layer.b("Floor", _apply("Div", layer)),
    "gather": functools.partial(_gather, "Gather"),
    "gatherAlongAxis": functools.partial(_gather, "GatherElements"),
    "gatherND": lambda layer: layer.b("GatherND", layer.x, layer.b.cast(layer.inputs[1], np.int64)),
    "gelu": gelu,
    "getShape": lambda layer: layer.b.shape(layer.x),
    "layerNormalization": layer_normalization,
    "loadConstantND": lambda layer: layer.b.constant(weights(layer.params.data, list(layer.params.shape))),
    "notEqual": lambda layer: layer.b("Not", _compare("Equal", layer)),
    "NonMaximumSuppression": suppression.layer,
    "rangeDynamic": range_dynamic,
    "rangeStatic": lambda layer: layer.b(
        "Range", layer.params.startValue, layer.params.endValue, layer.params.stepSizeValue
    ),
    "rankPreservingReshape": rank_preserving_reshape,
    "reshapeDynamic": lambda layer: layer.b.reshape(layer.x, layer.inputs[1]),
    "reshapeLike": lambda layer: layer.b.reshape(layer.x, layer.b.shape(layer.inputs[1])),
    "reshapeStatic": lambda layer: layer.b.reshape(layer.x, list(layer.params.targetShape)),
    "reverse": lambda layer: common.reverse(layer.b, layer.x, np.flatnonzero(layer.params.reverseDim).tolist()),
    "scatterND": scatter_nd,
    "sliceDynamic": slice_dynamic,
    "sliceStatic": slice_static,
    "softmaxND": lambda layer: layer.b("Softmax", layer.x, axis=layer.params.axis),
    "splitND": split_nd,
    "squeeze": squeeze,
    "stack": lambda layer: common.stack(layer.b, layer.inputs, layer.params.axis),
    "tile": tile,
    "topK": top_k,
    "transpose": lambda layer: layer.b("Transpose", layer.x, perm=[axis % layer.x.rank for axis in layer.params.axes]),
    "unary": unary,
    "whereBroadcastable": lambda layer: layer.b("Where", layer.b.cast(layer.x, np.bool_), *layer.inputs[1:]),
    "whereNonZero": lambda layer: common.non_zero(layer.b, layer.x),
}
