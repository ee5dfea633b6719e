"""ML program operators. Each function takes the operator's own inputs by name, so an unknown one is refused."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.converters.formats.coreml.reader import common, suppression
from zoo.converters.ir import geometry
from zoo.converters.ir.geometry import Pads, Window, fixed
from zoo.converters.ir.onnx.builder import Builder, Tensor
from zoo.converters.refusal import require

Optional = Tensor | None


def _value(x: Optional, default: Any = None) -> Any:
    return default if x is None else x.known.tolist()


def _window(kernel: Any, strides: Optional, dilations: Optional = None) -> Window:
    ones = [1] * len(kernel)
    return Window(list(kernel), _value(strides, ones), _value(dilations, ones))


def _pads(window: Window, pad_type: Optional, pad: Optional) -> Pads | str:
    kind = _value(pad_type, "valid")
    if kind in ("same", "same_lower"):
        return str(kind)
    require(kind in ("valid", "custom"), f"pad_type {kind}")
    return _pairs(pad) if kind == "custom" and pad else [(0, 0)] * len(window.kernel)


def _pairs(pad: Tensor) -> Pads:
    return [(before, after) for before, after in pad.known.reshape(-1, 2).tolist()]


def conv(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Optional = None,
    strides: Optional = None,
    pad_type: Optional = None,
    pad: Optional = None,
    dilations: Optional = None,
    groups: Optional = None,
) -> Tensor:
    window = _window(weight.shape[2:], strides, dilations)
    return common.convolve(b, x, weight, bias, window, _pads(window, pad_type, pad), _value(groups, 1))


def conv_transpose(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Optional = None,
    strides: Optional = None,
    pad_type: Optional = None,
    pad: Optional = None,
    dilations: Optional = None,
    groups: Optional = None,
    output_shape: Optional = None,
) -> Tensor:
    window = _window(weight.shape[2:], strides, dilations)
    pads = _pads(window, pad_type, pad)
    return common.deconvolve(b, x, weight, bias, window, pads, _value(groups, 1), _value(output_shape, [])[2:])


def _pool(
    kind: str,
    b: Builder,
    x: Tensor,
    kernel_sizes: Tensor,
    strides: Optional = None,
    pad_type: Optional = None,
    pad: Optional = None,
    ceil_mode: Optional = None,
    exclude_padding_from_average: Optional = None,
) -> Tensor:
    window = _window(_value(kernel_sizes), strides)
    pads = _pads(window, pad_type, pad)
    return common.pool(b, kind, x, window, pads, _value(ceil_mode), not _value(exclude_padding_from_average))


def linear(b: Builder, x: Tensor, weight: Tensor, bias: Optional = None) -> Tensor:
    if x.rank == 2:
        return b("Gemm", x, weight, bias, transB=1)
    product = b("MatMul", x, common.swap_last_axes(b, weight))
    return b("Add", product, bias) if bias else product


def matmul(b: Builder, x: Tensor, y: Tensor, transpose_x: Optional = None, transpose_y: Optional = None) -> Tensor:
    pairs = ((x, transpose_x), (y, transpose_y))
    return b("MatMul", *(common.swap_last_axes(b, value) if _value(flag) else value for value, flag in pairs))


def _affine_terms(channels: int | None, gamma: Optional, beta: Optional) -> tuple[Any, Any]:
    return gamma or np.ones(channels or 1), beta or np.zeros(channels or 1)


def batch_norm(
    b: Builder,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    gamma: Optional = None,
    beta: Optional = None,
    epsilon: Optional = None,
) -> Tensor:
    return b(
        "BatchNormalization", x, *_affine_terms(x.shape[1], gamma, beta), mean, variance, epsilon=_value(epsilon, 1e-5)
    )


def instance_norm(
    b: Builder, x: Tensor, gamma: Optional = None, beta: Optional = None, epsilon: Optional = None
) -> Tensor:
    return b("InstanceNormalization", x, *_affine_terms(x.shape[1], gamma, beta), epsilon=_value(epsilon, 1e-5))


def layer_norm(
    b: Builder,
    x: Tensor,
    axes: Optional = None,
    gamma: Optional = None,
    beta: Optional = None,
    epsilon: Optional = None,
) -> Tensor:
    chosen = sorted(axis % x.rank for axis in _value(axes, range(x.rank)))
    shape = [size if axis in chosen else 1 for axis, size in enumerate(x.shape)]
    x = common.standardize(b, x, chosen, _value(epsilon, 1e-5))
    x = b("Mul", x, b.reshape(gamma, shape)) if gamma else x
    return b("Add", x, b.reshape(beta, shape)) if beta else x


def local_response_norm(b: Builder, x: Tensor, size: Tensor, alpha: Tensor, beta: Tensor, k: Tensor) -> Tensor:
    require(_value(size) % 2, "an even size")
    return b("LRN", x, size=_value(size), alpha=_value(alpha), beta=_value(beta), bias=_value(k))


def upsample_nearest_neighbor(
    b: Builder, x: Tensor, scale_factor_height: Optional = None, scale_factor_width: Optional = None
) -> Tensor:
    return common.upsample(b, x, [_value(scale_factor_height, 1), _value(scale_factor_width, 1)], geometry.REPEAT)


def upsample_bilinear(
    b: Builder,
    x: Tensor,
    scale_factor_height: Optional = None,
    scale_factor_width: Optional = None,
    align_corners: Optional = None,
    half_pixel_centers: Optional = None,
) -> Tensor:
    resampling = geometry.HALF_PIXEL_BILINEAR if _value(half_pixel_centers, True) else geometry.LEGACY_BILINEAR
    factors = [_value(scale_factor_height, 1), _value(scale_factor_width, 1)]
    return common.upsample(b, x, factors, geometry.ALIGNED_BILINEAR if _value(align_corners, True) else resampling)


def resize_bilinear(
    b: Builder, x: Tensor, target_size_height: Tensor, target_size_width: Tensor, sampling_mode: Optional = None
) -> Tensor:
    methods = {
        "STRICT_ALIGN_CORNERS": "strict",
        "ALIGN_CORNERS": "aligned",
        "DEFAULT": "upsample",
        "OFFSET_CORNERS": "offset",
        "UNALIGN_CORNERS": "half_pixel",
    }
    method = common.choose("sampling_mode", _value(sampling_mode, "DEFAULT"), methods)
    return common.sample_grid(b, x, [_value(target_size_height), _value(target_size_width)], method)


def resize_nearest_neighbor(b: Builder, x: Tensor, target_size_height: Tensor, target_size_width: Tensor) -> Tensor:
    target = [_value(target_size_height), _value(target_size_width)]
    require(all(t % size == 0 for t, size in zip(target, fixed(x.shape[-2:]), strict=True)), "a fractional factor")
    return common.resize(b, x, target, geometry.REPEAT)


def slice_by_index(
    b: Builder,
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    stride: Optional = None,
    begin_mask: Optional = None,
    end_mask: Optional = None,
    squeeze_mask: Optional = None,
) -> Tensor:
    masks = (_value(begin_mask, []), _value(end_mask, []), _value(squeeze_mask, []))
    return common.strided_slice(b, x, begin, end, _value(stride, [1] * x.rank), masks)


def slice_by_size(b: Builder, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    starts, sizes = _value(begin), _value(size)
    open_end = [n == -1 or start + n == 0 for start, n in zip(starts, sizes, strict=True)]
    return common.strided_slice(b, x, starts, np.add(starts, sizes).tolist(), [1] * x.rank, ([], open_end, []))


def split(
    b: Builder, x: Tensor, axis: Tensor, num_splits: Optional = None, split_sizes: Optional = None
) -> list[Tensor]:
    sizes = _value(split_sizes)
    return b.many("Split", len(sizes) if sizes else _value(num_splits), x, sizes, axis=_value(axis))


def pad(b: Builder, x: Tensor, pad: Tensor, mode: Optional = None, constant_val: Optional = None) -> Tensor:
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}
    return common.pad(
        b, x, _pairs(pad), common.choose("mode", _value(mode, "constant"), modes), _value(constant_val, 0)
    )


def _gather(
    op: str,
    b: Builder,
    x: Tensor,
    indices: Tensor,
    axis: Optional = None,
    batch_dims: Optional = None,
    validate_indices: Optional = None,
) -> Tensor:
    require(not _value(batch_dims), "batch_dims")
    return b(op, x, b.cast(indices, np.int64), axis=_value(axis, 0))


def squeeze(b: Builder, x: Tensor, axes: Optional = None) -> Tensor:
    chosen = [axis for axis in _value(axes, range(x.rank)) if x.shape[axis] == 1]
    return b("Squeeze", x, chosen) if chosen else x


def cast(b: Builder, x: Tensor, dtype: Tensor) -> Tensor:
    integers = dict.fromkeys(("int8", "uint8", "int16", "uint16", "int32"), np.int32)
    types = {"fp16": np.float32, "fp32": np.float32, "bool": np.bool_, **integers}
    return b.cast(x, common.choose("dtype", _value(dtype), types))


def _reduce(op: str, b: Builder, x: Tensor, axes: Optional = None, keep_dims: Optional = None) -> Tensor:
    return b.reduce(op, x, _value(axes, []), _value(keep_dims, False))


def _arg(
    op: str, b: Builder, x: Tensor, axis: Tensor, keep_dims: Optional = None, output_dtype: Optional = None
) -> Tensor:
    return b.cast(b(op, x, axis=_value(axis), keepdims=int(_value(keep_dims, False))), np.int32)


def gather_nd(
    b: Builder, x: Tensor, indices: Tensor, batch_dims: Optional = None, validate_indices: Optional = None
) -> Tensor:
    return b("GatherND", x, b.cast(indices, np.int64), batch_dims=_value(batch_dims, 0))


def scatter_nd(
    b: Builder, data: Tensor, indices: Tensor, updates: Tensor, mode: Tensor, validate_indices: Optional = None
) -> Tensor:
    return common.scatter_nd(b, [data, indices, updates], _value(mode))


def topk(
    b: Builder,
    x: Tensor,
    k: Tensor,
    axis: Tensor,
    ascending: Tensor,
    sort: Optional = None,
    return_indices: Optional = None,
    output_indices_dtype: Optional = None,
) -> list[Tensor]:
    count = b.reshape(b.cast(k, np.int64), [1])
    values, indices = b.many("TopK", 2, x, count, axis=_value(axis), largest=int(not _value(ascending)))
    return [values, b.cast(indices, np.int32)] if _value(return_indices, True) else [values]


def argsort(b: Builder, x: Tensor, axis: Tensor, ascending: Tensor) -> Tensor:
    return b.cast(common.argsort(b, x, _value(axis), not _value(ascending)), np.int32)


def cumsum(b: Builder, x: Tensor, axis: Tensor, exclusive: Tensor, reverse: Tensor) -> Tensor:
    return b("CumSum", x, axis, exclusive=int(_value(exclusive)), reverse=int(_value(reverse)))


def floor_div(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.cast(b("Floor", b.cast(x, np.float32) / b.cast(y, np.float32)), x.dtype)


def select(builder: Builder, cond: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """ONNX Runtime cannot choose between booleans."""
    dtype = np.int32 if a.dtype == np.bool_ else a.dtype
    return builder.cast(builder("Where", cond, builder.cast(a, dtype), builder.cast(b, dtype)), a.dtype)


def affine_dequantize(b: Builder, quantized_data: Tensor, zero_point: Tensor, scale: Tensor, axis: Tensor) -> Tensor:
    shape = [-1 if index == _value(axis) % quantized_data.rank else 1 for index in range(quantized_data.rank)]
    centred = quantized_data.known.astype(np.float32) - zero_point.known.reshape(shape)
    return b.constant(centred * scale.known.reshape(shape))


def lut_to_dense(b: Builder, lut: Tensor, indices: Tensor, shape: Tensor) -> Tensor:
    codes = common.unpack_bits(
        indices.known.tobytes(), int(math.log2(lut.known.size)), math.prod(_value(shape)), "little"
    )
    return b.constant(lut.known[codes].reshape(_value(shape)))


def _unary(op: str, b: Builder, x: Tensor) -> Tensor:
    return b(op, x)


def _binary(op: str, b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b(op, x, y)


def _with_alpha(op: str, b: Builder, x: Tensor, alpha: Tensor) -> Tensor:
    return b(op, x, alpha=_value(alpha))


def _per_channel(x: Tensor, values: Tensor) -> Any:
    return values.known.reshape(-1, *[1] * (x.rank - 2))


_UNARY = (
    "abs acos asin atan ceil cos cosh erf exp floor identity relu round sigmoid sign sin sinh softplus softsign sqrt "
    "tan tanh"
)
_BINARY = {
    **{name: name.capitalize() for name in ("add", "equal", "greater", "less", "mul", "pow", "sub")},
    **{f"logical_{name}": name.capitalize() for name in ("and", "or", "xor")},
    "greater_equal": "GreaterOrEqual",
    "less_equal": "LessOrEqual",
    "maximum": "Max",
    "minimum": "Min",
    "real_div": "Div",
}
_REDUCTIONS = {
    **{name: name.title().replace("_", "") for name in ("log_sum", "log_sum_exp", "max", "mean", "min", "prod")},
    **{"l1_norm": "L1", "l2_norm": "L2", "sum": "Sum", "sum_square": "SumSquare"},  # noqa: PIE800
}

OPERATORS: dict[str, Callable[..., Tensor | list[Tensor]]] = {
    **{name: functools.partial(_unary, name.capitalize()) for name in _UNARY.split()},
    **{name: functools.partial(_binary, op) for name, op in _BINARY.items()},
    **{f"reduce_{name}": functools.partial(_reduce, f"Reduce{op}") for name, op in _REDUCTIONS.items()},
    **{
        function.__name__: function
        for function in (
            *(batch_norm, cast, conv, conv_transpose, instance_norm, layer_norm, linear, local_response_norm),
            *(matmul, pad, resize_bilinear, resize_nearest_neighbor, slice_by_index, slice_by_size, split),
            *(squeeze, upsample_bilinear, upsample_nearest_neighbor),
            *(argsort, cumsum, floor_div, gather_nd, scatter_nd, select, topk),
        )
    },
    "avg_pool": functools.partial(_pool, "average"),
    "clamped_relu": lambda b, x, alpha, beta: b("Min", b("LeakyRelu", x, alpha=_value(alpha)), beta),
    "clip": lambda b, x, alpha, beta: b("Clip", x, alpha, beta),
    "concat": lambda b, values, axis, interleave=None: common.concatenate(b, values, _value(axis), _value(interleave)),
    "const": lambda b, val: val,
    "constexpr_affine_dequantize": affine_dequantize,
    "constexpr_cast": lambda b, source_val, output_dtype: source_val,
    "constexpr_lut_to_dense": lut_to_dense,
    "depth_to_space": lambda b, x, block_size: b("DepthToSpace", x, blocksize=_value(block_size)),
    "elu": functools.partial(_with_alpha, "Elu"),
    "expand_dims": lambda b, x, axes: b("Unsqueeze", x, _value(axes)),
    "fill": lambda b, shape, value: b("Expand", value, b.cast(shape, np.int64)),
    "flatten2d": lambda b, x, axis: b("Flatten", x, axis=_value(axis)),
    "gather": functools.partial(_gather, "Gather"),
    "gather_along_axis": functools.partial(_gather, "GatherElements"),
    "gelu": lambda b, x, mode=None: common.gelu(b, x, _value(mode, "EXACT")),
    "inverse": lambda b, x, epsilon: b("Reciprocal", b("Add", x, epsilon)),
    "l2_norm": lambda b, x, epsilon: common.unit_length(b, x, _value(epsilon)),
    "l2_pool": functools.partial(_pool, "l2"),
    "leaky_relu": functools.partial(_with_alpha, "LeakyRelu"),
    "linear_activation": lambda b, x, alpha, beta=0.0: b("Add", b("Mul", x, alpha), beta),
    "log": lambda b, x, epsilon=0.0: b("Log", b("Add", x, epsilon)),
    "logical_not": functools.partial(_unary, "Not"),
    "max_pool": functools.partial(_pool, "max"),
    "non_maximum_suppression": suppression.operator,
    "non_zero": lambda b, x: b.cast(common.non_zero(b, x), np.int32),
    "not_equal": lambda b, x, y: b("Not", b("Equal", x, y)),
    "pixel_shuffle": lambda b, x, upscale_factor: b("DepthToSpace", x, blocksize=_value(upscale_factor), mode="CRD"),
    "prelu": lambda b, x, alpha: b("PRelu", x, _per_channel(x, alpha)),
    "range_1d": lambda b, start, end, step: b("Range", *(b.reshape(x, []) for x in (start, end, step))),
    "reduce_argmax": functools.partial(_arg, "ArgMax"),
    "reduce_argmin": functools.partial(_arg, "ArgMin"),
    "relu6": lambda b, x: b("Clip", x, 0.0, 6.0),
    "reshape": lambda b, x, shape: b.reshape(x, shape),
    "reverse": lambda b, x, axes=None: common.reverse(b, x, _value(axes, range(x.rank))),
    "rsqrt": lambda b, x, epsilon: b("Reciprocal", b("Sqrt", b("Add", x, epsilon))),
    "scaled_tanh": lambda b, x, alpha, beta: b("Mul", b("Tanh", b("Mul", x, beta)), alpha),
    "shape": lambda b, x: b.cast(b.shape(x), np.int32),
    "sigmoid_hard": lambda b, x, alpha, beta: b("HardSigmoid", x, alpha=_value(alpha), beta=_value(beta)),
    "silu": lambda b, x: b("Mul", x, b("Sigmoid", x)),
    "softmax": lambda b, x, axis=None: b("Softmax", x, axis=_value(axis, -1)),
    "space_to_depth": lambda b, x, block_size: b("SpaceToDepth", x, blocksize=_value(block_size)),
    "square": lambda b, x: b("Mul", x, x),
    "stack": lambda b, values, axis: common.stack(b, values, _value(axis)),
    "threshold": lambda b, x, alpha: b("Max", x, alpha),
    "tile": lambda b, x, reps: b("Tile", x, b.cast(reps, np.int64)),
    "transpose": lambda b, x, perm: b("Transpose", x, perm=[axis % x.rank for axis in _value(perm)]),
}
