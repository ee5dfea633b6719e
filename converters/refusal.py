"""One error for everything in a model that cannot be converted, with the cut that avoids it."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from zoo._core.errors import ZooError, abridge


class Unsupported(Exception):
    """Raised by an operator's translation for a setting that it cannot reproduce exactly."""


class Untranslatable(ZooError):
    """Raised by a writer. The model can then word it in the source's own terms."""

    def __init__(self, problems: Mapping[str, str], target: str) -> None:
        super().__init__(f"Cannot convert to {target}:\n{_listing(problems)}")
        self.problems, self.target = problems, target

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems, self.target)


class Operator(NamedTuple):
    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    kind: str = ""
    source: Any = None


def require(condition: object, setting: str) -> None:
    if not condition:
        raise Unsupported(setting)


def needed_for(outputs: Sequence[str], operators: Sequence[Operator]) -> list[Operator]:
    wanted, needed = set(outputs), []
    for operator in reversed(operators):
        if wanted.intersection(operator.outputs):
            wanted.update(operator.inputs)
            needed.append(operator)
    return needed[::-1]


def translate_each(
    operators: Sequence[Operator], known: Container[str], translate: Callable[[Operator], None]
) -> dict[str, str]:
    """Translate as much as can be, and return the reason for each operator that cannot."""
    problems, lost = {}, set[str]()
    for operator in operators:
        try:
            if operator.kind not in known:
                problems[operator.name] = operator.kind
            elif lost.isdisjoint(operator.inputs):
                translate(operator)
                continue
        except Unsupported as error:
            problems[operator.name] = f"{operator.kind} with {error}"
        lost.update(operator.outputs)
    return problems


def _listing(problems: Mapping[str, str]) -> str:
    nodes = defaultdict(list)
    for name, reason in problems.items():
        nodes[reason].append(name)
    return "\n".join(f"  {reason}: {abridge(names, 3)}" for reason, names in nodes.items())


def refuse(
    problems: Mapping[str, str],
    operators: Sequence[Operator],
    inputs: Sequence[str],
    outputs: Sequence[str],
    target: str,
) -> ZooError:
    """`problems` gives the reason by operator name. `operators` lists producers first."""
    advice = advise_cut(problems, operators, inputs, outputs)
    return ZooError(
        f"Cannot convert to {target}. Unsupported operators, with their nodes:\n{_listing(problems)}\n{advice}"
    )


def advise_cut(
    problems: Container[str], operators: Sequence[Operator], inputs: Sequence[str], outputs: Sequence[str]
) -> str:
    computed = set(inputs)
    lost: set[str] = set()
    cut: list[str] = []
    for operator in operators:
        if operator.name in problems or lost.intersection(operator.inputs):
            lost.update(operator.outputs)
            cut += [name for name in operator.inputs if name in computed and name not in inputs]
        elif computed.intersection(operator.inputs):
            computed.update(operator.outputs)
    cut = list(dict.fromkeys([*(name for name in outputs if name in computed), *cut]))
    if cut and lost:
        return f"The part before them converts with: --outputs {shlex.quote(','.join(cut))}"
    return "No --outputs cut avoids them. --inputs can start the model after them."
