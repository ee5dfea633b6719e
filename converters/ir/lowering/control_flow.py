"""Branches and loops, as TensorFlow 1's own nodes, which a frozen graph can hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from zoo._core.libraries import library
from zoo.converters.ir.lowering.value import Node, Translations, Value
from zoo.converters.ir.tensorflow.graph import tf

_toggle = library("tensorflow.python.ops.control_flow_util")


def _as_plain_nodes(build: Callable[[], Any]) -> list[Value]:
    """TensorFlow 2 would make functions of the bodies."""
    before, _toggle.ENABLE_CONTROL_FLOW_V2 = _toggle.ENABLE_CONTROL_FLOW_V2, False
    try:
        return [Value(tensor) for tensor in tf.nest.flatten(build())]
    finally:
        _toggle.ENABLE_CONTROL_FLOW_V2 = before


def hide_static_shape(x: Any, shape: Any) -> Any:
    """TFLite's converter takes the sizes that go into a loop for those of every turn, unless an input decides them."""
    if shape.is_fully_defined():
        return tf.identity(x)
    first_input = next(op for op in x.graph.get_operations() if op.type == "Placeholder").outputs[0]
    zero = tf.cast(tf.abs(tf.cast(tf.reshape(first_input, [-1])[0], tf.float32)) < 0, tf.int32)
    return tf.tile(x, tf.stack([1 if size else 1 + zero for size in shape.as_list()]))


def branch(node: Node) -> list[Value]:
    then, otherwise = (lambda name=name: node.run(name, []) for name in ("then_branch", "else_branch"))
    return _as_plain_nodes(lambda: tf.cond(node.x.plain(), then, otherwise, strict=True))


def loop(node: Node) -> list[Value]:
    declared = [value.type.tensor_type.shape.dim for value in node.attrs["body"].input[1:]]
    shapes = [
        tf.TensorShape([dim.dim_value if dim.HasField("dim_value") else None for dim in dims]) for dims in declared
    ]

    def stated(tensors: list[Any]) -> list[Any]:
        for tensor, shape in zip(tensors, shapes, strict=True):
            tensor.set_shape(shape)
        return tensors

    def turn(*state: Any) -> list[Any]:
        return stated(node.run("body", [tf.constant(0, tf.int64), *state]))

    start = stated([hide_static_shape(value.plain(), shape) for value, shape in zip(node.given, shapes, strict=True)])
    return _as_plain_nodes(lambda: tf.while_loop(lambda goes_on, *_: goes_on, turn, start, shapes, back_prop=False)[1:])


OPERATORS: Translations = {"If": branch, "Loop": loop}
