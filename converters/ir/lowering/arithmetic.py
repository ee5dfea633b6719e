"""Element-wise operators, reductions, softmax, LRN and matrix products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import onnx

from zoo.converters.ir.lowering.value import Node, Translations, Value, aligned
from zoo.converters.ir.tensorflow.graph import tf
from zoo.converters.refusal import require

TYPES = ("bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8")


def _each(function: Callable[..., Any], **defaults: Any) -> Callable[[Node], Value]:
    """Make the translation that applies `function` to each element, with these attributes."""
    return lambda node: node.x.like(function(node.x.tensor, **(defaults | node.attrs)))


def _broadcasting(function: Callable[..., Any]) -> Callable[[Node], Value]:
    def translate(node: Node) -> Value:
        tensors, channels_last = aligned(node.given)
        return Value(function(*tensors), channels_last)

    return translate


def clamp(x: Any, low: float | None, high: float | None) -> Any:
    if (low, high) == (0, 6) and x.dtype.is_floating:
        return tf.nn.relu6(x)
    x = x if low is None else tf.maximum(x, low)
    return x if high is None else tf.minimum(x, high)


def elu(x: Any, alpha: float) -> Any:
    return tf.nn.elu(x) if alpha == 1 else tf.nn.relu(x) + alpha * tf.nn.elu(tf.minimum(x, 0.0))


def softplus(x: Any) -> Any:
    """In the form that cannot overflow, which not every runtime uses."""
    return tf.nn.relu(x) + tf.math.log(1 + tf.exp(-tf.abs(x)))


def divide(x: Any, y: Any) -> Any:
    return tf.realdiv(x, y) if x.dtype.is_floating else tf.truncatediv(x, y)


def mod(node: Node) -> Value:
    return _broadcasting(_remainder if node.attrs.get("fmod") else tf.math.floormod)(node)


def _remainder(x: Any, y: Any) -> Any:
    """With the sign of x. TFLite has no TruncateMod for floats."""
    return tf.sign(x) * tf.math.floormod(tf.abs(x), tf.abs(y)) if x.dtype.is_floating else tf.truncatemod(x, y)


def cast(node: Node) -> Value:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(node.attrs["to"])
    require(dtype.name in TYPES, f"type {dtype.name}")
    return node.x.like(tf.cast(node.x.tensor, dtype))


def _over_axes(node: Node, axes: list[int], function: Callable[[Any, list[int], bool], Any]) -> Value:
    x, keep = node.x, bool(node.attrs.get("keepdims", 1))
    chosen = {axis % x.rank for axis in axes}
    result = function(x.tensor, sorted(x.axis(axis) for axis in chosen), keep)
    if keep or not x.channels_last:
        return x.like(result)
    if 1 in chosen or chosen == set(range(2, x.rank)):
        return Value(result)
    if 0 not in chosen:
        return x.like(result)
    return Value(function(x.plain(), sorted(chosen), keep))


def _mean(x: Any, axes: list[int], keep: bool) -> Any:
    """TFLite adds in one chain, which is 1e-3 off over a large image. So free sizes are taken one at a time."""
    free = sorted(axis for axis in axes if axis and x.shape[axis] is None)
    for axis in free[1:]:
        x = tf.reduce_mean(x, axis, keepdims=True)
    return tf.reduce_mean(x, axes, keep)


def _reduction(function: Callable[[Any, list[int], bool], Any]) -> Callable[[Node], Value]:
    return lambda node: _over_axes(node, node.known(1) or node.attrs["axes"], function)


def _arg(function: Callable[..., Any]) -> Callable[[Node], Value]:
    def locate(x: Any, axes: list[int], keep: bool) -> Any:
        index = function(x, axes[0])
        return tf.expand_dims(index, axes[0]) if keep else index

    return lambda node: _over_axes(node, [node.attrs["axis"]], locate)


def cumulative_sum(node: Node) -> Value:
    flags = (bool(node.attrs.get(name)) for name in ("exclusive", "reverse"))
    return node.x.like(tf.cumsum(node.x.tensor, node.x.axis(node.known(1)), *flags))


def _softmax(kernel: Callable[[Any], Any], is_log: bool) -> Callable[[Node], Value]:
    """TensorFlow's kernel works on the last axis. On another, it would cost two transposes."""

    def translate(node: Node) -> Value:
        x, axis = node.x, node.x.axis(node.attrs["axis"])
        if axis == x.rank - 1:
            return x.like(kernel(x.tensor))
        shifted = x.tensor - tf.reduce_max(x.tensor, axis, True)
        exponentials = tf.exp(shifted)
        total = tf.reduce_sum(exponentials, axis, True)
        return x.like(shifted - tf.math.log(total) if is_log else exponentials / total)

    return translate


def lrn(node: Node) -> Value:
    size, bias, alpha, beta = (node.attrs[name] for name in ("size", "bias", "alpha", "beta"))
    return Value(tf.nn.lrn(node.x.last(), size // 2, bias, alpha / size, beta), True)


_FUNCTIONS = {
    **{op: getattr(tf.math, op.lower()) for op in ("Abs", "Atan", "Ceil", "Cos", "Erf", "Exp", "Floor", "Log")},
    **{op: getattr(tf.math, op.lower()) for op in ("Reciprocal", "Round", "Sigmoid", "Sign", "Sin", "Sqrt", "Tanh")},
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: clamp(x * alpha + beta, 0.0, 1.0),
    "HardSwish": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
    # Through those that TFLite has.
    "Acos": lambda x: tf.atan2(tf.sqrt((1 - x) * (1 + x)), x),
    "Asin": lambda x: tf.atan2(x, tf.sqrt((1 - x) * (1 + x))),
    "Cosh": lambda x: (tf.exp(x) + tf.exp(-x)) * 0.5,
    "Sinh": lambda x: tf.tanh(x) * (tf.exp(x) + tf.exp(-x)) * 0.5,
    "Tan": lambda x: tf.sin(x) / tf.cos(x),
    "Neg": tf.negative,
    "Not": tf.logical_not,
    "Relu": tf.nn.relu,
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + tf.abs(x)),
}
_BROADCASTING = {
    "Add": tf.add,
    "And": tf.logical_and,
    "Div": divide,
    "Equal": tf.equal,
    "Greater": tf.greater,
    "GreaterOrEqual": tf.greater_equal,
    "Less": tf.less,
    "LessOrEqual": tf.less_equal,
    "Max": tf.maximum,
    "Min": tf.minimum,
    "Mul": tf.multiply,
    "Or": tf.logical_or,
    "PRelu": lambda x, slope: tf.nn.relu(x) + -slope * tf.nn.relu(-x),
    "Pow": tf.pow,
    "Sub": tf.subtract,
    "Where": tf.where_v2,
    "Xor": tf.math.logical_xor,
}
_REDUCTIONS = ("Max", "Min", "Prod", "Sum")

OPERATORS: Translations = {
    **{op: _each(function) for op, function in _FUNCTIONS.items()},
    **{op: _broadcasting(function) for op, function in _BROADCASTING.items()},
    **{f"Reduce{name}": _reduction(getattr(tf, f"reduce_{name.lower()}")) for name in _REDUCTIONS},
    "ReduceMean": _reduction(_mean),
    "ArgMax": _arg(tf.argmax),
    "ArgMin": _arg(tf.argmin),
    "Cast": cast,
    "Clip": lambda node: node.x.like(clamp(node.x.tensor, node.known(1), node.known(2))),
    "CumSum": cumulative_sum,
    "Elu": _each(elu, alpha=1.0),
    "LRN": lrn,
    "LeakyRelu": _each(tf.nn.leaky_relu, alpha=0.01),
    "LogSoftmax": _softmax(tf.nn.log_softmax, is_log=True),
    "MatMul": lambda node: Value(tf.matmul(*(value.plain() for value in node.given))),
    "Mod": mod,
    "Selu": _each(lambda x, alpha, gamma: gamma * elu(x, alpha), alpha=1.6732632, gamma=1.050701),
    "Softmax": _softmax(tf.nn.softmax, is_log=False),
}
