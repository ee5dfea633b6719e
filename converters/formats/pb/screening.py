"""Refusing a frozen graph on what it declares, without the seconds that importing TensorFlow takes."""

from __future__ import annotations

from pathlib import Path

from zoo._core import wire
from zoo.converters.formats.tensorflow import outline
from zoo.converters.formats.tensorflow.safety import check_operators
from zoo.converters.ir.tensorflow import topology
from zoo.converters.selection import Selection


def screen(path: Path, selection: Selection) -> None:
    graph_def = outline.parse("GraphDef", b"")
    for content in wire.read_fields(path):
        part = outline.parse("GraphDef", content)
        part.DiscardUnknownFields()  # The weights.
        graph_def.MergeFrom(part)
    nodes, card = {node.name: node for node in graph_def.node}, topology.card_of(graph_def)
    topology.check_names(selection, nodes, ())
    topology.detach_input_pipelines(nodes)
    for name in map(topology.node_name, selection.constants):
        if nodes[name].op.startswith("Placeholder"):
            nodes[name].op = "Const"
            nodes[name].ClearField("input")
    inner = [name for name in map(topology.node_name, selection.inputs) if nodes[name].op != "Placeholder"]
    for name in inner:
        nodes[name].op = "Placeholder"
        nodes[name].ClearField("input")
    outputs = list(selection.outputs) or (card.signature.output_names if card else topology.final_nodes(nodes))
    for name in sorted(topology.needed_nodes(nodes, outputs)):
        if nodes[name].op == "Placeholder" and name not in inner:  # Only TensorFlow knows an inner tensor's shape.
            selection.input_spec(name, topology.input_shape(graph_def, nodes[name]), "")
    check_operators(graph_def, outputs)
