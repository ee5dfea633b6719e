"""What fp16 and int8 need to know of a model's activations, measured in one pass over the calibration inputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from zoo._core.libraries import library
from zoo._core.records import Array
from zoo.converters.formats.onnx.bias_correction import convolutions

Ranges = dict[str, tuple[Array, Array]]


class Activations(NamedTuple):
    ranges: Ranges
    """The least and the greatest value of each float tensor, widened to hold zero, in its own type."""
    means: dict[str, Array]
    """Of each channel of each convolution's input."""


def _float_tensors(proto: onnx.ModelProto) -> list[str]:
    graph = onnx.shape_inference.infer_shapes(proto).graph
    stored = {tensor.name for tensor in graph.initializer}
    typed = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)}
    floats = (TensorProto.FLOAT, TensorProto.FLOAT16)
    return [name for name, kind in typed.items() if kind in floats and name not in stored]


def measure(proto: onnx.ModelProto, calibration: Iterable[Mapping[str, Array]]) -> Activations:
    """ONNX Runtime's own calibrator turns its optimisations off, and takes several times as long.

    What only a ReLU reads gets that ReLU's range, as the quantiser would give it, so the two stay fused.
    """
    graph, tensors = proto.graph, _float_tensors(proto)
    readers = Counter([*(name for node in graph.node for name in node.input), *(end.name for end in graph.output)])
    relus = [node for node in graph.node if node.op_type == "Relu" and node.output[0] in tensors]
    rectified = {node.output[0] for node in relus}
    stand_ins = {n.input[0]: n.output[0] for n in relus if readers[n.input[0]] == 1 and n.input[0] not in rectified}
    wanted = [(name, "ReduceMax") for name in tensors if name not in stand_ins]
    wanted += [(name, "ReduceMin") for name, _ in wanted if name not in rectified]
    wanted += dict.fromkeys((node.input[0], "GlobalAveragePool") for node in convolutions(graph))
    if not wanted:
        return Activations({}, {})
    probed = onnx.ModelProto()
    probed.CopyFrom(proto)
    del probed.graph.output[:]
    for name, operator in wanted:
        probed.graph.node.append(helper.make_node(operator, [name], [f"{name}/zoo_{operator}"]))
        probed.graph.output.add(name=f"{name}/zoo_{operator}")
    session = library("onnxruntime").InferenceSession(probed.SerializeToString(), providers=["CPUExecutionProvider"])
    runs = dict(zip(wanted, zip(*(session.run(None, feeds) for feeds in calibration), strict=True), strict=True))
    ranges, means = Ranges(), {}
    for (name, operator), values in runs.items():
        if operator == "ReduceMax":
            extremes = np.concatenate([x.ravel() for x in (*values, *runs.get((name, "ReduceMin"), ()))])
            # An empty tensor's extremes are infinite.
            extremes = np.append(extremes[np.isfinite(extremes)], np.zeros(1, extremes.dtype))
            ranges[name] = (extremes.min(keepdims=True), extremes.max(keepdims=True))
        elif operator == "GlobalAveragePool":
            means[name] = np.concatenate(values).mean(axis=0).ravel()
    return Activations(ranges | {name: ranges[relu] for name, relu in stand_ins.items()}, means)
