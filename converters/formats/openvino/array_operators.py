"""OpenVINO's operators on arrays of any rank: arithmetic, activations, and moving data."""

from __future__ import annotations

import functools

import numpy as np

from zoo.converters.formats.openvino.node import Node, Translations, computed_type
from zoo.converters.ir.geometry import fixed
from zoo.converters.ir.onnx.builder import FAR, Tensor
from zoo.converters.ir.onnx_operators.arithmetic import gelu
from zoo.converters.refusal import require


def constant(node: Node) -> Tensor:
    element = node.source.get_element_type()
    is_plain = element.bitwidth >= 8 and element.get_type_name() not in ("bf16", "f8e4m3", "f8e5m2")
    values = node.source.get_data(copy=True) if is_plain else node.source.get_data(dtype=np.float32, copy=True)
    return node.b.constant(values.reshape(list(node.source.get_output_shape(0))), computed_type(element))


def _apply(op: str, node: Node) -> Tensor:
    require(node.attrs.get("auto_broadcast") != "pdpd", "PaddlePaddle's broadcasting")
    return node.b(op, *node.inputs)


def _as_float(op: str, node: Node) -> Tensor:
    """ONNX has these for floats only. The caller restores the type."""
    return node.b(op, *(node.b.cast(x, np.float32) for x in node.inputs))


def divide(node: Node) -> Tensor:
    b, (x, y) = node.b, node.inputs
    return x / y if x.is_float or not node.attrs["m_pythondiv"] else b("Floor", _as_float("Div", node))


def floor_mod(node: Node) -> Tensor:
    x, y = node.inputs
    return x - (x / y).apply("Floor") * y if x.is_float else node.b("Mod", x, y)


def prelu(node: Node) -> Tensor:
    b, (x, slope) = node.b, node.inputs
    is_per_channel = slope.rank == 1 and x.rank > 1 and slope.shape[0] == x.shape[1]
    return b("PRelu", x, b.reshape(slope, [-1, *[1] * (x.rank - 2)]) if is_per_channel else slope)


def clamp(node: Node) -> Tensor:
    largest = np.finfo(np.float32).max
    bounds = (float(np.clip(node.attrs[key], -largest, largest)) for key in ("min", "max"))
    return node.b("Clip", node.b.cast(node.x, np.float32), *bounds)


def round_(node: Node) -> Tensor:
    x = node.x
    if not x.is_float or node.attrs["mode"] == "half_to_even":
        return x.apply("Round") if x.is_float else x
    return x.apply("Sign") * (x.apply("Abs") + 0.5).apply("Floor")


def fake_quantize(node: Node) -> Tensor:
    x, low, high, new_low, new_high = node.inputs
    steps: int = node.attrs["levels"] - 1
    scale = steps / (high - low).apply("Max", 1e-30)
    level = ((x.apply("Max", low).apply("Min", high) - low) * scale).apply("Round")
    return level * ((new_high - new_low) / steps) + new_low


def matmul(node: Node) -> Tensor:
    operands = (
        node.b.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]) if node.attrs[flag] and x.rank > 1 else x
        for x, flag in zip(node.inputs, ("transpose_a", "transpose_b"), strict=True)
    )
    return node.b("MatMul", *operands)


def _reduce(op: str, node: Node) -> Tensor:
    b, axes = node.b, node.numbers(1)
    x = b.cast(node.x, np.float32) if node.x.dtype == np.bool_ else node.x
    return b.reduce(op, x, axes, node.attrs["keep_dims"]) if axes else x


def squeeze(node: Node) -> Tensor:
    x = node.x
    axes = [axis for axis in node.numbers(1) or [] if x.shape[axis] in (1, None)]
    axes = axes if node.numbers(1) else [axis for axis, size in enumerate(x.shape) if size == 1]
    return node.b("Squeeze", x, axes) if axes else x


def split(node: Node) -> list[Tensor]:
    (axis,), sizes = node.numbers(1), node.numbers(2)
    if sizes and -1 in sizes:
        sizes[sizes.index(-1)] = fixed([node.x.shape[axis]])[0] - sum(sizes) - 1
    return node.b.many("Split", node.source.get_output_size(), node.x, sizes, axis=axis)


def strided_slice(node: Node) -> Tensor:
    b, x, (count,) = node.b, node.x, fixed(node.inputs[1].shape)
    names = ("begin", "end", "new_axis", "shrink_axis", "ellipsis")
    open_start, open_end, added, dropped, skipped = (
        [*node.attrs[f"{name}_mask"], *[0] * count][:count] for name in names
    )
    steps, axis, rank = node.numbers(3, [1] * count), 0, x.rank
    for index in range(count):
        start, end = (b.cut(node.indices(side), 0, index, index + 1) for side in (1, 2))
        if skipped[index]:
            axis += rank - (count - sum(added) - 1)
        elif dropped[index]:
            x = b("Gather", x, b.reshape(start, []), axis=axis)
        else:
            step = steps[index]
            if added[index]:
                x = b("Unsqueeze", x, [axis])
            elif not (open_start[index] and open_end[index] and step == 1):
                first, last = (0, FAR) if step > 0 else (-1, -FAR)
                x = b.cut(x, axis, first if open_start[index] else start, last if open_end[index] else end, step)
            axis += 1
    return x


def slice_(node: Node) -> Tensor:
    axes = node.numbers(4, list(range(fixed(node.inputs[1].shape)[0])))
    return node.b("Slice", node.x, node.indices(1), node.indices(2), axes, node.indices(3))


def gather(node: Node) -> Tensor:
    b, x, indices = node.b, node.x, node.indices(1)
    axis, batch = node.numbers(2)[0] % x.rank, node.attrs.get("batch_dims", 0)
    if not batch:
        return b("Gather", x, indices, axis=axis)
    require(axis == batch % indices.rank, "batch_dims and a later axis")
    return b("GatherND", x, b("Unsqueeze", indices, [-1]), batch_dims=axis)


def _scatter(op: str, node: Node, **axis: int) -> Tensor:
    require(node.attrs.get("use_init_val", True), "use_init_val")
    reduction = node.choice("reduction", {"none": "none", "sum": "add", "prod": "mul"}, "none")
    return node.b(op, node.x, node.indices(1), node.inputs[2], reduction=reduction, **axis)


def broadcast(node: Node) -> Tensor:
    b, x, target = node.b, node.x, node.indices(1)
    if node.attrs["mode"] == "explicit" and (added := sorted({*range(fixed(target.shape)[0])} - {*node.numbers(2)})):
        x = b("Unsqueeze", x, added)
    return b("Expand", x, target)


def tile(node: Node) -> Tensor:
    b, x, repeats = node.b, node.x, node.indices(1)
    missing = fixed(repeats.shape)[0] - x.rank
    x = b("Unsqueeze", x, list(range(missing))) if missing > 0 else x
    return b("Tile", x, b.vector([*[1] * -missing, repeats]))


def pad(node: Node) -> Tensor:
    b, mode = node.b, node.choice("pad_mode", {name: name for name in ("constant", "edge", "reflect")})
    fill = b.reshape(node.inputs[3], []) if len(node.inputs) > 3 and mode == "constant" else None
    return b("Pad", node.x, b.vector(node.inputs[1:3]), fill, mode=mode)


def range_(node: Node) -> Tensor:
    dtype = computed_type(node.source.get_output_element_type(0))
    return node.b("Range", *(node.b.reshape(node.b.cast(x, dtype), []) for x in node.inputs))


def top_k(node: Node) -> list[Tensor]:
    b, attrs = node.b, node.attrs
    require(attrs["sort"] != "index", "results in the order of their indices")
    count = b.reshape(node.indices(1), [1])
    return b.many("TopK", 2, node.x, count, axis=attrs["axis"], largest=int(attrs["mode"] == "max"))


def depth_to_space(node: Node) -> Tensor:
    mode = node.choice("mode", {"blocks_first": "DCR", "depth_first": "CRD"})
    return node.b("DepthToSpace", node.x, blocksize=node.attrs["block_size"], mode=mode)


def space_to_depth(node: Node) -> Tensor:
    require(node.attrs["mode"] == "blocks_first", "mode depth_first")
    return node.b("SpaceToDepth", node.x, blocksize=node.attrs["block_size"])


def shuffle_channels(node: Node) -> Tensor:
    axis = node.attrs["axis"]
    order = np.arange(fixed([node.x.shape[axis]])[0]).reshape(node.attrs["group"], -1).T.ravel()
    return node.b("Gather", node.x, order, axis=axis)


def one_hot(node: Node) -> Tensor:
    b = node.b
    values = b("Concat", *(b.reshape(b.cast(x, np.float32), [1]) for x in (node.inputs[3], node.inputs[2])), axis=0)
    return b("OneHot", node.indices(0), node.indices(1), values, axis=node.attrs["axis"])


def cumulative_sum(node: Node) -> Tensor:
    flags = {name: int(node.attrs[name]) for name in ("exclusive", "reverse")}
    return node.b("CumSum", node.x, node.numbers(1, [0])[0], **flags)


def _with_settings(op: str, names: tuple[str, str], node: Node) -> Tensor:
    return node.b(op, node.x, **{name: node.numbers(index)[0] for index, name in enumerate(names, 1)})


_SAME_NAME = (
    "Abs Acos Acosh Add Asin Asinh Atan Atanh Cos Cosh Equal Erf Exp Greater IsNaN Less Log NonZero Relu Sigmoid Sign "
    "Sin Sinh Tan Tanh"
)
_RENAMED = {
    **{f"Logical{op}": op for op in ("And", "Not", "Or", "Xor")},
    "GreaterEqual": "GreaterOrEqual",
    "HSwish": "HardSwish",
    "LessEqual": "LessOrEqual",
    "Maximum": "Max",
    "Minimum": "Min",
    "Multiply": "Mul",
    "Negative": "Neg",
    "Select": "Where",
    "SoftPlus": "Softplus",
    "SoftSign": "Softsign",
    "Subtract": "Sub",
}
_ON_FLOATS = {"Ceiling": "Ceil", "Floor": "Floor", "Power": "Pow", "Sqrt": "Sqrt"}
_REDUCTIONS = ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum")

OPERATORS: Translations = {
    **{op: functools.partial(_apply, op) for op in _SAME_NAME.split()},
    **{name: functools.partial(_apply, op) for name, op in _RENAMED.items()},
    **{name: functools.partial(_as_float, op) for name, op in _ON_FLOATS.items()},
    **{f"Reduce{op}": functools.partial(_reduce, f"Reduce{op}") for op in _REDUCTIONS},
    # Every result is cast to the type that OpenVINO declares for it.
    **dict.fromkeys(("Convert", "ConvertLike", "Identity"), lambda node: node.x),
    "Broadcast": broadcast,
    "Clamp": clamp,
    "Concat": lambda node: node.b("Concat", *node.inputs, axis=node.attrs["axis"]),
    "Constant": constant,
    "CumSum": cumulative_sum,
    "DepthToSpace": depth_to_space,
    "Divide": divide,
    "Einsum": lambda node: node.b("Einsum", *node.inputs, equation=node.source.get_attributes()["equation"]),
    "Elu": lambda node: node.b("Elu", node.x, alpha=node.attrs["alpha"]),
    "FakeQuantize": fake_quantize,
    "FloorMod": floor_mod,
    "Gather": gather,
    "GatherElements": lambda node: node.b("GatherElements", node.x, node.indices(1), axis=node.attrs["axis"]),
    "GatherND": lambda node: node.b("GatherND", node.x, node.indices(1), batch_dims=node.attrs["batch_dims"]),
    "Gelu": lambda node: gelu(node.x, node.attrs.get("approximation_mode", "erf")),
    "HSigmoid": lambda node: node.b("HardSigmoid", node.x, alpha=1 / 6, beta=0.5),
    "HardSigmoid": functools.partial(_with_settings, "HardSigmoid", ("alpha", "beta")),
    "LogSoftmax": lambda node: node.b("LogSoftmax", node.x, axis=node.attrs["axis"]),
    "MatMul": matmul,
    "Mish": lambda node: node.x * node.x.apply("Softplus").apply("Tanh"),
    "Mod": lambda node: node.b("Mod", *node.inputs, fmod=1),
    "NotEqual": lambda node: _apply("Equal", node).apply("Not"),
    "OneHot": one_hot,
    "PRelu": prelu,
    "Pad": pad,
    "Range": range_,
    "ReduceLogicalAnd": functools.partial(_reduce, "ReduceMin"),
    "ReduceLogicalOr": functools.partial(_reduce, "ReduceMax"),
    "Reshape": lambda node: node.b.reshape(node.x, node.b.reshape(node.inputs[1], [-1])),
    "Round": round_,
    "ScatterElementsUpdate": lambda node: _scatter("ScatterElements", node, axis=node.numbers(3)[0]),
    "ScatterNDUpdate": functools.partial(_scatter, "ScatterND"),
    "Selu": functools.partial(_with_settings, "Selu", ("alpha", "gamma")),
    "ShapeOf": lambda node: node.b.shape(node.x),
    "ShuffleChannels": shuffle_channels,
    "Slice": slice_,
    "Softmax": lambda node: node.b("Softmax", node.x, axis=node.attrs["axis"]),
    "SpaceToDepth": space_to_depth,
    "Split": split,
    "SquaredDifference": lambda node: (difference := _apply("Sub", node)) * difference,
    "Squeeze": squeeze,
    "StridedSlice": strided_slice,
    "Swish": lambda node: node.x * (node.x * node.numbers(1, [1])[0]).apply("Sigmoid"),
    "Tile": tile,
    "TopK": top_k,
    "Transpose": lambda node: node.b.transpose(node.x, node.numbers(1) or range(node.x.rank)[::-1]),
    "Unsqueeze": lambda node: node.b("Unsqueeze", node.x, node.numbers(1)),
    "VariadicSplit": split,
}
