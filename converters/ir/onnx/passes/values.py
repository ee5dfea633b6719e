"""Constants in an ONNX graph."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from zoo._core.records import Array


class _View(ir.Tensor[Array]):
    """A transposed kernel is put in order only as it is serialised, so that the weights are not held twice."""

    def tobytes(self) -> bytes:
        return np.ascontiguousarray(self.raw, "<f4").tobytes()


def constant_of(value: ir.Value | None) -> Array | None:
    return None if value is None or value.const_value is None else value.const_value.numpy()


def add_constant(graph: ir.Graph, name: str | None, array: Any) -> ir.Value:
    name = f"{name}_const"
    while name in graph.initializers:
        name += "_"
    array = np.asarray(array)
    tensor = (
        _View(array, name=name) if array.dtype == np.float32 else ir.tensor(np.asarray(array, order="C"), name=name)
    )
    value = ir.Value(name=name, const_value=tensor, type=ir.TensorType(tensor.dtype), shape=ir.Shape(np.shape(array)))
    graph.register_initializer(value)
    return value


def sole_reader(value: ir.Value) -> ir.Node | None:
    uses = list(value.uses())
    return uses[0].node if len(uses) == 1 and not value.is_graph_output() else None
