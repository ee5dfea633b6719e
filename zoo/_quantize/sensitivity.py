"""Which layers suffer most from fp16 or int8: each in turn is rounded alone, and the outputs are compared.

The model is cut into stages. Rounding one changes nothing before it, so only that stage and the later ones run again,
and the later ones with the runtime's optimisations on.
"""

from __future__ import annotations

import functools
from collections import ChainMap, Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnx
from onnx import helper

from zoo._core.counting import ceil_div
from zoo._core.libraries import usable_cores
from zoo._core.records import Precision
from zoo._inference.runner import Settings
from zoo._inference.runtimes.onnxruntime import open_session
from zoo.converters.formats.onnx import activations
from zoo.converters.formats.onnx.rounded_layers import FOLLOWERS, round_layers
from zoo.converters.reduction import LAYERS
from zoo.validation.diagnosis.distance import rms_error
from zoo.validation.inputs.samples import Sample

_MOST_GROUPS, _MOST_THREADS = 64, 8
_RUNS, _FINALISTS = 4, 6
_LARGE_MODEL = 2**23
"""Values that pass between the stages. Above it, only the finalists of the first run get the other runs."""
_FIRST_IR_WITHOUT_LISTED_WEIGHTS = 4
Values = Mapping[str, Any]


def rank_layers(
    proto: onnx.ModelProto, samples: Sequence[Sample], precision: Precision, weights_only: bool
) -> list[list[str]]:
    """Return groups of layers, the most sensitive first. In a large model neighbours share a group."""
    weights = {tensor.name: tensor for tensor in proto.graph.initializer}
    names = [value.name for value in proto.graph.input if value.name not in weights]
    runs = [dict(zip(names, sample.inputs, strict=True)) for sample in samples[:: ceil_div(len(samples), _RUNS)]]
    ranges = {name: ends for name, ends in activations.measure(proto, runs).ranges.items() if ends[0].dtype == "f"}
    stages = _stages(proto, weights, ranges, weights_only)
    outputs = [value.name for value in proto.graph.output if value.name not in weights]

    def harm_of(index: int, exact: Values) -> float:
        values = ChainMap(stages[index].run_rounded(exact, ranges, precision, weights_only), dict(exact))
        for stage in stages[index + 1 :]:
            values.update(stage.run(values))
        return sum(rms_error([values[name]], [exact[name]]) for name in outputs)

    harm, contending, ranked = np.zeros(len(stages)), list(range(len(stages))), list[int]()
    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
        for exact in runs:
            exact = dict(exact)
            for stage in stages:
                exact |= stage.run(exact)
            harm[contending] += list(pool.map(functools.partial(harm_of, exact=exact), contending))
            contending.sort(key=lambda index: -harm[index])
            if not ranked and sum(np.size(x) for x in exact.values() if isinstance(x, np.ndarray)) > _LARGE_MODEL:
                contending, ranked = contending[:_FINALISTS], contending[_FINALISTS:]
    return [stages[index].layers for index in (*contending, *ranked)]


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """A loop or a branch also reads tensors of the graph around it."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _names_read(inner)


def _units(graph: onnx.GraphProto, weights: Collection[str]) -> list[list[onnx.NodeProto]]:
    """A layer and its activation are one unit, since runtimes round only after both."""
    readers = Counter(name for node in graph.node for name in _names_read(node))
    units, by_result = list[list[onnx.NodeProto]](), dict[str, list[onnx.NodeProto]]()
    for node in graph.node:
        follows = node.op_type in FOLLOWERS and readers[node.input[0]] == 1 and node.input[0] in by_result
        if follows and all(name in weights for name in filter(None, node.input[1:])):
            unit = by_result[node.input[0]]
        else:
            units.append(unit := [])
        unit.append(node)
        by_result[node.output[0]] = unit
    return units


def _stages(
    proto: onnx.ModelProto, weights: Mapping[str, onnx.TensorProto], floats: Collection[str], weights_only: bool
) -> list[_Stage]:
    def layers_in(nodes: Sequence[onnx.NodeProto]) -> list[str]:
        return [n.output[0] for n in nodes if n.output[0] in floats and (n.op_type in LAYERS or not weights_only)]

    units = _units(proto.graph, weights)
    candidates = [index for index, unit in enumerate(units) if layers_in(unit)]
    count = min(len(candidates), _MOST_GROUPS)
    starts = [candidates[number * len(candidates) // count] if number else 0 for number in range(count)]
    stages, wanted, stop = list[_Stage](), {value.name for value in proto.graph.output}, len(units)
    for start in reversed(starts):
        nodes = [node for unit in units[start:stop] for node in unit]
        stages.insert(0, _Stage(proto, nodes, layers_in(nodes), weights, wanted))
        wanted.update(stages[0].reads)
        stop = start
    return stages


class _Stage:
    """Consecutive nodes as a model of their own. It is loaded at its first run, which tells its inputs' types."""

    def __init__(
        self,
        whole: onnx.ModelProto,
        nodes: Sequence[onnx.NodeProto],
        layers: list[str],
        weights: Mapping[str, onnx.TensorProto],
        wanted: Collection[str],
    ) -> None:
        self.layers, self._whole, self._nodes = layers, whole, nodes
        made = [name for node in nodes for name in node.output if name]
        self.reads = sorted({name for node in nodes for name in _names_read(node)} - set(made))
        self._weights = [weights[name] for name in self.reads if name in weights]
        self._outputs = [name for name in made if name in wanted] or made[-1:]
        self._exact: Any = None
        self._rounded: Any = None

    def _model(self, values: Values) -> onnx.ModelProto:
        inputs = [_declared(name, values[name]) for name in self.reads if name in values]
        outputs = [onnx.ValueInfoProto(name=name) for name in self._outputs]
        return helper.make_model(
            helper.make_graph(self._nodes, "stage", inputs, outputs, self._weights),
            opset_imports=self._whole.opset_import,
            functions=self._whole.functions,
            ir_version=max(self._whole.ir_version, _FIRST_IR_WITHOUT_LISTED_WEIGHTS),
        )

    def _results(self, session: Any, values: Values) -> dict[str, Any]:
        feeds = {name: values[name] for name in self.reads if name in values}
        return dict(zip(self._outputs, session.run(None, feeds), strict=True))

    def run(self, values: Values) -> dict[str, Any]:
        self._exact = self._exact or open_session(self._model(values).SerializeToString(), Settings(threads=1))
        return self._results(self._exact, values)

    def run_rounded(
        self, values: Values, ranges: activations.Ranges, precision: Precision, weights_only: bool
    ) -> dict[str, Any]:
        if self._rounded is None:
            round_layers((model := self._model(values)).graph, self.layers, ranges, precision, weights_only)
            self._rounded = open_session(model.SerializeToString(), Settings(threads=1, optimize=False))
        return self._results(self._rounded, values)


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    """Its sizes stay free, since they may differ between runs."""
    if isinstance(value, list):
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
        return helper.make_tensor_sequence_value_info(name, element, None)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), [None] * value.ndim)
