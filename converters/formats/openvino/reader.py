"""OpenVINO IR to ONNX. OpenVINO parses the file and infers its shapes, and each operator is translated here."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from zoo.converters.formats.openvino import array_operators, file, map_operators
from zoo.converters.formats.openvino.node import Node, computed_type
from zoo.converters.ir.model import OnnxModel
from zoo.converters.ir.onnx.builder import Builder, Tensor
from zoo.converters.ir.onnx_operators.control_flow import repeat
from zoo.converters.ir.onnx_source import to_model
from zoo.converters.refusal import Operator, Unsupported, refuse, require, translate_each
from zoo.converters.selection import Selection

_OPERATORS = array_operators.OPERATORS | map_operators.OPERATORS
_ENDS = ("Parameter", "Result")


def read(path: Path, selection: Selection) -> OnnxModel:
    network = file.load(path)
    card = None if selection.outputs else file.card_of(network)
    network = file.selected(network, selection)
    signature, b = file.signature_of(network), Builder()
    inputs = [b.input(spec.name, spec.shape, np.dtype(spec.dtype)) for spec in signature.inputs]
    b.reserved = {name for node in network.get_ops() for port in node.outputs() for name in port.get_names()}
    walk = _Walk(b, network, [b.cast(x, np.float32) if x.is_float else x for x in inputs])
    if problems := walk.run({*signature.input_names, *signature.output_names}):
        first, last = ([_key(port) for port in side] for side in (network.inputs, _results(network)))
        raise refuse(problems, walk.operators, first, last, "anything from OpenVINO")
    for spec, result in zip(signature.outputs, walk.results(), strict=True):
        b.output(spec.name, b.cast(result, np.dtype(spec.dtype)))
    model = to_model(ir.serde.deserialize_model(b.model), Selection(), card)
    kinds = {(node.get_type_name(), node.get_output_element_type(0).get_type_name()) for node in network.get_ops()}
    model.has_integer_weights = bool(kinds & {("Constant", "i8"), ("Constant", "u8")})
    if model.has_integer_weights:
        model.originals["openvino"] = file.to_bytes(network)
    return model


def _key(port: Any) -> str:
    """A tensor's name, by which --outputs finds it too."""
    return min(port.get_names(), default=None) or file.name_by_node(port)


def _results(network: Any) -> list[Any]:
    return [result.input_value(0) for result in network.get_results()]


class _Walk:
    def __init__(self, b: Builder, network: Any, inputs: Sequence[Tensor]) -> None:
        self.b, self.network = b, network
        self.tensors = {_key(port): x for port, x in zip(network.inputs, inputs, strict=True)}
        self.operators = [
            Operator(
                node.get_friendly_name(),
                list(map(_key, node.input_values())),
                list(map(_key, node.outputs())),
                node.get_type_name(),
                node,
            )
            for node in network.get_ordered_ops()
            if node.get_type_name() not in _ENDS
        ]

    def run(self, ends: set[str] | None) -> dict[str, str]:
        """Inner tensors keep their names where `ends`, the names of the inputs and outputs, is given."""

        def translate(operator: Operator) -> None:
            source = operator.source
            self.b.scope = operator.name
            node = Node(self.b, source, [self.tensors[name] for name in operator.inputs])
            translation = {"If": self._branch, "Loop": self._loop}.get(operator.kind) or _OPERATORS[operator.kind]
            try:
                results = translation(node)
            except (ValueError, IndexError, KeyError) as error:
                raise Unsupported(f"other settings than are known ({error})") from error
            results = results if isinstance(results, list) else [results]
            for index, port in enumerate(source.outputs()):
                if index < len(results):
                    self.tensors[_key(port)] = self._as_declared(results[index], port, ends)
                elif port.get_target_inputs():
                    raise Unsupported("its optional outputs")

        return translate_each(self.operators, (*_OPERATORS, "If", "Loop"), translate)

    def _as_declared(self, x: Tensor, port: Any, ends: set[str] | None) -> Tensor:
        x = self.b.cast(x, computed_type(port.get_element_type()))
        declared = file.spec_of(port).shape
        if len(declared) == x.rank:
            x.shape = tuple(ours or theirs for ours, theirs in zip(x.shape, declared, strict=True))
        return x if ends is None or _key(port) in ends else self.b.adopt(_key(port), x)

    def results(self) -> list[Tensor]:
        return [self.tensors[_key(port)] for port in _results(self.network)]

    def _body(self, network: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
        walk = _Walk(self.b, network, inputs)
        for reason in walk.run(None).values():
            raise Unsupported(f"{reason} inside")
        return walk.results()

    def _branch(self, node: Node) -> list[Tensor]:
        def side(index: int) -> list[Tensor]:
            given = {
                d.body_parameter_index: node.inputs[d.input_index] for d in node.source.get_input_descriptions(index)
            }
            results = self._body(node.source.get_function(index), [given[key] for key in sorted(given)])
            described = sorted(node.source.get_output_descriptions(index), key=lambda d: d.output_index)
            return [results[d.body_value_index] for d in described]

        return self.b.branch(node.x, lambda: side(0), lambda: side(1))

    def _loop(self, node: Node) -> list[Tensor]:
        b, loop = self.b, node.source
        ports, inputs = loop.get_special_body_ports(), loop.get_input_descriptions()
        require(not any(hasattr(d, "part_size") for d in inputs), "inputs that are sliced")
        carried = [d for d in inputs if hasattr(d, "body_value_index")]
        outputs = sorted(loop.get_output_descriptions(), key=lambda d: d.output_index)
        stacked = [d for d in outputs if hasattr(d, "part_size")]
        require(all((d.axis, d.stride, d.part_size) == (0, 1, 1) for d in stacked), "outputs joined along another axis")

        def step(number: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
            given = {d.body_parameter_index: node.inputs[d.input_index] for d in inputs}
            given |= {d.body_parameter_index: x for d, x in zip(carried, state, strict=True)}
            if ports[0] >= 0:
                given[ports[0]] = b.reshape(number, file.spec_of(loop.get_function().inputs[ports[0]]).shape)
            results = self._body(loop.get_function(), [given[key] for key in sorted(given)])
            items = [b("Squeeze", results[d.body_value_index], [0]) for d in stacked]
            return results[ports[1]], [results[d.body_value_index] for d in carried], items

        count = b.cast(node.x, np.int64)
        is_endless = count.value is not None and count.value.item() < 0
        start = [node.inputs[d.input_index] for d in carried]
        last, stacks = repeat(b, None if is_endless else count, node.inputs[1], start, step)
        finals = {d.body_value_index: x for d, x in zip(carried, last, strict=True)}
        return [stacks[stacked.index(d)] if d in stacked else finals[d.body_value_index] for d in outputs]
