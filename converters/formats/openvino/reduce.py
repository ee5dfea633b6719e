"""OpenVINO in fp16 and int8. It reads the rounding from ONNX, and runs that as fast as its own quantiser's."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

from zoo._core.records import Card
from zoo.converters.formats.onnx import reduce as onnx_reduce
from zoo.converters.formats.openvino import file as openvino

_IN_FP32 = "OpenVINO's CPU computes this in fp32. `zoo verify --device gpu` checks a GPU's fp16 arithmetic."


class Reducer(onnx_reduce.Reducer):
    notes = {"fp16": _IN_FP32}

    def write(self, path: Path, card: Card, kept: Collection[str]) -> None:
        _drop_needless_steps((proto := self.reduced(card, kept)).graph)
        network = openvino.from_onnx(proto)
        if self.precision == "fp16":
            _mark_fp32(network)
        openvino.save(network, path, card)


def _mark_fp32(network: Any) -> None:
    """A GPU computes every node in fp16, whatever its type, unless it is marked as precise."""
    for node in network.get_ops():
        is_edge = node.get_type_name() in ("Parameter", "Result")
        ports = node.outputs() if node.get_type_name() == "Convert" else [*node.inputs(), *node.outputs()]
        if not is_edge and any(port.get_element_type() == openvino.ov.Type.f32 for port in ports):
            node.get_rt_info()["precise_0"] = ""


def _drop_needless_steps(graph: onnx.GraphProto) -> None:
    """OpenVINO would spell out each integer bias and each zero point of 0 in a dozen layers of XML."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "DequantizeLinear" or not stored.keys() >= set(node.input):
            continue
        values, scale, *zero_point = (stored[name] for name in node.input)
        if any(to_array(tensor).any() for tensor in zero_point):
            continue
        del node.input[2:]
        if values.data_type == onnx.TensorProto.INT32 and len(values.dims) == 1:
            bias = to_array(values).astype(np.float64) * to_array(scale)
            graph.initializer.append(from_array(bias.astype(to_array(scale).dtype), node.output[0]))
            del graph.node[index]
