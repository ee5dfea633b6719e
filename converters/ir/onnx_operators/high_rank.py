"""Reshapes and transposes of over five dimensions, as in Swin's windows or a pixel shuffle. Core ML has only five.

Such a tensor gets a twin: the same elements in the same order under another shape. A reshape back to five dimensions
or fewer reads the twin, which leaves the wide tensor unused.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from zoo.converters.ir.onnx.builder import Builder, Tensor
from zoo.converters.ir.onnx.sizes import whole_items

MOST_DIMENSIONS = 5


class Twin(NamedTuple):
    data: Tensor
    sizes: list[Tensor]
    """Those of the wide tensor, each a vector of length 1."""

    @classmethod
    def of(cls, b: Builder, x: Tensor) -> Twin:
        return cls(x, [b.size(x, axis) for axis in range(x.rank)])

    def reshaped(self, b: Builder, target: Tensor, result: Tensor) -> Twin:
        """`result` is the wide tensor reshaped to `target`, and tells the sizes that are known."""
        sizes: list[Tensor | None] = []
        for axis, (known, item) in enumerate(zip(result.shape, whole_items(target) or [], strict=True)):
            if known is not None:
                sizes.append(b.vector([known]))
            elif item in (0, -1):
                sizes.append(self.sizes[axis] if item == 0 else None)
            else:
                sizes.append(b.vector([b.cut(target, 0, axis, axis + 1)]))
        given = [size for size in sizes if size]
        return Twin(self.data, [size or _product(b, self.sizes) / _product(b, given) for size in sizes])

    def transposed(self, b: Builder, order: Sequence[int]) -> Twin:
        """Each run of axes that stays together is brought forward in four dimensions."""
        data, axes, done = self.data, list(range(len(order))), 0
        while done < len(order):
            start = end = axes.index(order[done])
            while end < len(axes) and axes[end] == order[done + end - start]:
                end += 1
            blocks = [axes[:done], axes[done:start], axes[start:end], axes[end:]]
            if start > done:
                data = b.reshape(data, [_product(b, [self.sizes[axis] for axis in block]) for block in blocks])
                data, axes = b.transpose(data, [0, 2, 1, 3]), [*blocks[0], *blocks[2], *blocks[1], *blocks[3]]
            done += end - start
        return Twin(data, [self.sizes[axis] for axis in order])


def _product(b: Builder, sizes: Sequence[Tensor]) -> Tensor:
    return functools.reduce(operator.mul, sizes) if sizes else b.vector([1])
