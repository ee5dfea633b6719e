"""The stacked hourglass of MARS (Newell et al., 2016).

slim numbers unnamed scopes as they are created, so the order of the layers is part of the checkpoint format.
"""

from __future__ import annotations

from collections.abc import Mapping

from zoo._core.counting import ceil_div
from zoo._core.records import Array
from zoo.architectures.definition import Architecture, Kernels, Tensor, Tensors, tf
from zoo.architectures.layers import normalized, plain_conv, slim
from zoo.architectures.options import Options

STEM_CHANNELS = 64
"""At width 1. Later layers have two and four times as many."""
INPUT_SIZE = "input_size"
"""Beside the variables, in a checkpoint of `zoo train`: the height and width that it was trained at."""
DEPTH = 4
RESIDUALS_PER_STACK = 3 * DEPTH + 2


def _residual(net: Tensor, channels: int, end_points: Tensors) -> Tensor:
    with tf.variable_scope(None, "residual") as scope:
        with tf.variable_scope("convolution_path"):
            path = slim.conv2d(net, channels // 2, 1)
            path = slim.conv2d(path, channels // 2, 3)
            path = slim.conv2d(path, channels, 1, activation_fn=None)
        if net.shape[-1] != channels:
            with tf.variable_scope("skip_path"):
                net = slim.conv2d(net, channels, 1, activation_fn=None)
        net = end_points[scope.name] = path + net
    return net


def _hourglass(net: Tensor, depth: int, end_points: Tensors) -> Tensor:
    channels = net.shape[-1]
    with tf.variable_scope(None, "hourglass") as scope:
        with tf.variable_scope("upper_branch"):
            upper = _residual(net, channels, end_points)
        with tf.variable_scope("lower_branch"):
            lower = _residual(slim.max_pool2d(net, 2), channels, end_points)
            lower = _hourglass(lower, depth - 1, end_points) if depth > 1 else _residual(lower, channels, end_points)
            lower = _residual(lower, channels, end_points)
            lower = tf.image.resize_nearest_neighbor(lower, upper.shape[1:3])
        net = end_points[scope.name] = upper + lower
    return net


def _forward(images: Tensor, options: Options, end_points: Tensors) -> Tensors:
    stem = max(round(STEM_CHANNELS * options.width), 1)
    channels = 4 * stem
    with tf.variable_scope("HourGlass"), normalized(tf.nn.relu, gamma=False):
        net = end_points["HourGlass/Conv"] = slim.conv2d(images, stem, 7, stride=2)  # 128 x 128 x 64
        net = slim.max_pool2d(_residual(net, 2 * stem, end_points), 2)  # 64 x 64 x 128
        net = _residual(net, 2 * stem, end_points)
        net = _residual(net, channels, end_points)  # 64 x 64 x 256
        for stack in range(options.stacks):
            features = _residual(_hourglass(net, DEPTH, end_points), channels, end_points)
            features = slim.conv2d(features, channels, 1)
            heatmaps = end_points[f"heatmaps_{stack}"] = plain_conv(features, options.parts)
            if stack < options.stacks - 1:
                net = net + plain_conv(features, channels) + plain_conv(heatmaps, channels)
    return {"output_heatmaps": heatmaps}


def _infer_options(kernels: Kernels) -> Options:
    parts = kernels.head_channels("HourGlass/Conv_2")
    stem = next((shape[3] for shape in kernels.shapes.values() if shape[:3] == (7, 7, 3)), STEM_CHANNELS)
    residuals = sum(shape == (3, 3, 2 * stem, 2 * stem) for shape in kernels.shapes.values())
    # One of the stem's residuals has this width. Rounding up makes an incomplete stack an error, not a loss.
    stacks = ceil_div(residuals - 1, RESIDUALS_PER_STACK)
    return Options(stacks=stacks, parts=parts[0], width=stem / STEM_CHANNELS) if parts and stacks else Options()


def _adopt(stored: Mapping[str, Array]) -> tuple[dict[str, Array], Options] | None:
    """No kernel shows the input's size, and at another size the network would be wrong without a sign."""
    if INPUT_SIZE not in stored or stored[INPUT_SIZE].shape != (2,):
        return None
    return dict(stored), Options(size=tuple(map(int, stored[INPUT_SIZE])))


HOURGLASS = Architecture(_forward, _infer_options, gain=0.5, input_name="images", adopt=_adopt)
