"""The sizes that an exported program is made for.

Its module is gone, so nothing tells what lies beyond a bound. The program refuses such inputs, and so must an artifact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.converters.formats.pytorch.guards import Axis, Guard, is_about_sizes
from zoo.converters.formats.pytorch.size_sweep import SizeSweep, input_nodes, symbolic_sizes


def _declared(program: Any) -> Iterator[str]:
    """A size is a * symbol + b, where the symbol has a range and may be shared."""
    first: dict[Any, tuple[str, int]] = {}
    sizes: dict[Axis, Any] = symbolic_sizes(program)
    for (place, axis), size in sizes.items():
        name = f"s{place}_{axis}"
        if bounds := program.range_constraints.get(size):
            if bounds.lower > 2:  # PyTorch starts every range at 2, and takes 1 all the same.
                yield f"{name} >= {int(bounds.lower)}"
            if math.isfinite(float(bounds.upper)):
                yield f"{name} <= {int(bounds.upper)}"
        offset, rest = size.as_coeff_Add()
        factor, symbol = rest.as_coeff_Mul()
        if not (symbol.is_Symbol and factor.is_Integer and offset.is_Integer):
            continue
        if factor > 1:
            yield f"{name} % {factor} == {offset % factor}"
        own = name if size == symbol else f"({name} - {offset}) // {factor}"
        other, other_axis = first.setdefault(symbol, (own, axis))
        if other != own and (axis or other_axis):  # Every runtime takes inputs of one batch for granted.
            yield f"{own} == {other}"


def guards_to_keep(program: Any, codes: Sequence[str], names: Sequence[str]) -> tuple[Guard, ...]:
    """Return the fewest that refuse all that the program does, except where its feature maps shrink to a pixel."""
    if not symbolic_sizes(program):
        return ()
    placeholders = [node.name for node in input_nodes(program)]
    guards = [Guard(source, tuple(names)) for source in _declared(program)]
    codes = sorted(filter(is_about_sizes, codes), key=len)
    sweep = SizeSweep(program, guards + [Guard.parse(code, names, placeholders) for code in codes])
    kept, refused = [], sweep.is_tiny.copy()
    for guard, fails in sweep.failing.items():
        if np.any(fails & ~refused):
            kept.append(guard)
            refused |= fails
    return tuple(kept)
