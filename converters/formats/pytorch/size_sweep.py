"""Many sizes around a program's example, to find out where its guards fail. Only the guards are computed on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo._core.limits import INPUT_VALUES
from zoo._core.records import Array
from zoo.converters.formats.pytorch.guards import Axis, Guard

Shapes = tuple[tuple[int, ...], ...]
"""One for each input."""

_BATCHES = np.arange(2, 4097)
_SIDES = np.concatenate([np.arange(2, 4096), np.arange(4096, 2**20 + 1, 1024)])
_LARGEST_STRIDE = 128


def input_nodes(program: Any) -> list[Any]:
    """Return the placeholders of the tensors that a caller gives."""
    given = {spec.arg.name for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"}
    return [node for node in program.graph.nodes if node.name in given and hasattr(node.meta.get("val"), "shape")]


def symbolic_sizes(program: Any) -> dict[Axis, Any]:
    """Return the SymPy expression of each size that is free."""
    shapes = (node.meta["val"].shape for node in input_nodes(program))
    sizes = {(place, axis): size for place, shape in enumerate(shapes) for axis, size in enumerate(shape)}
    return {
        axis: size.node.expr
        for axis, size in sizes.items()
        if not isinstance(size, int) and not size.node.expr.is_number
    }


class SizeSweep:
    """The batch moves alone. Each other size moves alone, with those that it is tied to, and with all the others."""

    def __init__(self, program: Any, guards: Sequence[Guard]) -> None:
        shapes = (node.meta["val"].shape for node in input_nodes(program))
        self.example: Shapes = tuple(tuple(n if isinstance(n, int) else int(n.node.hint) for n in s) for s in shapes)
        free = symbolic_sizes(program)
        batch = [axis for axis in free if axis[1] == 0 and free[axis] == free.get((0, 0))]
        sides = [axis for axis in free if axis not in batch]
        tied = ([other for other in sides if free[other].free_symbols == free[axis].free_symbols] for axis in sides)
        groups = [group for group in dict.fromkeys(map(tuple, (batch, *([a] for a in sides), *tied, sides))) if group]
        steps = [_BATCHES if group == tuple(batch) else _SIDES for group in groups]
        self.direction = np.repeat(np.arange(len(groups)), [len(values) for values in steps])
        self._sizes = [[np.full(len(self.direction), n, np.float64) for n in shape] for shape in self.example]
        for number, (group, values) in enumerate(zip(groups, steps, strict=True)):
            for place, axis in group:
                ratio = self.example[place][axis] / self.example[group[0][0]][group[0][1]]
                self._sizes[place][axis][self.direction == number] = np.maximum(np.rint(values * ratio), 2)
        self._moved = [(self._sizes[place][axis], self.example[place][axis]) for place, axis in free]
        self.values = sum((math.prod(shape) for shape in self._sizes), np.zeros(len(self.direction)))
        self.failing = {guard: ~guard.holds(self._sizes) & (self.values <= INPUT_VALUES) for guard in guards}
        self.is_tiny = self._tiny([(self._sizes[place][axis], self.example[place][axis]) for place, axis in sides])

    def _tiny(self, sides: Sequence[tuple[Array, int]]) -> Array:
        """Where some feature map has shrunk to one pixel. PyTorch guards against that, for its strides' sake."""
        tiny = np.zeros(len(self.direction), bool)
        if sides:
            least = np.min([sizes for sizes, _ in sides], axis=0)
            shrunk = (least[fails] for guard, fails in self.failing.items() if guard.source.endswith(("!= 1", "> 1")))
            floor = max((found[found <= _LARGEST_STRIDE].max(initial=0) for found in shrunk), default=0)
            for sizes, seen in sides:
                tiny |= (sizes <= floor) & (sizes < seen)
        return tiny

    def nearest(self, among: Array) -> Iterator[Shapes]:
        """Yield the one that breaks the fewest guards and is nearest to the example, and then such a round one.

        The other side of a branch may run only at round sizes, or differ only some way beyond its bound.
        """
        rows = np.flatnonzero(among)
        broken = sum((fails[rows] for fails in self.failing.values()), np.zeros(len(rows)))
        distance = sum((np.abs(np.log(sizes[rows] / seen)) for sizes, seen in self._moved), np.zeros(len(rows)))
        rows = rows[np.lexsort((distance, broken))]
        is_round = np.all([(sizes[rows] == seen) | (sizes[rows] % 32 == 0) for sizes, seen in self._moved], axis=0)
        for row in (*rows[:1], *rows[1:][is_round[1:]][:1]) if len(rows) else ():
            yield tuple(tuple(int(sizes[row]) for sizes in shape) for shape in self._sizes)
