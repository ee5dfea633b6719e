"""The vocabulary in which the Inception family is written: steps, chained into branches and concatenated."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zoo.architectures.definition import Tensor, Tensors, tf
from zoo.architectures.layers import slim


@dataclass(frozen=True)
class Step:
    name: str
    apply: Callable[[Tensor], Tensor]
    layers: tuple[str, ...] = ()
    """The scopes of its convolutions, in the order in which they are made."""
    chains: Sequence[Sequence[Step]] = ()
    """Its branches."""


def layers_of(steps: Sequence[Step]) -> tuple[str, ...]:
    return tuple(layer for step in steps for layer in step.layers)


def _window(name: str) -> list[int]:
    """Layers are named after their window, as in Conv2d_0b_1x7."""
    return [int(size) for size in re.findall(r"_(\d)x(\d)$", name)[0]]


def conv(name: str, channels: int, stride: int = 1, padding: str = "SAME", kernel: int = 0) -> Step:
    """`kernel` is for the layers whose name is wrong about it."""
    window = kernel or _window(name)
    return Step(name, lambda net: slim.conv2d(net, channels, window, stride, padding, scope=name), (name,))


def max_pool(name: str, stride: int = 1, padding: str = "SAME") -> Step:
    return Step(name, lambda net: slim.max_pool2d(net, _window(name), stride, padding, scope=name))


def fork(*steps: Step) -> Step:
    """Apply each step to the same input and concatenate."""
    return Step("fork", lambda net: tf.concat([step.apply(net) for step in steps], 3), layers_of(steps))


def chain(net: Tensor, steps: Sequence[Step], end_points: Tensors | None = None) -> Tensor:
    for step in steps:
        net = step.apply(net)
        if end_points is not None:
            end_points[step.name] = net
    return net


def branches(net: Tensor, *chains: Sequence[Step]) -> Tensor:
    outputs = []
    for index, steps in enumerate(chains):
        with tf.variable_scope(f"Branch_{index}"):
            outputs.append(chain(net, steps))
    return tf.concat(outputs, 3)


def mixed(name: str, *chains: Sequence[Step]) -> Step:
    def apply(net: Tensor) -> Tensor:
        with tf.variable_scope(name):
            return branches(net, *chains)

    inner = (f"{name}/Branch_{index}/{layer}" for index, steps in enumerate(chains) for layer in layers_of(steps))
    return Step(name, apply, tuple(inner), chains)


def pointwise(channels: int) -> Step:
    """The 1x1 that opens most branches."""
    return conv("Conv2d_0a_1x1", channels)


def double_3x3(reduced: int, middle: int, channels: int) -> list[Step]:
    return [pointwise(reduced), conv("Conv2d_0b_3x3", middle), conv("Conv2d_0c_3x3", channels)]


def factored_7x7(reduced: int, middle: int, channels: int) -> list[Step]:
    return [pointwise(reduced), conv("Conv2d_0b_1x7", middle), conv("Conv2d_0c_7x1", channels)]


def averaged(channels: int) -> list[Step]:
    name = "AvgPool_0a_3x3"
    return [Step(name, lambda net: slim.avg_pool2d(net, 3, 1, "SAME", scope=name)), conv("Conv2d_0b_1x1", channels)]


def halving_conv(channels: int) -> Step:
    return conv("Conv2d_1a_3x3", channels, 2, "VALID")


HALVING_POOL = max_pool("MaxPool_1a_3x3", 2, "VALID")
STEM = (
    halving_conv(32),  # 149 x 149
    conv("Conv2d_2a_3x3", 32, padding="VALID"),  # 147 x 147
    conv("Conv2d_2b_3x3", 64),
)
LONG_STEM = (
    *STEM,
    max_pool("MaxPool_3a_3x3", 2, "VALID"),  # 73 x 73
    conv("Conv2d_3b_1x1", 80),
    conv("Conv2d_4a_3x3", 192, padding="VALID"),  # 71 x 71
    max_pool("MaxPool_5a_3x3", 2, "VALID"),  # 35 x 35
)
