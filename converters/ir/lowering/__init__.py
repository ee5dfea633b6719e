"""Simplified ONNX to TensorFlow, in NHWC: transposes appear only at the edges and where the model permutes data.

`OPERATORS` is a table of the simple operators, in the forms that `simplify` leaves. A new ONNX operator is added
there, not here. Add a row here only for a kernel of TensorFlow's own, and name it in `NATIVE` so that it arrives whole.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field, replace

import numpy as np
import onnx

from zoo._core.errors import ZooError, summary
from zoo._core.records import Signature
from zoo.converters.ir.lowering import arithmetic, control_flow, convolution, indexing, reshaping
from zoo.converters.ir.lowering.value import Node, Translations, Value
from zoo.converters.ir.onnx import editing
from zoo.converters.ir.onnx_operators import source_name
from zoo.converters.ir.onnx_operators.node import Native
from zoo.converters.ir.tensorflow.graph import Graph, tf
from zoo.converters.refusal import Operator, Unsupported, Untranslatable, translate_each

OPERATORS: Translations = {
    **arithmetic.OPERATORS,
    **control_flow.OPERATORS,
    **convolution.OPERATORS,
    **indexing.OPERATORS,
    **reshaping.OPERATORS,
}
TARGET = "TensorFlow or TFLite"
NATIVE: tuple[Native, ...] = (
    *("Conv3D", "ConvTranspose", "GatherElements", "HardSwish", "Mod", "Neg", "NonMaxSuppression", "PRelu", "Pad"),
    *("Pow", "Resize", "Round", "channels last", "empty tensors"),
)
NATIVE_EXCEPT_IN_TFLITE: tuple[Native, ...] = ("Pool3D", "float64")

# These only move numbers, so they can be computed on a shape in which a free size has a stand-in.
_MOVERS = frozenset({"Concat", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"})


def lower(simplified: onnx.ModelProto, signature: Signature) -> tuple[Graph, dict[str, str]]:
    """Return the graph, and for each of its top name scopes the source's node that it came from.

    Raises Untranslatable.
    """
    walk = _Walk()
    with tf.Graph().as_default() as graph:
        for spec in (*signature.inputs, *signature.outputs):
            if spec.dtype not in arithmetic.TYPES:
                raise ZooError(f"Cannot convert to {TARGET}: '{spec.name}' is of type {spec.dtype}.")
        inputs = [tf.placeholder(spec.dtype, spec.shape, _scope(spec.name)) for spec in signature.inputs]
        values = dict(zip(signature.input_names, map(Value, inputs), strict=True))
        if problems := walk.run(simplified.graph, values):
            raise Untranslatable(problems, TARGET)
        outputs = [tf.cast(values[spec.name].plain(), spec.dtype) for spec in signature.outputs]
    lowered = Graph.from_graph_def(graph.as_graph_def(), [t.name for t in inputs], [t.name for t in outputs])
    return lowered, walk.origins


@dataclass
class _Walk:
    origins: dict[str, str] = field(default_factory=dict)

    def run(self, graph: onnx.GraphProto, values: dict[str, Value]) -> dict[str, str]:
        """Add the graph's tensors to `values`. Return the reason for each node that cannot be lowered."""
        values |= {t.name: Value(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
        body = functools.partial(self._body, values)

        def translate(operator: Operator) -> None:
            given = [values[name] if name else None for name in operator.source.input]
            node = Node(given, editing.attributes_of(operator.source), operator.outputs, body)
            with tf.name_scope(_scope(operator.outputs[0])) as scope:
                self.origins[scope.rstrip("/")] = source_name(operator.name)
                values.update(zip(operator.outputs, _translate(operator, node), strict=True))

        return translate_each(editing.operators_of(graph), OPERATORS, translate)

    def _body(self, outer: dict[str, Value], graph: onnx.GraphProto, inputs: list[Value]) -> list[Value]:
        # Copies, since a Value remembers tensors, and those made in a body cannot be read outside it.
        values = {name: replace(value) for name, value in outer.items()}
        values |= {declared.name: value for declared, value in zip(graph.input, inputs, strict=True)}
        for reason in self.run(graph, values).values():
            raise Unsupported(f"{reason} inside")
        return [values[declared.name] for declared in graph.output]


def _scope(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]", "_", name).lstrip("_") or "tensor"


def _translate(operator: Operator, node: Node) -> list[Value]:
    if operator.kind == "Concat" and any(isinstance(value.data, np.ndarray) for value in node.given):
        node.inputs = [value and reshaping.with_stand_in(value) for value in node.inputs]
    given = {name: value for name, value in zip(operator.source.input, node.inputs, strict=True) if value}
    free = {key: size for value in given.values() for key, size in value.free.items()}
    known = all(isinstance(value.data, np.ndarray) for value in given.values())
    moves = operator.kind in _MOVERS and (operator.kind == "Concat" or not any(v and v.free for v in node.inputs[1:]))
    try:
        if known and moves:
            arrays = {name: value.data for name, value in given.items()}
            return [Value.of_sizes(array, free) for array in editing.evaluate(operator.source, arrays, editing.OPSET)]
        results = OPERATORS[operator.kind](node)
    except (ValueError, TypeError, IndexError, RuntimeError) as error:
        raise Unsupported(f"settings that TensorFlow rejects ({summary(error)[:160]})") from error
    return results if isinstance(results, list) else [results]
