"""GoogLeNet and Inception v2, v3 and v4, under the names of slim's checkpoints, slips included."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo.architectures.definition import Architecture, Tensor, Tensors, tf
from zoo.architectures.inception_blocks import (
    HALVING_POOL,
    LONG_STEM,
    STEM,
    Step,
    averaged,
    chain,
    conv,
    double_3x3,
    factored_7x7,
    fork,
    halving_conv,
    layers_of,
    max_pool,
    mixed,
    pointwise,
)
from zoo.architectures.layers import classes_from, conv_classifier, dense_classifier, global_pool, normalized, slim
from zoo.architectures.options import Options
from zoo.architectures.torch_weights import as_slim_variables, biased_layer_names, normalized_conv_names, without_gammas

_EARLY_LAYERS = (
    max_pool("MaxPool_2a_3x3", 2),  # 56 x 56
    conv("Conv2d_2b_1x1", 64),
    conv("Conv2d_2c_3x3", 192),
    max_pool("MaxPool_3a_3x3", 2),  # 28 x 28
)


def _maximum(channels: int) -> list[Step]:
    return [max_pool("MaxPool_0a_3x3"), conv("Conv2d_0b_1x1", channels)]


def _single_3x3(reduced: int, channels: int, name: str = "Conv2d_0b_3x3") -> list[Step]:
    return [pointwise(reduced), conv(name, channels)]


_V1 = (
    conv("Conv2d_1a_7x7", 64, 2),  # 112 x 112
    *_EARLY_LAYERS,
    mixed("Mixed_3b", [pointwise(64)], _single_3x3(96, 128), _single_3x3(16, 32), _maximum(32)),
    mixed("Mixed_3c", [pointwise(128)], _single_3x3(128, 192), _single_3x3(32, 96), _maximum(64)),
    max_pool("MaxPool_4a_3x3", 2),  # 14 x 14
    mixed("Mixed_4b", [pointwise(192)], _single_3x3(96, 208), _single_3x3(16, 48), _maximum(64)),
    mixed("Mixed_4c", [pointwise(160)], _single_3x3(112, 224), _single_3x3(24, 64), _maximum(64)),
    mixed("Mixed_4d", [pointwise(128)], _single_3x3(128, 256), _single_3x3(24, 64), _maximum(64)),
    mixed("Mixed_4e", [pointwise(112)], _single_3x3(144, 288), _single_3x3(32, 64), _maximum(64)),
    mixed("Mixed_4f", [pointwise(256)], _single_3x3(160, 320), _single_3x3(32, 128), _maximum(128)),
    max_pool("MaxPool_5a_2x2", 2),  # 7 x 7
    mixed(
        "Mixed_5b",
        [pointwise(256)],
        _single_3x3(160, 320),
        _single_3x3(32, 128, "Conv2d_0a_3x3"),
        _maximum(128),
    ),
    mixed("Mixed_5c", [pointwise(384)], _single_3x3(192, 384), _single_3x3(48, 128), _maximum(128)),
)


def _separable_7x7(net: Tensor) -> Tensor:
    return slim.separable_conv2d(net, 64, 7, 8, stride=2, normalizer_fn=None, scope="Conv2d_1a_7x7")


def _v2_reduction(name: str, narrow: int, reduced: int, channels: int) -> Step:
    return mixed(
        name,
        [pointwise(128), conv("Conv2d_1a_3x3", narrow, 2)],
        [*_single_3x3(reduced, channels), conv("Conv2d_1a_3x3", channels, 2)],
        [max_pool("MaxPool_1a_3x3", 2)],
    )


_V2 = (
    Step("Conv2d_1a_7x7", _separable_7x7),  # 112 x 112
    *_EARLY_LAYERS,
    mixed("Mixed_3b", [pointwise(64)], _single_3x3(64, 64), double_3x3(64, 96, 96), averaged(32)),
    mixed("Mixed_3c", [pointwise(64)], _single_3x3(64, 96), double_3x3(64, 96, 96), averaged(64)),
    _v2_reduction("Mixed_4a", 160, 64, 96),  # 14 x 14
    mixed("Mixed_4b", [pointwise(224)], _single_3x3(64, 96), double_3x3(96, 128, 128), averaged(128)),
    mixed("Mixed_4c", [pointwise(192)], _single_3x3(96, 128), double_3x3(96, 128, 128), averaged(128)),
    mixed("Mixed_4d", [pointwise(160)], _single_3x3(128, 160), double_3x3(128, 160, 160), averaged(96)),
    mixed("Mixed_4e", [pointwise(96)], _single_3x3(128, 192), double_3x3(160, 192, 192), averaged(96)),
    _v2_reduction("Mixed_5a", 192, 192, 256),  # 7 x 7
    mixed("Mixed_5b", [pointwise(352)], _single_3x3(192, 320), double_3x3(160, 224, 224), averaged(128)),
    mixed("Mixed_5c", [pointwise(352)], _single_3x3(192, 320), double_3x3(192, 224, 224), _maximum(128)),
)


def _double_7x7(*channels: int) -> list[Step]:
    names = ("0a_1x1", "0b_7x1", "0c_1x7", "0d_7x1", "0e_1x7")
    return [conv(f"Conv2d_{name}", count) for name, count in zip(names, channels, strict=True)]


def _v3_35(name: str, pooled: int, first: str = "Conv2d_0a_1x1", second: str = "Conv2d_0b_5x5") -> Step:
    five = [conv(first, 48), conv(second, 64)]
    return mixed(name, [pointwise(64)], five, double_3x3(64, 96, 96), averaged(pooled))


def _v3_17(name: str, inner: int) -> Step:
    double = _double_7x7(inner, inner, inner, inner, 192)
    return mixed(name, [pointwise(192)], factored_7x7(inner, inner, 192), double, averaged(192))


def _v3_8(name: str, vertical: str) -> Step:
    return mixed(
        name,
        [pointwise(320)],
        [pointwise(384), fork(conv("Conv2d_0b_1x3", 384), conv(vertical, 384))],
        [*_single_3x3(448, 384), fork(conv("Conv2d_0c_1x3", 384), conv("Conv2d_0d_3x1", 384))],
        averaged(192),
    )


def _reduction_to_8(narrow: int, reduced: int, channels: int) -> Step:
    return mixed(
        "Mixed_7a",
        [pointwise(192), halving_conv(narrow)],
        [*factored_7x7(reduced, reduced, channels), halving_conv(channels)],
        [HALVING_POOL],
    )


_V3 = (
    *LONG_STEM,
    _v3_35("Mixed_5b", 32),
    _v3_35("Mixed_5c", 64, "Conv2d_0b_1x1", "Conv_1_0c_5x5"),
    _v3_35("Mixed_5d", 64),
    mixed(
        "Mixed_6a",  # 17 x 17
        [conv("Conv2d_1a_1x1", 384, 2, "VALID", kernel=3)],
        [*_single_3x3(64, 96), conv("Conv2d_1a_1x1", 96, 2, "VALID", kernel=3)],
        [HALVING_POOL],
    ),
    _v3_17("Mixed_6b", 128),
    _v3_17("Mixed_6c", 160),
    _v3_17("Mixed_6d", 160),
    _v3_17("Mixed_6e", 192),
    _reduction_to_8(320, 192, 192),
    _v3_8("Mixed_7b", "Conv2d_0b_3x1"),
    _v3_8("Mixed_7c", "Conv2d_0c_3x1"),
)

_V4_35 = ([pointwise(96)], _single_3x3(64, 96), double_3x3(64, 96, 96), averaged(96))
_V4_17 = ([pointwise(384)], factored_7x7(192, 224, 256), _double_7x7(192, 192, 224, 224, 256), averaged(128))
_V4_8 = (
    [pointwise(256)],
    [pointwise(384), fork(conv("Conv2d_0b_1x3", 256), conv("Conv2d_0c_3x1", 256))],
    [
        pointwise(384),
        conv("Conv2d_0b_3x1", 448),
        conv("Conv2d_0c_1x3", 512),
        fork(conv("Conv2d_0d_1x3", 256), conv("Conv2d_0e_3x1", 256)),
    ],
    averaged(256),
)
_V4 = (
    *STEM,
    mixed("Mixed_3a", [HALVING_POOL], [conv("Conv2d_0a_3x3", 96, 2, "VALID")]),  # 73 x 73
    mixed(
        "Mixed_4a",  # 71 x 71
        [pointwise(64), conv("Conv2d_1a_3x3", 96, padding="VALID")],
        [*factored_7x7(64, 64, 64), conv("Conv2d_1a_3x3", 96, padding="VALID")],
    ),
    mixed("Mixed_5a", [halving_conv(192)], [HALVING_POOL]),  # 35 x 35
    *(mixed(f"Mixed_5{letter}", *_V4_35) for letter in "bcde"),
    mixed("Mixed_6a", [halving_conv(384)], [*_single_3x3(192, 224), halving_conv(256)], [HALVING_POOL]),
    *(mixed(f"Mixed_6{letter}", *_V4_17) for letter in "bcdefgh"),
    _reduction_to_8(192, 256, 320),
    *(mixed(f"Mixed_7{letter}", *_V4_8) for letter in "bcd"),
)


def _classifier(
    scope: str, steps: Sequence[Step], pool: str, head: str, gain: float, timm_head: str | None = None
) -> Architecture:
    classify = conv_classifier if head.startswith("Conv") else dense_classifier

    def forward(images: Tensor, options: Options, end_points: Tensors) -> Tensors:
        with tf.variable_scope(scope), normalized(tf.nn.relu, gamma=False):
            end_points[pool] = global_pool(chain(images, steps, end_points))
            return classify(end_points[pool], options.classes, f"Logits/{head}")

    def adopt(arrays: Mapping[str, Array]) -> tuple[dict[str, Array], Options] | None:
        if timm_head is None or f"{timm_head}.weight" not in arrays:
            return None
        names = _timm_names(arrays, scope, steps) | biased_layer_names(timm_head, f"{scope}/Logits/{head}")
        variables = as_slim_variables(arrays, names, scope)
        if steps is _V3 and any((value != 1).any() for name, value in variables.items() if name.endswith("gamma")):
            raise ZooError(
                "These weights were trained in PyTorch, whose Inception v3 counts the padding in its average pools. "
                "slim's does not. Convert the PyTorch model itself, as in: zoo convert timm:inception_v3"
            )
        return without_gammas(variables, names), Options()

    return Architecture(forward, classes_from(f"{scope}/Logits/{head}"), gain, adopt=adopt)


def _timm_names(arrays: Mapping[str, Array], scope: str, steps: Sequence[Step]) -> dict[str, str]:
    """Sorted by name, timm's layers are in slim's order, but for v3's 5x5 branch, which comes before its 3x3."""

    def place(module: str) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(3), module.replace("5x5", "2x2"))

    modules = sorted((name.removesuffix(".conv.weight") for name in arrays if name.endswith(".conv.weight")), key=place)
    if len(modules) != len(layers := layers_of(steps)):
        raise ZooError(f"These weights are not {scope}'s: they hold {len(modules)} convolutions, not {len(layers)}.")
    names: dict[str, str] = {}
    for module, layer in zip(modules, layers, strict=True):
        names |= normalized_conv_names(f"{module}.conv", f"{module}.bn", f"{scope}/{layer}")
    return names


GOOGLENET = _classifier("InceptionV1", _V1, "AvgPool_0a_7x7", "Conv2d_0c_1x1", gain=1.37)
INCEPTION_V2 = _classifier("InceptionV2", _V2, "AvgPool_1a", "Conv2d_1c_1x1", gain=1.41)
INCEPTION_V3 = _classifier("InceptionV3", _V3, "AvgPool_1a", "Conv2d_1c_1x1", gain=1.4, timm_head="fc")
INCEPTION_V4 = _classifier("InceptionV4", _V4, "global_pool", "Logits", gain=1.43, timm_head="last_linear")
