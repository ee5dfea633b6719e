"""Large constants as arrays beside a GraphDef. TensorFlow and protobuf would each keep several copies of them."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo._core.records import Array

LEAST_BYTES = 2**14
_FLOAT32 = 1  # Of TensorFlow's DataType.
_ALIGNMENT = 64
"""TensorFlow copies a fed array that does not begin at a multiple of this."""
_TAKEN = b"?"
"""TensorFlow refuses a tensor with this content. It would fill an empty one with zeros."""

_alive: weakref.WeakValueDictionary[str, Array] = weakref.WeakValueDictionary()


def take_weights(graph_def: Any) -> dict[str, Array]:
    """Take the values out of the large float constants, and return them by name, read-only."""
    weights = {}
    for node in graph_def.node:
        # A constant with a control input belongs to a loop or a branch, where nothing can be fed.
        if node.op == "Const" and not node.input and "value" in node.attr:
            tensor = node.attr["value"].tensor
            content = tensor.tensor_content if tensor.dtype == _FLOAT32 else b""
            shape = [dim.size for dim in tensor.tensor_shape.dim]
            if LEAST_BYTES <= len(content) == 4 * math.prod(shape):
                weights[node.name] = _shared(node.name, np.frombuffer(content, np.float32).reshape(shape))
                tensor.tensor_content = _TAKEN
    return weights


def restore_weights(graph_def: Any, weights: Mapping[str, Array]) -> None:
    for node in graph_def.node:
        if node.op == "Const" and node.name in weights:
            node.attr["value"].tensor.tensor_content = weights[node.name].tobytes()


def make_placeholders(graph_def: Any, weights: Mapping[str, Array]) -> dict[str, Array]:
    """Turn the constants whose values were taken into placeholders. Return what must be fed."""
    fed = {}
    for node in graph_def.node:
        if node.op == "Const" and node.name in weights:
            fed[node.name], node.op = weights[node.name], "Placeholder"
            node.attr["shape"].shape.CopyFrom(node.attr["value"].tensor.tensor_shape)
            del node.attr["value"]
    return fed


def _shared(name: str, value: Array) -> Array:
    """A conversion and its reference each read the file. Where they find the same bits, they hold them once."""
    known = _alive.get(name)
    if known is not None and np.array_equal(known.view(np.uint32), value.view(np.uint32)):
        return known
    memory = np.empty(value.nbytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    aligned: Array = memory[start : start + value.nbytes].view(np.float32).reshape(value.shape)
    aligned[...] = value
    aligned.flags.writeable = False
    _alive[name] = aligned
    return aligned
