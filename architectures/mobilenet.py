"""MobileNet v1 (Howard et al., 2017) and v2 (Sandler et al., 2018), under the names of slim's checkpoints."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from zoo._core.records import Array
from zoo.architectures.definition import Architecture, Kernels, Tensor, Tensors, tf
from zoo.architectures.layers import classes_from, conv_classifier, global_pool, normalized, slim
from zoo.architectures.options import Options
from zoo.architectures.torch_weights import as_slim_variables, biased_layer_names, normalized_conv_names

Blocks: TypeAlias = Sequence[tuple[int, int]]
"""(channels, stride) of each block after the first convolution."""

V1_BLOCKS = (
    *((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)),
    *((512, 1),) * 5,
    *((1024, 2), (1024, 1)),
)
V2_BLOCKS = (
    *((16, 1), (24, 2), (24, 1), (32, 2), (32, 1), (32, 1), (64, 2), (64, 1), (64, 1), (64, 1)),
    *((96, 1), (96, 1), (96, 1), (160, 2), (160, 1), (160, 1), (320, 1)),
)
_FIRST_CHANNELS = 32
_EXPANSION = 6
# Rounding gives neighbouring widths the same channels, so the published ones are tried first.
_WIDTHS = (1.0, 0.75, 0.5, 0.35, 0.25, 1.3, 1.4, *(n / 20 for n in range(1, 81)), *(n / 1000 for n in range(1, 4001)))


def mobilenet_scope() -> Any:
    return normalized(tf.nn.relu6, gamma=True)


def v1_channels(channels: int, width: float, least: int = 8) -> int:
    return max(int(channels * width), least)


def _v2_channels(channels: int, width: float, least: int = 8) -> int:
    """Round to a multiple of 8, but never down by more than a tenth."""
    exact = channels * width
    rounded = max(least, int(exact + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * exact else rounded


def depthwise(net: Tensor, scope: str, stride: int = 1, rate: int = 1) -> Tensor:
    return slim.separable_conv2d(net, None, 3, 1, stride=stride, rate=rate, scope=scope)


def v1_backbone(
    images: Tensor,
    width: float,
    end_points: Tensors,
    *,
    least: int = 8,
    blocks: Blocks = V1_BLOCKS,
    output_stride: int = 32,
) -> Tensor:
    """Past `output_stride`, a block's stride becomes dilation in the blocks after it."""
    channels = v1_channels(_FIRST_CHANNELS, width, least)
    net = end_points["Conv2d_0"] = slim.conv2d(images, channels, 3, stride=2, scope="Conv2d_0")
    reached, rate = 2, 1
    for index, (channels, stride) in enumerate(blocks, 1):
        name = f"Conv2d_{index}_depthwise"
        if reached == output_stride:
            net = end_points[name] = depthwise(net, name, rate=rate)
            rate *= stride
        else:
            net = end_points[name] = depthwise(net, name, stride)
            reached *= stride
        name = f"Conv2d_{index}_pointwise"
        net = end_points[name] = slim.conv2d(net, v1_channels(channels, width, least), 1, scope=name)
    return net


def v2_backbone(images: Tensor, width: float, end_points: Tensors, *, least: int = 8, last: int = 0) -> Tensor:
    """`last` is the channel count of the final 1x1, where it does not follow the width."""
    channels = _v2_channels(_FIRST_CHANNELS, width, least)
    net = end_points["layer_1"] = slim.conv2d(images, channels, 3, stride=2, scope="Conv")
    for index, (channels, stride) in enumerate(V2_BLOCKS):
        layer = f"layer_{index + 2}"
        with tf.variable_scope(None, "expanded_conv"):
            path = net
            if index:
                path = slim.conv2d(path, net.shape[-1] * _EXPANSION, 1, scope="expand")
                end_points[f"{layer}/expansion_output"] = path
            path = depthwise(path, "depthwise", stride)
            channels = _v2_channels(channels, width, least)
            path = slim.conv2d(path, channels, 1, activation_fn=None, scope="project")
            net = end_points[layer] = path + net if stride == 1 and net.shape[-1] == channels else path
    net = end_points["layer_19"] = slim.conv2d(net, last or _v2_channels(1280, width, least), 1, scope="Conv_1")
    return net


def _width(kernels: Kernels, depthwise_channels: Callable[[float], list[int]]) -> Options:
    found = Counter(kernels.depthwise_channels())
    return Options(width=next((width for width in _WIDTHS if Counter(depthwise_channels(width)) <= found), 0))


def v1_width(kernels: Kernels, least: int = 8, blocks: Blocks = V1_BLOCKS) -> Options:
    inputs = [_FIRST_CHANNELS, *(channels for channels, _ in blocks[:-1])]
    return _width(kernels, lambda width: [v1_channels(channels, width, least) for channels in inputs])


def v2_width(kernels: Kernels, least: int = 8) -> Options:
    def depthwise_channels(width: float) -> list[int]:
        expanded = [_EXPANSION * _v2_channels(channels, width, least) for channels, _ in V2_BLOCKS[:-1]]
        return [_v2_channels(_FIRST_CHANNELS, width, least), *expanded]

    return _width(kernels, depthwise_channels)


def _forward_v1(images: Tensor, options: Options, end_points: Tensors) -> Tensors:
    with tf.variable_scope("MobilenetV1"), mobilenet_scope():
        pooled = end_points["AvgPool_1a"] = global_pool(v1_backbone(images, options.width, end_points))
        return conv_classifier(pooled, options.classes, "Logits/Conv2d_1c_1x1")


def _forward_v2(images: Tensor, options: Options, end_points: Tensors) -> Tensors:
    with tf.variable_scope("MobilenetV2"), mobilenet_scope():
        # The published narrow classifiers keep all 1280 features.
        features = v2_backbone(images, options.width, end_points, last=1280 if options.width < 1 else 0)
        pooled = end_points["global_pool"] = global_pool(features)
        return conv_classifier(pooled, options.classes, "Logits/Conv2d_1c_1x1")


def _v1_layers() -> dict[str, str]:
    """Return slim's scope for each of transformers' layers."""
    kinds = ("depthwise", "pointwise")
    blocks = {f"layer.{n}": f"Conv2d_{n // 2 + 1}_{kinds[n % 2]}" for n in range(2 * len(V1_BLOCKS))}
    return {"conv_stem": "Conv2d_0", **blocks}


def _v2_layers() -> dict[str, str]:
    layers = {"conv_stem.first_conv": "Conv", "conv_1x1": "Conv_1"}
    for index in range(len(V2_BLOCKS)):
        block, scope = (f"layer.{index - 1}", f"expanded_conv_{index}") if index else ("conv_stem", "expanded_conv")
        layers |= {f"{block}.conv_3x3": f"{scope}/depthwise", f"{block}.reduce_1x1": f"{scope}/project"}
        layers |= {f"{block}.expand_1x1": f"{scope}/expand"} if index else {}
    return layers


def _adopt(
    scope: str, layers: Mapping[str, str], arrays: Mapping[str, Array]
) -> tuple[dict[str, Array], Options] | None:
    """transformers' MobileNets are ports of slim's, with its padding."""
    if not any(name.endswith(".convolution.weight") for name in arrays):
        return None
    names = biased_layer_names("classifier", f"{scope}/Logits/Conv2d_1c_1x1")
    for module, layer in layers.items():
        kernel = "depthwise_weights" if layer.endswith("depthwise") else "weights"
        names |= normalized_conv_names(f"{module}.convolution", f"{module}.normalization", f"{scope}/{layer}", kernel)
    return as_slim_variables(arrays, names, scope), Options()


_classes = classes_from("MobilenetV[12]/Logits/Conv2d_1c_1x1")
MOBILENET_V1 = Architecture(
    _forward_v1,
    lambda kernels: _classes(kernels) | v1_width(kernels),
    gain=1.63,
    adopt=functools.partial(_adopt, "MobilenetV1", _v1_layers()),
)
MOBILENET_V2 = Architecture(
    _forward_v2,
    lambda kernels: _classes(kernels) | v2_width(kernels),
    gain=1.31,
    adopt=functools.partial(_adopt, "MobilenetV2", _v2_layers()),
)
