"""Guards: the conditions on its inputs' sizes that PyTorch assumed while it exported a model.

PyTorch gives them as Python source, which may come from anyone's file. So they are parsed, and never executed.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import Array

Axis = tuple[int, int]
"""The position of an input, and one of its axes."""

_SIZE = re.compile(r"L((?:\[[^\[\]]+\]|\.\w+)+?)\.size\(\)\[(\d+)\]")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "USub": np.negative,
    "FloorDiv": np.floor_divide,
    "Mod": np.mod,
    "max": np.maximum,
    "min": np.minimum,
    "abs": np.abs,
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Not": np.logical_not,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "int": np.trunc,
    "round": np.rint,
    "float": np.positive,
    "sqrt": np.sqrt,
    "log2": np.log2,
    "pow": np.power,
    "IfExp": np.where,
    "constant": np.float64,
}


@dataclass(frozen=True)
class Guard:
    source: str
    """In which s0_2 is axis 2 of input 0."""
    names: tuple[str, ...]
    """Of the inputs."""
    line: str | None = None
    """Where the model's own code asked for it, rather than one of PyTorch's operators. A file does not say."""

    @classmethod
    def parse(cls, code: str, names: Sequence[str], placeholders: Sequence[str], line: str | None = None) -> Guard:
        """PyTorch names a placeholder after the path to its argument: L['x']['left'] is x_left."""

        def size(found: re.Match[str]) -> str:
            path = "_".join(re.findall(r"[a-z\d]+", found[1].lower()))
            known = ["_".join(re.findall(r"[a-z\d]+", name)) for name in placeholders]
            place = 0 if len(known) == 1 else next((known.index(n) for n in (path, f"{path}_1") if n in known), None)
            return found[0] if place is None else f"s{place}_{found[2]}"

        return cls(_SIZE.sub(size, code), tuple(names), line)

    def __str__(self) -> str:
        text = re.sub(r"\bs(\d+)_(\d+)", lambda found: f"{self.names[int(found[1])]}.shape[{found[2]}]", self.source)
        return text if len(text) < 200 else f"{text[:200]}..."

    def computed(self, size: Callable[[Axis], Any], functions: Mapping[str, Callable[..., Any]]) -> Any:
        """`functions` are by the names that Python's parser and the guard give them."""

        def value(node: ast.expr) -> Any:
            match node:
                case ast.Constant(int() | float() as number):
                    return functions["constant"](number)
                case ast.Name(name) if found := re.fullmatch(r"s(\d+)_(\d+)", name):
                    return size((int(found[1]), int(found[2])))
                case ast.UnaryOp(op, operand):
                    return functions[type(op).__name__](value(operand))
                case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                    return functions[type(op).__name__](value(left), value(right))
                case ast.BoolOp(op, parts):
                    return functools.reduce(functions[type(op).__name__], map(value, parts))
                case ast.IfExp(test, body, orelse):
                    return functions["IfExp"](value(test), value(body), value(orelse))
                case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [first, *others]):
                    function = functions[name.lstrip("_").removeprefix("sym_")]
                    return (
                        functools.reduce(function, map(value, others), value(first))
                        if others
                        else function(value(first))
                    )
            raise KeyError(node)

        try:
            return value(ast.parse(self.source, mode="eval").body)
        except (KeyError, IndexError, TypeError, SyntaxError, RecursionError, OverflowError):
            raise ZooError(
                f"The export assumes that {self}, which zoo cannot keep. Fix the sizes with --inputs NAME:SHAPE."
            ) from None

    def holds(self, shapes: Sequence[Sequence[Any]]) -> Array:
        """A size may be an array of sizes, for as many answers."""
        with np.errstate(all="ignore"):
            found = self.computed(lambda axis: np.asarray(shapes[axis[0]][axis[1]], np.float64), _FUNCTIONS)
        return np.asarray(found, bool)


def is_about_sizes(code: str) -> bool:
    """Others are about strides, or about arguments that are held."""
    return ".size()" in code and "L[" not in _SIZE.sub("", code)
