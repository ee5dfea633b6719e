"""Where a model rounds to fp16 or int8 on the way from its inputs to each output.

A tolerance rests on this, so a tensor that no output depends on must not count.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, TypeVar

Narrow: TypeAlias = Literal["fp16", "int8"]
_Node = TypeVar("_Node")


class Rounding(NamedTuple):
    """For one output: how many computed tensors, and how many layers' kernels, are held in each narrow type."""

    fp16_results: int = 0
    fp16_kernels: int = 0
    int8_results: int = 0
    int8_kernels: int = 0

    def includes(self, precision: str) -> bool:
        if precision == "fp16":
            return bool(self.fp16_results or self.fp16_kernels)
        return precision == "int8" and bool(self.int8_results or self.int8_kernels)


ALL_IN_FP16 = Rounding(fp16_results=1000)
"""For a device that computes in fp16 whatever the file says."""


class Operation(NamedTuple):
    inputs: Sequence[str]
    """Those whose values it reads. An operator that reads only a shape has none."""
    outputs: Sequence[str]
    kernel: str | None = None
    """For a convolution or a matrix product: the input that holds its weights."""


def reachable(start: Iterable[_Node], neighbours: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    pending = list(start)
    found = set(pending)
    while pending:
        for node in neighbours(pending.pop()):
            if node not in found:
                found.add(node)
                pending.append(node)
    return found


def count_roundings(
    inputs: Sequence[str], outputs: Sequence[str], operations: Sequence[Operation], narrow: Mapping[str, Narrow]
) -> list[Rounding]:
    """`narrow` holds the type of each tensor that is fp16 or quantised."""
    if not narrow:
        return [Rounding()] * len(outputs)
    sources: dict[str, list[str]] = defaultdict(list)
    results: dict[str, list[str]] = defaultdict(list)
    for operation in operations:
        for name in operation.outputs:
            sources[name] += operation.inputs
        for name in operation.inputs:
            results[name] += operation.outputs
    computed = reachable(inputs, results.__getitem__)
    kernel_types = {}
    for operation in operations:
        if operation.kernel and operation.kernel not in computed:
            # A kernel is often stored narrow and widened by a cast.
            types = {narrow.get(name) for name in reachable([operation.kernel], sources.__getitem__)}
            kernel_types[operation.outputs[0]] = "int8" if "int8" in types else "fp16" if "fp16" in types else None
    roundings = []
    for output in outputs:
        path = reachable([output], sources.__getitem__) & computed
        tensors, kernels = Counter(map(narrow.get, path)), Counter(map(kernel_types.get, path))
        roundings.append(Rounding(tensors["fp16"], kernels["fp16"], tensors["int8"], kernels["int8"]))
    return roundings
