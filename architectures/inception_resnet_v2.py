"""Inception-ResNet-v2 (Szegedy et al., 2016), under the names of slim's checkpoint."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from zoo._core.records import Array
from zoo.architectures.definition import Architecture, Tensor, Tensors, tf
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
from zoo.architectures.options import Options
from zoo.architectures.torch_weights import as_slim_variables, biased_layer_names, normalized_conv_names, without_gammas

SCOPE = "InceptionResnetV2"
_LOGITS = f"{SCOPE}/Logits/Logits"


def _residual(name: str, chains: Sequence[Sequence[Step]], scale: float, relu: bool = True) -> Step:
    def apply(net: Tensor) -> Tensor:
        with tf.variable_scope(name):
            update = plain_conv(branches(net, *chains), net.shape[-1], "Conv2d_1x1")
            net = net + (update if scale == 1 else update * scale)
            return tf.nn.relu(net) if relu else net

    return Step(name, apply, chains=chains)


def _repeat(name: str, count: int, chains: Sequence[Sequence[Step]], scale: float) -> list[Step]:
    return [_residual(f"{name}_{index + 1}", chains, scale) for index in range(count)]


_BLOCK35 = ([conv("Conv2d_1x1", 32)], [pointwise(32), conv("Conv2d_0b_3x3", 32)], double_3x3(32, 48, 64))
_BLOCK17 = ([conv("Conv2d_1x1", 192)], factored_7x7(128, 160, 192))
_BLOCK8 = ([conv("Conv2d_1x1", 192)], [pointwise(192), conv("Conv2d_0b_1x3", 224), conv("Conv2d_0c_3x1", 256)])
_MIXED_5B = (
    [conv("Conv2d_1x1", 96)],
    [pointwise(48), conv("Conv2d_0b_5x5", 64)],
    double_3x3(64, 96, 96),
    averaged(64),
)
_MIXED_6A = ([halving_conv(384)], [pointwise(256), conv("Conv2d_0b_3x3", 256), halving_conv(384)], [HALVING_POOL])
_MIXED_7A = (
    [pointwise(256), halving_conv(384)],
    [pointwise(256), halving_conv(288)],
    [pointwise(256), conv("Conv2d_0b_3x3", 288), halving_conv(320)],
    [HALVING_POOL],
)
_STEPS = (
    *LONG_STEM,
    mixed("Mixed_5b", *_MIXED_5B),  # 35 x 35 x 320
    *_repeat("Repeat/block35", 10, _BLOCK35, scale=0.17),
    mixed("Mixed_6a", *_MIXED_6A),  # 17 x 17 x 1088
    *_repeat("Repeat_1/block17", 20, _BLOCK17, scale=0.10),
    mixed("Mixed_7a", *_MIXED_7A),  # 8 x 8 x 2080
    *_repeat("Repeat_2/block8", 9, _BLOCK8, scale=0.20),
    _residual("Block8", _BLOCK8, scale=1, relu=False),
    conv("Conv2d_7b_1x1", 1536),
)


def backbone(images: Tensor, end_points: Tensors) -> Tensor:
    with tf.variable_scope(SCOPE), normalized(tf.nn.relu, gamma=False):
        return chain(images, _STEPS, end_points)


def _forward(images: Tensor, options: Options, end_points: Tensors) -> Tensors:
    pooled = end_points["global_pool"] = global_pool(backbone(images, end_points))
    return dense_classifier(pooled, options.classes, _LOGITS)


def _timm_names() -> dict[str, str]:
    """Return slim's name for each of timm's."""
    names = biased_layer_names("classif", _LOGITS)
    for step in _STEPS:
        scope = f"{SCOPE}/{step.name}"
        if step.name.startswith("Conv"):  # Conv2d_1a_3x3 is conv2d_1a.
            module = step.name.rpartition("_")[0].lower()
            names |= normalized_conv_names(f"{module}.conv", f"{module}.bn", scope)
        elif step.chains:  # Repeat_1/block17_3 is repeat_1.2.
            module = re.sub(r"/block\d+_(\d+)", lambda number: f".{int(number[1]) - 1}", step.name).lower()
            names |= _timm_block_names(module, scope, step.chains)
    return names


def _timm_block_names(module: str, scope: str, chains: Sequence[Sequence[Step]]) -> dict[str, str]:
    names = {} if module.startswith("mixed") else biased_layer_names(f"{module}.conv2d", f"{scope}/Conv2d_1x1")
    for branch, steps in enumerate(chains):
        for position, step in enumerate(steps):
            if step.name.startswith("Conv"):
                layer = f"{module}.branch{branch}" if len(steps) == 1 else f"{module}.branch{branch}.{position}"
                names |= normalized_conv_names(f"{layer}.conv", f"{layer}.bn", f"{scope}/Branch_{branch}/{step.name}")
    return names


def _adopt_timm_weights(arrays: Mapping[str, Array]) -> tuple[dict[str, Array], Options] | None:
    names = _timm_names()
    variables = as_slim_variables(arrays, names, "an Inception-ResNet-v2")
    return (without_gammas(variables, names), Options()) if variables else None


INCEPTION_RESNET_V2 = Architecture(_forward, classes_from(_LOGITS), gain=1.31, adopt=_adopt_timm_weights)
