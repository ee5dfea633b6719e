"""LSTM, GRU and RNN as loops over time. The inputs' share of every gate is computed for all steps at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zoo._core.records import Array
from zoo.converters.ir.geometry import fixed
from zoo.converters.ir.onnx.builder import FAR, Tensor
from zoo.converters.ir.onnx_operators.control_flow import repeat
from zoo.converters.ir.onnx_operators.node import Node, Rewrites, where
from zoo.converters.refusal import require

_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}


@dataclass
class _Direction:
    node: Node
    index: int
    rounded: Callable[[Tensor], Tensor]
    """What becomes of a tensor before it is multiplied by weights."""
    _constants: dict[Any, tuple[Tensor, Tensor | int]] = field(default_factory=dict)

    def own(self, position: int) -> Array | None:
        given = self.node.optional(position)
        return None if given is None else np.asarray(given.known[self.index])

    def times(self, x: Tensor, position: int, start: int = 0, end: int | None = None) -> Tensor:
        """Multiply by these rows of the input weights (1) or of the recurrent ones (2), and add their bias."""
        b, key = self.node.b, (position, start)
        if key not in self._constants:  # Every step shares them.
            weights, biases = self.node.given[position].known[self.index], self.own(3)
            bias = 0 if biases is None else b.constant(biases.reshape(2, -1)[position - 1, start:end])
            self._constants[key] = b.constant(weights[start:end].T), bias
        return b("MatMul", self.rounded(x), self._constants[key][0]) + self._constants[key][1]

    def activate(self, number: int, x: Tensor, clips: bool = True) -> Tensor:
        defaults = _ACTIVATIONS[self.node.kind]
        name = self.node.attrs.get("activations", defaults * 2)[self.index * len(defaults) + number]
        name = name.decode() if isinstance(name, bytes) else name
        require(name.title() in ("Relu", "Sigmoid", "Tanh"), f"activation {name}")
        limit = self.node.attrs.get("clip") if clips else None
        return (x.apply("Clip", -limit, limit) if limit else x).apply(name.title())


def _lstm(own: _Direction, given: Tensor, state: list[Tensor]) -> list[Tensor]:
    b, (hidden, cell), peepholes = own.node.b, state, own.own(7)
    require(not own.node.attrs.get("input_forget"), "input_forget")
    gates = b.many("Split", 4, given + own.times(hidden, 2), axis=1)

    def gate(index: int, cell: Tensor) -> Tensor:
        return own.activate(
            0, gates[index] if peepholes is None else gates[index] + cell * peepholes.reshape(3, -1)[index]
        )

    cell = gate(2, cell) * cell + gate(0, cell) * own.activate(1, gates[3])
    return [gate(1, cell) * own.activate(2, cell, clips=False), cell]


def _gru(own: _Direction, given: Tensor, state: list[Tensor]) -> list[Tensor]:
    b, (hidden,) = own.node.b, state
    edge = 2 * fixed(hidden.shape[1:])[0]
    gates = own.activate(0, b.cut(given, 1, 0, edge) + own.times(hidden, 2, 0, edge))
    update, reset = b.many("Split", 2, gates, axis=1)
    if own.node.attrs.get("linear_before_reset"):
        recalled = reset * own.times(hidden, 2, edge)
    else:
        recalled = own.times(reset * hidden, 2, edge)
    return [(1 - update) * own.activate(1, b.cut(given, 1, edge) + recalled) + update * hidden]


def _rnn(own: _Direction, given: Tensor, state: list[Tensor]) -> list[Tensor]:
    return [own.activate(0, given + own.times(state[0], 2))]


_CELLS = {"LSTM": _lstm, "GRU": _gru, "RNN": _rnn}


def _run(own: _Direction, x: Tensor, initial: list[Tensor | None], backwards: bool) -> list[Tensor]:
    """Return every step's hidden state, and the last states."""
    node, b, lengths = own.node, own.node.b, own.node.optional(4)
    given, steps = own.times(x, 1), b.reshape(b.size(x, 0), [])
    zeros = node.rewritten("Expand", b.constant(0.0), b.vector([b.size(x, 1), *fixed(node.given[2].shape[2:])]))

    def step(number: Tensor, before: list[Tensor]) -> tuple[None, list[Tensor], list[Tensor]]:
        time = steps - 1 - number if backwards else number
        after = _CELLS[node.kind](own, b("Gather", given, time), before)
        if lengths is None:
            return None, after, after[:1]
        counts = b.reshape(b.cast(lengths, np.int64), [-1, 1]) > time
        return None, [where(counts, *pair) for pair in zip(after, before, strict=True)], [where(counts, after[0], 0)]

    last, (hidden,) = repeat(b, steps, None, [b("Gather", s, own.index) if s else zeros for s in initial], step)
    return [b.cut(hidden, 0, -1, -FAR, -1) if backwards else hidden, *last]


def recurrent(node: Node, rounded: Callable[[Tensor], Tensor] = lambda x: x) -> list[Tensor]:
    b, order = node.b, [1, 0, 2] if node.attrs.get("layout") else [0, 1, 2]
    states = (5, 6) if node.kind == "LSTM" else (5,)
    initial = [(given := node.optional(index)) and b.transpose(given, order) for index in states]
    directions = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    runs = [
        _run(_Direction(node, index, rounded), b.transpose(node.x, order), initial, backwards)
        for index, backwards in enumerate(directions[node.attrs.get("direction", "forward")])
    ]
    hidden, *last = (
        node.rewritten("Concat", *(b("Unsqueeze", x, [x.rank - 2]) for x in parts), axis=-3)
        for parts in zip(*runs, strict=True)
    )
    return [b.transpose(hidden, [2, 0, 1, 3]) if order[0] else hidden, *(b.transpose(x, order) for x in last)]


REWRITES: Rewrites = dict.fromkeys(_CELLS, recurrent)
