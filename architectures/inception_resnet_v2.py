"""Inception-ResNet-v2 (Szegedy et al., 2016), under the names of slim's checkpoint."""

from __future__ import annotations

from collections.abc import Sequence

from zoo.architectures.definition import Architecture, Options, Tensor, Tensors, tf
from zoo.architectures.inception_blocks import (
    HALVING_POOL,
    LONG_STEM,
    Step,
    averaged,
    branches,
    chain,
    conv,
    double_3x3,
    factored_7x7,
    halving_conv,
    mixed,
    pointwise,
)
from zoo.architectures.layers import classes_from, dense_classifier, global_pool, normalized, plain_conv

SCOPE = "InceptionResnetV2"


def _residual(name: str, chains: Sequence[Sequence[Step]], scale: float, relu: bool = True) -> Step:
    def apply(net: Tensor) -> Tensor:
        with tf.variable_scope(name):
            update = plain_conv(branches(net, *chains), net.shape[-1], "Conv2d_1x1")
            net = net + (update if scale == 1 else update * scale)
            return tf.nn.relu(net) if relu else net

    return Step(name, apply)


def _repeat(name: str, count: int, chains: Sequence[Sequence[Step]], scale: float) -> list[Step]:
    return [_residual(f"{name}_{index + 1}", chains, scale) for index in range(count)]


_BLOCK35 = ([conv("Conv2d_1x1", 32)], [pointwise(32), conv("Conv2d_0b_3x3", 32)], double_3x3(32, 48, 64))
_BLOCK17 = ([conv("Conv2d_1x1", 192)], factored_7x7(128, 160, 192))
_BLOCK8 = ([conv("Conv2d_1x1", 192)], [pointwise(192), conv("Conv2d_0b_1x3", 224), conv("Conv2d_0c_3x1", 256)])
_STEPS = (
    *LONG_STEM,
    mixed(
        "Mixed_5b",  # 35 x 35 x 320
        [conv("Conv2d_1x1", 96)],
        [pointwise(48), conv("Conv2d_0b_5x5", 64)],
        double_3x3(64, 96, 96),
        averaged(64),
    ),
    *_repeat("Repeat/block35", 10, _BLOCK35, scale=0.17),
    mixed(
        "Mixed_6a",  # 17 x 17 x 1088
        [halving_conv(384)],
        [pointwise(256), conv("Conv2d_0b_3x3", 256), halving_conv(384)],
        [HALVING_POOL],
    ),
    *_repeat("Repeat_1/block17", 20, _BLOCK17, scale=0.10),
    mixed(
        "Mixed_7a",  # 8 x 8 x 2080
        [pointwise(256), halving_conv(384)],
        [pointwise(256), halving_conv(288)],
        [pointwise(256), conv("Conv2d_0b_3x3", 288), halving_conv(320)],
        [HALVING_POOL],
    ),
    *_repeat("Repeat_2/block8", 9, _BLOCK8, scale=0.20),
    _residual("Block8", _BLOCK8, scale=1, relu=False),
    conv("Conv2d_7b_1x1", 1536),
)


def backbone(images: Tensor, end_points: Tensors) -> Tensor:
    with tf.variable_scope(SCOPE), normalized(tf.nn.relu, gamma=False):
        return chain(images, _STEPS, end_points)


def _forward(images: Tensor, options: Options, end_points: Tensors) -> Tensors:
    pooled = end_points["global_pool"] = global_pool(backbone(images, end_points))
    return dense_classifier(pooled, options.classes, f"{SCOPE}/Logits/Logits")


INCEPTION_RESNET_V2 = Architecture(_forward, classes_from(f"{SCOPE}/Logits/Logits"), gain=1.31)
