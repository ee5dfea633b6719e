"""Guards as ONNX nodes, so that an artifact stops where its program does.

ONNX has no assertion. So the number 1 is reshaped to [k, k], where k is 1 if every guard holds and else 2, which fails
in every runtime. An input is multiplied by the result, so that no optimiser drops it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from zoo.converters.formats.pytorch.guards import Axis, Guard

_OPERATORS = {
    **{name: name for name in ("Add", "Sub", "Mod", "And", "Or", "Not")},
    "Mult": "Mul",
    "USub": "Neg",
    "max": "Max",
    "min": "Min",
    "abs": "Abs",
    "Eq": "Equal",
    "Lt": "Less",
    "LtE": "LessOrEqual",
    "Gt": "Greater",
    "GtE": "GreaterOrEqual",
}


def add_size_check(graph: ir.Graph, guards: Sequence[Guard]) -> None:
    nodes: list[ir.Node] = []

    def add(op: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        nodes.append(ir.node(op, inputs, attributes))
        nodes[-1].outputs[0].name = f"sizes_that_the_program_takes/{op}_{len(nodes)}"
        return nodes[-1].outputs[0]

    def constant(value: Any, dtype: Any = np.int64) -> ir.Value:
        return add("Constant", value=ir.tensor(np.array(value).astype(dtype, casting="same_kind")))

    def size(axis: Axis) -> ir.Value:
        return add("Gather", add("Shape", graph.inputs[axis[0]]), constant([axis[1]]))

    functions: dict[str, Callable[..., ir.Value]] = {
        name: functools.partial(add, op) for name, op in _OPERATORS.items()
    }
    functions |= {
        "constant": lambda number: constant([number]),
        "NotEq": lambda a, b: add("Not", add("Equal", a, b)),
        "FloorDiv": lambda a, b: add("Div", add("Sub", a, add("Mod", a, b)), b),
    }
    x = max(graph.inputs, key=lambda value: (bool(value.uses()), value.dtype == ir.DataType.FLOAT))
    readers = list(x.uses())
    holds = functools.reduce(functions["And"], (guard.computed(size, functions) for guard in guards))
    side = add("Sub", constant([2]), add("Cast", holds, to=ir.DataType.INT64))
    one = add("ReduceMax", add("Reshape", constant([1], np.float32), add("Concat", side, side, axis=0)), keepdims=0)
    if x.dtype != ir.DataType.FLOAT:
        one = add("Cast", one, to=x.dtype)
    checked = add("And" if x.dtype == ir.DataType.BOOL else "Mul", x, one)
    checked.type, checked.shape = x.type, x.shape
    for reader, index in readers:
        reader.replace_input_with(index, checked)
    graph.insert_before(graph[0], nodes)
