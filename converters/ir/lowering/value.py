"""An ONNX tensor during lowering: its data, and the layout in which TensorFlow holds it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from zoo._core.records import Array, Shape
from zoo.converters.ir.geometry import to_first, to_last
from zoo.converters.ir.tensorflow.graph import tf
from zoo.converters.refusal import Unsupported

# In a shape, a free size is written as a number from here up, which no real size reaches.
FIRST_STAND_IN = 2**40


@dataclass(eq=False)
class Value:
    data: Any
    """A tensor, or an array for a constant."""
    channels_last: bool = False
    """Whether ONNX's [N, C, ...] is held as [N, ..., C]."""
    free: Mapping[int, Any] = field(default_factory=dict)
    """For a shape that is partly known: the tensor that each stand-in in `data` means."""

    @classmethod
    def of_sizes(cls, array: Array, free: Mapping[int, Any]) -> Value:
        return cls(array, free={key: size for key, size in free.items() if (array == key).any()})

    @property
    def is_constant(self) -> bool:
        return isinstance(self.data, np.ndarray) and not self.free

    @property
    def rank(self) -> int:
        if not isinstance(self.data, np.ndarray) and self.data.shape.rank is None:
            raise Unsupported("an input of unknown rank")
        return len(self.data.shape)

    @property
    def shape(self) -> Shape:
        """In ONNX's order."""
        return tuple(self.data.shape[self.axis(index)] for index in range(self.rank))

    @property
    def dtype(self) -> Any:
        return tf.as_dtype(self.data.dtype)

    def axis(self, index: int) -> int:
        """Return where ONNX's axis lies in the data."""
        return to_first(self.rank)[index] if self.channels_last else range(self.rank)[index]

    def per_axis(self, items: Sequence[Any]) -> list[Any]:
        """Reorder a list that has an item for each of ONNX's axes."""
        return [items[index] for index in to_last(self.rank)] if self.channels_last else list(items)

    def size(self, index: int) -> Any:
        size = self.shape[index]
        return tf.shape(self.data)[self.axis(index)] if size is None else size

    def like(self, tensor: Any) -> Value:
        return Value(tensor, self.channels_last)

    @functools.cached_property
    def tensor(self) -> Any:
        """The data as it lies."""
        if not self.free:
            return tf.convert_to_tensor(self.data)
        sizes = [tf.cast(self.free.get(size, size), tf.int64) for size in self.data.ravel().tolist()]
        return tf.stack(sizes) if self.data.ndim == 1 else tf.reshape(tf.stack(sizes), self.data.shape)

    @functools.cached_property
    def _other_layout(self) -> Any:
        order = to_first(self.rank) if self.channels_last else to_last(self.rank)
        return permute(self.tensor, order)

    def plain(self) -> Any:
        return self._other_layout if self.channels_last else self.tensor

    def last(self) -> Any:
        return self.tensor if self.channels_last or self.rank < 3 else self._other_layout

    def broadcast(self, rank: int, channels_last: bool) -> Any:
        """Return the tensor ready to be combined with one of this rank and layout."""
        if not channels_last or self.rank == 0:
            return self.plain()
        if self.is_constant:
            array = self.data.reshape((1,) * (rank - self.rank) + self.data.shape).transpose(to_last(rank))
            # A plain vector is what the passes and the runtimes recognise as a bias or a scale.
            return tf.constant(array.ravel() if array.size == array.shape[-1] else array)
        if self.rank == rank:
            return self.last()
        return permute(self.plain()[(None,) * (rank - self.rank)], to_last(rank))


def permute(tensor: Any, order: Sequence[int]) -> Any:
    """Transpose, or only reshape where just axes of size 1 move. Two transposes in a row become one."""
    if tensor.op.type == "Transpose":
        earlier = tf.get_static_value(tensor.op.inputs[1])
        return permute(tensor.op.inputs[0], earlier[list(order)].tolist())
    sizes = [tensor.shape[axis] for axis in order]
    moved = [axis for axis, size in zip(order, sizes, strict=True) if size != 1]
    if list(order) == sorted(order):
        return tensor
    if moved == sorted(moved) and sizes.count(None) < 2 and 0 not in sizes:
        return tf.reshape(tensor, [size or -1 for size in sizes])
    return tf.transpose(tensor, order)


def aligned(values: Sequence[Value]) -> tuple[list[Any], bool]:
    """Return the tensors in one layout, and whether it is channels last."""
    rank = max(value.rank for value in values)
    channels_last = any(value.channels_last and value.rank == rank for value in values)
    return [value.broadcast(rank, channels_last) for value in values], channels_last


@dataclass
class Node:
    inputs: list[Value | None]
    attrs: dict[str, Any]
    outputs: Sequence[str]
    body: Callable[[Any, list[Value]], list[Value]]
    """Lowers a graph inside this node."""

    def run(self, attribute: str, inputs: list[Any]) -> list[Any]:
        return [value.plain() for value in self.body(self.attrs[attribute], list(map(Value, inputs)))]

    @property
    def x(self) -> Value:
        return self.given[0]

    @property
    def given(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def known(self, index: int, default: Any = None) -> Any:
        """Return a setting as plain numbers. `simplify` leaves only constants there."""
        value = self.optional(index)
        return default if value is None else value.data.tolist()


Translations: TypeAlias = dict[str, Callable[[Node], Value | list[Value]]]
