"""OpenVINO's layers: convolutions, pools, resizes, normalisations, recurrent layers and suppression."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from zoo.converters.formats.openvino.node import Node, Translations
from zoo.converters.ir.geometry import FREE_SIZE, Resampling, Window, fixed, onnx_order
from zoo.converters.ir.onnx.builder import Tensor
from zoo.converters.refusal import require

_AUTOMATIC = {"same_upper": "SAME_UPPER", "same_lower": "SAME_LOWER"}


def _window(node: Node, kernel: list[int]) -> dict[str, Any]:
    attrs, automatic = node.attrs, node.attrs.get("auto_pad")
    window = Window.of({key: attrs[key] for key in ("strides", "dilations") if key in attrs}, kernel)
    settings: dict[str, Any] = {"kernel_shape": kernel, "strides": window.strides}
    if set(window.dilations) != {1}:
        settings["dilations"] = window.dilations
    if automatic in _AUTOMATIC and None in node.x.shape[2:] and set(window.strides) != {1}:
        require(set(window.dilations) == {1}, FREE_SIZE)  # ONNX Runtime does not pad such a layer by itself.
        return settings | {"auto_pad": _AUTOMATIC[automatic]}
    if automatic in _AUTOMATIC:
        return settings | {"pads": onnx_order(window.same(node.x.shape[2:], automatic == "same_lower"))}
    return settings if automatic == "valid" else settings | {"pads": [*attrs["pads_begin"], *attrs["pads_end"]]}


def _kernel(node: Node) -> tuple[Tensor, int]:
    """A grouped layer's kernel has the groups as a further first axis."""
    kernel = node.inputs[1]
    if kernel.rank == node.x.rank:
        return kernel, 1
    groups, first, *others = fixed(kernel.shape)
    return node.b.reshape(kernel, [groups * first, *others]), groups


def convolution(node: Node) -> Tensor:
    kernel, groups = _kernel(node)
    return node.b("Conv", node.x, kernel, group=groups, **_window(node, fixed(kernel.shape[2:])))


def deconvolution(node: Node) -> Tensor:
    (kernel, groups), attrs = _kernel(node), node.attrs
    # Given a size for its result, OpenVINO has worked out the padding, if the input's size is fixed.
    require(len(node.inputs) < 3 or None not in node.x.shape[2:], "a size for its result, on a map of free size")
    pads = np.array([attrs["pads_begin"], attrs["pads_end"]])
    extra = np.array(attrs["output_padding"] or 0) + (-pads[1]).clip(0)
    settings = {"strides": attrs["strides"], "dilations": attrs["dilations"], "pads": pads.clip(0).ravel().tolist()}
    return node.b("ConvTranspose", node.x, kernel, group=groups, output_padding=extra.tolist(), **settings)


def _pool_settings(node: Node) -> dict[str, Any]:
    ceil = node.choice("rounding_type", {"floor": 0, "ceil": 1, "ceil_torch": 1})
    settings = _window(node, node.attrs["kernel"])
    sizes = node.x.shape[2:]
    if ceil and None not in sizes and "pads" in settings:  # OpenVINO keeps a last window that ONNX drops.
        window = Window.of(settings, settings["kernel_shape"])
        ours = window.counts(sizes, window.ceiled(sizes, window.pads(settings, sizes) or []))
        theirs = [size.get_length() for size in list(node.source.get_output_partial_shape(0))[2:]]
        require(ours == theirs, "a last window that lies in the padding")
    return settings | {"ceil_mode": ceil}


def max_pool(node: Node) -> list[Tensor]:
    outputs = node.source.outputs()
    has_indices = len(outputs) > 1 and bool(outputs[1].get_target_inputs())
    require(not has_indices or node.attrs["axis"] == 0, "indices from another axis")
    return node.b.many("MaxPool", 1 + has_indices, node.x, **_pool_settings(node))


def average_pool(node: Node) -> Tensor:
    return node.b("AveragePool", node.x, count_include_pad=int(not node.attrs["exclude-pad"]), **_pool_settings(node))


def adaptive_average_pool(node: Node) -> Tensor:
    counts = node.numbers(1)
    if set(counts) == {1}:
        return node.b("GlobalAveragePool", node.x)
    kernel, rest = np.divmod(fixed(node.x.shape[2:]), counts)
    require(not rest.any(), "windows of unequal sizes")
    return node.b("AveragePool", node.x, kernel_shape=kernel.tolist(), strides=kernel.tolist())


def interpolate(node: Node) -> Tensor:
    b, x, attrs = node.b, node.x, node.attrs
    require(node.version >= 4, "its first version")
    require(not attrs["antialias"] and not np.any([*attrs["pads_begin"], *attrs["pads_end"]]), "antialias or padding")
    by_sizes = attrs["shape_calculation_mode"] == "sizes"
    given = node.inputs[2 if node.version == 4 and not by_sizes else 1]
    axes = [axis % x.rank for axis in node.numbers(3 if node.version == 4 else 2, range(x.rank))]
    changed = {axis: b.cut(given, 0, index, index + 1) for index, axis in enumerate(axes)}
    parts = [changed.get(axis) or (b.size(x, axis) if by_sizes else b.constant([1.0])) for axis in range(x.rank)]
    target = [None, b.vector(parts)] if by_sizes else [b("Concat", *parts, axis=0)]
    coordinates, rounding = attrs["coordinate_transformation_mode"], attrs["nearest_mode"]
    if coordinates == "tf_half_pixel_for_nn":  # floor(x + 0.5) is x rounded half up.
        require(rounding == "floor" and attrs["mode"] == "nearest", "tf_half_pixel_for_nn")
        coordinates, rounding = "half_pixel", "round_prefer_ceil"
    mode = node.choice("mode", {"nearest": "nearest", "linear": "linear", "linear_onnx": "linear", "cubic": "cubic"})
    resampling = Resampling(mode, coordinates, "floor" if rounding == "simple" else rounding)
    return b("Resize", x, None, *target, cubic_coeff_a=attrs["cube_coeff"], **resampling.attributes)


def grid_sample(node: Node) -> Tensor:
    settings = {key: node.attrs[key] for key in ("mode", "padding_mode")}
    return node.b("GridSample", *node.inputs, align_corners=int(node.attrs["align_corners"]), **settings)


def roi_align(node: Node) -> Tensor:
    attrs = node.attrs
    modes = {"asymmetric": "output_half_pixel", "half_pixel_for_nn": "half_pixel"}
    settings = {key: attrs[key] for key in ("mode", "sampling_ratio", "spatial_scale")}
    settings |= {"output_height": attrs["pooled_h"], "output_width": attrs["pooled_w"]}
    coordinates = node.choice("aligned_mode", modes, "asymmetric")
    return node.b("RoiAlign", *node.inputs[:2], node.indices(2), coordinate_transformation_mode=coordinates, **settings)


def batch_norm(node: Node) -> Tensor:
    x, *settings = sorted(node.inputs, key=lambda tensor: tensor.rank == 1)  # Its first version has x third.
    return node.b("BatchNormalization", x, *settings, epsilon=node.attrs["epsilon"])


def mvn(node: Node) -> Tensor:
    b, x, attrs = node.b, node.x, node.attrs
    axes = node.numbers(1) or attrs.get("reduction_axes") or range(1 if attrs.get("across_channels") else 2, x.rank)
    centred = x - b.reduce("ReduceMean", x, axes)
    if not attrs["normalize_variance"]:
        return centred
    variance = b.reduce("ReduceMean", centred * centred, axes)
    if attrs.get("eps_mode") == "outside_sqrt":
        return centred / (b("Sqrt", variance) + float(attrs["eps"]))
    return centred / b("Sqrt", variance + attrs["eps"])


def group_normalization(node: Node) -> Tensor:
    b, x, groups = node.b, node.x, node.attrs["num_groups"]
    grouped = b.reshape(x, [b.size(x, 0), groups, -1])
    plain = b("InstanceNormalization", grouped, np.ones(groups), np.zeros(groups), epsilon=node.attrs["epsilon"])
    scale, shift = (b.reshape(given, [-1, *[1] * (x.rank - 2)]) for given in node.inputs[1:])
    return b.reshape(plain, b.shape(x)) * scale + shift


def normalize_l2(node: Node) -> Tensor:
    require(node.numbers(1), "no axes")
    total = node.b.reduce("ReduceSum", node.x * node.x, node.numbers(1))
    return node.x / total.apply(node.choice("eps_mode", {"add": "Add", "max": "Max"}), node.attrs["eps"]).apply("Sqrt")


def lrn(node: Node) -> Tensor:
    require(node.numbers(1) == [1], "other axes than the channels")
    return node.b("LRN", node.x, **{key: node.attrs[key] for key in ("alpha", "beta", "bias", "size")})


def _recurrent(op: str, node: Node) -> list[Tensor]:
    """OpenVINO has the batch first, one bias for both products, and an LSTM's gates in another order."""
    b, attrs, count = node.b, node.attrs, 2 if op == "LSTM" else 1
    x, *initial = (b.transpose(given, [1, 0, 2]) for given in node.inputs[: 1 + count])
    lengths, *weights = node.inputs[1 + count : 5 + count]
    size = attrs["hidden_size"]
    order = np.arange(4 * size).reshape(4, size)[[1, 3, 0, 2]].ravel() if op == "LSTM" else slice(None)
    kernel, recurrence, bias = (given.known[:, order] for given in weights)
    biases = np.concatenate([bias[:, : kernel.shape[1]], np.zeros_like(bias[:, : kernel.shape[1]])], 1)
    settings = {"hidden_size": size, "direction": attrs["direction"]}
    settings["activations"] = [name.title() for name in attrs["activations"]] * len(kernel)
    if attrs["clip"]:
        settings["clip"] = attrs["clip"]
    if attrs.get("linear_before_reset"):
        settings["linear_before_reset"], biases[:, -size:] = 1, bias[:, -size:]
    hidden, *last = b.many(
        op, 1 + count, x, kernel, recurrence, biases, b.cast(lengths, np.int32), *initial, **settings
    )
    return [b.transpose(hidden, [2, 1, 0, 3]), *(b.transpose(state, [1, 0, 2]) for state in last)]


def attention(node: Node) -> Tensor:
    b, (queries, keys, values, *others) = node.b, node.inputs
    require(not node.attrs["causal"], "a causal mask")
    scale = others[1] if len(others) > 1 else fixed(queries.shape[-1:])[0] ** -0.5
    scores = b("MatMul", queries * scale, b.transpose(keys, [*range(keys.rank - 2), keys.rank - 1, keys.rank - 2]))
    if others and others[0].rank:
        scores = scores + others[0] if others[0].is_float else b("Where", others[0], scores, -np.inf)
    return b("MatMul", b("Softmax", scores, axis=-1), values)


def non_max_suppression(node: Node) -> list[Tensor]:
    b, (boxes, scores, _, *limits) = node.b, node.inputs
    require(len(limits) < 3 or not limits[2].known.any(), "soft suppression")
    settings = [b.reshape(limit, [1]) for limit in (node.indices(2), *limits[:2])]
    centred = node.choice("box_encoding", {"corner": 0, "center": 1})
    rows = b("NonMaxSuppression", boxes, scores, *settings, center_point_box=centred)
    best = b("GatherND", scores, rows)
    if node.attrs["sort_result_descending"]:
        best, order = b.many("TopK", 2, best, b.shape(best))
        rows = b("Gather", rows, order)
    scored = b("Concat", b.cast(b.cut(rows, 1, 0, 2), np.float32), b("Unsqueeze", best, [1]), axis=1)
    return [rows, scored, b.shape(best)]


OPERATORS: Translations = {
    **{f"{op}Sequence": functools.partial(_recurrent, op) for op in ("GRU", "LSTM", "RNN")},
    "AdaptiveAvgPool": adaptive_average_pool,
    "AvgPool": average_pool,
    "BatchNormInference": batch_norm,
    "Convolution": convolution,
    "ConvolutionBackpropData": deconvolution,
    "GridSample": grid_sample,
    "GroupConvolution": convolution,
    "GroupConvolutionBackpropData": deconvolution,
    "GroupNormalization": group_normalization,
    "Interpolate": interpolate,
    "LRN": lrn,
    "MVN": mvn,
    "MaxPool": max_pool,
    "NonMaxSuppression": non_max_suppression,
    "NormalizeL2": normalize_l2,
    "ROIAlign": roi_align,
    "ScaledDotProductAttention": attention,
}
