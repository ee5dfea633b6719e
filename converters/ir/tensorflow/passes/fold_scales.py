"""(conv(x * r, W) + b) * s + t = conv(x, r * W * s) + (b * s + t), for constants r, s, t per channel.

An offset before a convolution stays: it would also shift the zero padding.
"""

from __future__ import annotations

import numpy as np

from zoo._core.records import Array
from zoo.converters.ir.tensorflow.graph import Graph, Node, tf

LINEAR_LAYERS = frozenset({"Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "MatMul"})


def fold_scales(graph: Graph) -> None:
    consumers = graph.consumers()
    for layer in graph:
        kernel = graph.constant(layer.inputs[1]) if layer.op in LINEAR_LAYERS else None
        if kernel is not None and kernel.dtype == np.float32 and not layer.channels_first:
            _fold_input_scale(graph, layer, kernel, consumers)
            _fold_output_chain(graph, layer, consumers)


def _affine(graph: Graph, node: Node, tensor: str, channels: int, rank: int) -> tuple[Array, Array] | None:
    """Return (s, t) if the node computes tensor * s + t."""
    if node.op not in ("Add", "AddV2", "BiasAdd", "Sub", "Mul", "RealDiv") or node.channels_first:
        return None
    first = node.inputs[0] == tensor
    value = graph.constant(node.inputs[1 if first else 0])
    if value is None or value.ndim > rank or value.size not in (1, channels) or not np.isfinite(value).all():
        return None
    if value.size > 1 and value.shape[-1] != channels:
        return None
    value = np.broadcast_to(value.astype(np.float64).ravel(), channels)
    one, zero = np.ones(channels), np.zeros(channels)
    if node.op == "Mul":
        return value, zero
    if node.op == "RealDiv":
        return (1 / value, zero) if first and value.all() else None
    if node.op == "Sub":
        return (one, -value) if first else (-one, value)
    return one, value


def _output_shape(layer: Node, kernel: Array) -> tuple[int, ...]:
    """Return the shape in which a value per output channel multiplies the kernel."""
    if layer.op == "DepthwiseConv2dNative":
        return tuple(kernel.shape[2:])
    if layer.op == "Conv2DBackpropInput" or layer.attr("transpose_b").b:
        return (kernel.shape[-2], 1)
    return (kernel.shape[-1],)


def _fold_input_scale(graph: Graph, layer: Node, kernel: Array, consumers: dict[str, list[Node | None]]) -> None:
    before = graph.producer(layer.inputs[0])
    if layer.op != "Conv2D" or before.op not in ("Mul", "RealDiv") or len(consumers[before.name]) != 1:
        return
    tensor = before.inputs[graph.constant(before.inputs[0]) is not None]
    # Only a scalar: a scale per channel may be what broadcasts a grey image to three channels.
    if affine := _affine(graph, before, tensor, 1, 1):
        scaled = graph.add_constant(f"{layer.name}/kernel", kernel * affine[0], np.float32)
        layer.inputs[:2] = [tensor, scaled]


def _fold_output_chain(graph: Graph, layer: Node, consumers: dict[str, list[Node | None]]) -> None:
    kernel = graph.constant(layer.inputs[1])
    assert kernel is not None
    shape = _output_shape(layer, kernel)
    channels = int(np.prod(shape))
    # A dilated depthwise layer is followed by a rearrangement, which leaves the channels alone.
    after = consumers[layer.name][0] if len(consumers[layer.name]) == 1 else None
    end = after if after is not None and after.op == "BatchToSpaceND" else layer
    scale, offset, last = np.ones(channels), np.zeros(channels), end
    while len(readers := consumers[last.name]) == 1 and readers[0] is not None:
        affine = _affine(graph, readers[0], last.name, channels, kernel.ndim)
        if affine is None:
            break
        scale, offset, last = scale * affine[0], offset * affine[0] + affine[1], readers[0]
    if last is end:
        return
    result = end.name
    if (scale != 1).any():
        inputs = list(layer.inputs)
        inputs[1] = graph.add_constant(f"{layer.name}/kernel", kernel * scale.reshape(shape), np.float32)
        result = graph.add(f"{layer.name}/scaled", layer.op, inputs, **layer.attrs)
        if end is not layer:
            result = graph.add(f"{end.name}/scaled", end.op, [result, *end.inputs[1:]], **end.attrs)
    last.become("BiasAdd", [result, graph.add_constant(f"{layer.name}/bias", offset, np.float32)], T=tf.float32)
