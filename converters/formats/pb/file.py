"""Reading and writing a frozen graph."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from zoo._core import wire
from zoo._core.records import Array, Card, Signature
from zoo.converters.formats.tensorflow.frozen import Frozen
from zoo.converters.formats.tensorflow.structure import structure_of
from zoo.converters.formats.tensorflow.weights import LEAST_BYTES, take_weights
from zoo.converters.ir.model import Model
from zoo.converters.ir.tensorflow.graph import Graph, tf
from zoo.converters.ir.tensorflow.passes.shield_grouped_convolutions import shield_grouped_convolutions
from zoo.converters.ir.tensorflow.topology import CARD_ATTRIBUTE, card_of
from zoo.converters.selection import Selection
from zoo.converters.structure import Structure

# Attributes that TensorFlow 1.15 does not know. It loads the graph if those at their default are left out.
_NEWER_ATTRIBUTES = ("explicit_paddings", "grad_a", "grad_b", "grad_x", "grad_y", "exponential_avg_factor")


def load(path: Path) -> Frozen:
    graph_def, weights = tf.GraphDef(), dict[str, Array]()
    for content in wire.read_fields(path):
        part = tf.GraphDef.FromString(content)
        if len(content) >= LEAST_BYTES:
            weights |= take_weights(part)
        graph_def.MergeFrom(part)
    card = card_of(graph_def)
    names = (card.signature.input_names, card.signature.output_names) if card else ((), ())
    return Frozen(graph_def, {n: n for n in names[0]}, {n: n for n in names[1]}, card, weights)


def read(path: Path, selection: Selection) -> Model:
    return load(path).select(selection).to_model()


def export(graph: Graph, card: Card, into: Any = None) -> Any:
    named = graph.with_names(card.signature.input_names, card.signature.output_names)
    shield_grouped_convolutions(named)
    for node in named:
        for key in node.attrs.keys() & _NEWER_ATTRIBUTES:
            value = node.attrs.pop(key)
            if value != node.attr(key):
                node.attrs[key] = value
    named.nodes[named.inputs[0]].attrs[CARD_ATTRIBUTE] = tf.AttrValue(s=card.model_dump_json().encode())
    return named.to_graph_def(into=into)


def write(graph: Graph, _signature: Signature, path: Path, card: Card) -> None:
    path.write_bytes(export(graph, card).SerializeToString(deterministic=True))


def describe(path: Path) -> Structure:
    return structure_of(load(path))
