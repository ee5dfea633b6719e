"""Finding a size at which a module and its export part ways.

`torch.export` follows `if x.shape[2] > 512:` to the example's side only, and leaves a guard. Most guards are harmless:
they are about strides, or the other side computes the same, or the module does not run there. So the module and the
exported graph are both run at sizes that break each guard.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo.converters.formats.pytorch import graphs
from zoo.converters.formats.pytorch.guards import Guard, is_about_sizes
from zoo.converters.formats.pytorch.runnable import Runnable, torch
from zoo.converters.formats.pytorch.size_sweep import Shapes, SizeSweep, input_nodes, symbolic_sizes

_TOLERANCE = 1e-4
_MOST_VALUES = 2**23
_MOST_EXPORTS = 8


class Divergence(NamedTuple):
    guard: Guard
    shapes: Shapes


def _guards_of(program: Any, names: Sequence[str]) -> list[Guard]:
    nodes, codes = input_nodes(program), program._guards_code
    recorded = nodes[0].meta["val"].fake_mode.shape_env.guards
    frames: list[Any] = [guard.sloc.framework_loc for guard in recorded]
    if len(frames) != len(codes):
        frames = [None] * len(codes)
    guards = []
    for code, frame in zip(codes, frames, strict=True):
        is_own = hasattr(frame, "filename") and not Path(frame.filename).is_relative_to(Path(torch.__file__).parent)
        line = f"line {frame.lineno} of {frame.filename}" if is_own else None
        if is_about_sizes(code):
            guards.append(Guard.parse(code, names, [node.name for node in nodes], line))
    return guards


def _beyond(sweep: SizeSweep, guard: Guard) -> Iterator[Shapes]:
    fails = sweep.failing[guard]
    if guard.line is None:
        yield from sweep.nearest(fails & ~sweep.is_tiny & (sweep.values <= _MOST_VALUES))
        return
    for direction in np.unique(sweep.direction[fails]):
        yield from sweep.nearest(fails & (sweep.direction == direction))


def _error(ours: Any, theirs: Any) -> float:
    if ours.shape != theirs.shape:
        return math.inf
    ours, theirs = (x.double().nan_to_num(0, 0, 0) for x in (ours, theirs))
    return float((ours - theirs).abs().max() / theirs.abs().max().clamp(min=1e-30)) if ours.numel() else 0


class BranchFinder:
    def __init__(self, runnable: Runnable, outputs: Sequence[str], export: Callable[[tuple[Any, ...]], Any]) -> None:
        """`outputs` are those of --outputs. `export` exports the module on an example."""
        self._runnable, self._outputs, self._export = runnable, outputs, export
        self._names = tuple(spec.name for spec in runnable.inputs)
        self._programs: dict[Shapes, Any] = {}

    def divergence(self, program: Any) -> Divergence | None:
        if not (free := symbolic_sizes(program)):
            return None
        self._graph = self._as_converted(program)
        sweeps = [SizeSweep(program, _guards_of(program, self._names))]
        self._example = sweeps[0].example
        if (0, 0) in free:  # PyTorch takes it for granted, without a guard, that no size is 1.
            tied = [free.get((place, 0)) == free[0, 0] for place in range(len(self._example))]
            one = tuple((1, *s[1:]) if is_tied else s for s, is_tied in zip(self._example, tied, strict=True))
            if self._agrees(one, [1]) is False:
                return Divergence(Guard("s0_0 != 1", self._names), one)
        seen: set[Guard] = set()
        verdicts: dict[Shapes, bool | None] = {}
        for sweep in sweeps:
            for guard in (guard for guard in sweep.failing if guard not in seen):
                seen.add(guard)
                beyond = list(_beyond(sweep, guard))
                for shapes in beyond:
                    if shapes not in verdicts:
                        verdicts[shapes] = self._agrees(shapes, [1, 100])
                    if verdicts[shapes] is False:
                        return Divergence(guard, shapes)
                # Behind a branch may lie another, as in `height > 512 and width > 512`.
                agreeing = next((shapes for shapes in beyond if verdicts[shapes]), None)
                if guard.line and agreeing and len(sweeps) < _MOST_EXPORTS and (other := self._exported_at(agreeing)):
                    sweeps.append(SizeSweep(other, [g for g in _guards_of(other, self._names) if g.line]))
        return None

    def _as_converted(self, program: Any) -> Any:
        if self._outputs:
            program = next(graphs.cut(self._runnable, program, self._outputs).reference.children())
        return graphs.unchecked(program if self._outputs else program.module())

    def _exported_at(self, shapes: Shapes) -> Any:
        """None where the module does not run."""
        if shapes not in self._programs:
            try:
                self._programs[shapes] = self._export(
                    tuple(map(torch.Tensor.new_empty, self._runnable.example, shapes))
                )
            except ZooError:
                self._programs[shapes] = None
        return self._programs[shapes]

    def _source_at(self, shapes: Shapes) -> Runnable:
        """A module cannot be run up to a cut, but its export for these very sizes can."""
        return graphs.cut(self._runnable, self._exported_at(shapes), self._outputs) if self._outputs else self._runnable

    def _agrees(self, shapes: Shapes, gains: Sequence[int]) -> bool | None:
        """None where the module does not run. What is too large to run cannot be shown to agree."""
        if sum(map(math.prod, shapes)) > max(_MOST_VALUES, 2 * sum(map(math.prod, self._example))):
            return False if self._exported_at(shapes) else None
        for gain in gains:
            error = self._difference(shapes, gain)
            if error is None:
                return None
            # What differs at the example's sizes too is rounding, or a fault for parity to find.
            if error > _TOLERANCE and error > 10 * (self._difference(self._example, gain) or 0):
                return False
        return True

    def _difference(self, shapes: Shapes, gain: int) -> float | None:
        random = torch.Generator().manual_seed(0)
        inputs = tuple(
            gain * torch.randn(shape, generator=random) if x.is_floating_point() else x.new_zeros(shape)
            for x, shape in zip(self._runnable.example, shapes, strict=True)
        )
        try:
            expected = self._source_at(shapes).run(inputs)
        except Exception:  # Whatever the model's own code raises.
            return None
        try:
            with torch.no_grad():
                return max(_error(*pair) for pair in zip(self._graph(*inputs), expected, strict=True))
        except Exception:  # The graph was made for other sizes.
            return math.inf
