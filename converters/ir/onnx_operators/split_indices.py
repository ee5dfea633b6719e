"""Suppression for a target that holds every tensor in fp16, which counts only to 2048.

A box's index is carried as two digits, index = row * width + column, from the suppression to the Gather that reads it.
That Gather folds its axis into rows, and takes both digits. The whole index remains only if something else reads it.

fp16 also rounds every score over 0.9998 to 1. Such ties are broken by 1 - score, computed where the score is made.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zoo._core.counting import ceil_div
from zoo.converters.ir.onnx.builder import Builder, Tensor
from zoo.converters.ir.onnx.editing import FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS
from zoo.converters.ir.onnx_operators.indexing import non_zero
from zoo.converters.ir.onnx_operators.node import Node, Rewrites, where
from zoo.converters.ir.onnx_operators.suppression import candidates, corners_of

_LONGEST = 2048
_WIDTH = 1024
_LEAST_SIDE = 2**-14
_MOVING = ("Cast", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")


def _overlaps(b: Builder, corners: tuple[Tensor, Tensor], is_best: Tensor, limit: Tensor) -> Tensor:
    """Areas are in units of the best box, since a box of 256x256 pixels would overflow."""
    low, high = (b("Unsqueeze", corner, [1]) for corner in corners)
    is_best = b("Unsqueeze", b.cast(is_best, np.float32), [3]) > 0
    best_low, best_high = (b.reduce("ReduceSum", where(is_best, corner, 0), [2]) for corner in (low, high))
    unit = (best_high - best_low).apply("Max", _LEAST_SIDE)

    def area(start: Tensor, end: Tensor) -> Tensor:
        return b.reduce("ReduceProd", (end - start).apply("Max", 0) / unit, [3], keep=False)

    shared = area(low.apply("Max", best_low), high.apply("Min", best_high))
    return (shared > 0) & (shared > (area(low, high) + area(best_low, best_high) - shared) * limit)


def _complement(node: Node, scores: Tensor) -> Tensor:
    """Return 1 - scores of a sigmoid or a softmax, without the subtraction where that would cancel."""
    if node.kind == "Sigmoid":
        return node.b("Sigmoid", -node.x)
    axes = [node.axis(-1)] if node.opset >= FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS else range(node.axis(1), scores.rank)
    is_best = scores > 0.75
    return where(is_best, node.b.reduce("ReduceSum", where(is_best, 0, scores), axes), 1 - scores)


def _suppress(node: Node, count: int, complement: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the digits of the usual table. Each turn finds the best box as a mask, so that it needs no index."""
    b, (boxes, scores, *_) = node.b, node.given
    most, limit, left, lowest = candidates(node)
    corners = corners_of(b, boxes, bool(node.attrs.get("center_point_box")))
    digits = [b.constant(x.reshape(1, 1, -1), np.float32) for x in np.divmod(np.arange(count), _WIDTH)]

    def goes_on(turns: Tensor, left: Tensor) -> Tensor:
        return (turns < most) & (b.reduce("ReduceMax", left, [], keep=False) > 0)

    def turn(state: list[Tensor]) -> list[Tensor]:
        _, turns, left, *kept = state
        ranked, is_any = where(left > 0, scores, lowest), b.reduce("ReduceMax", left, [2])
        is_best = (left > 0) & ranked.apply("Equal", b.reduce("ReduceMax", ranked, [2]))
        if complement:
            is_best &= complement.apply("Equal", b.reduce("ReduceMin", where(is_best, complement, 2), [2]))
        for place, digit in enumerate(digits):  # The first of equals.
            first = b.reduce("ReduceMin", where(is_best, digit, _LONGEST), [2])
            is_best &= digit.apply("Equal", first)
            kept[place] = b("Concat", kept[place], is_any * (first + 1), axis=2)
        left = where(_overlaps(b, corners, is_best, limit).apply("Or", is_best), 0, left)
        return [goes_on(turns + 1, left), turns + 1, left, *kept]

    # The last two hold each turn's digits plus 1, or 0 where a class had no box left.
    zero, none = b.constant(0.0), b.reduce("ReduceMax", left, [2]) * 0
    kept = b.loop([goes_on(zero, left), zero, left, none, b("Identity", none)], turn)[-2:]
    places = b.transpose(non_zero(b, kept[0]), [1, 0])
    row, column = (b("Unsqueeze", b.cast(b("GatherND", x, places), np.int64) - 1, [1]) for x in kept)
    owners = b.cut(places, 1, 0, 2)
    return b("Concat", owners * 0, row, axis=1), b("Concat", owners, column, axis=1)


def _gather(node: Node, digits: tuple[Tensor, Tensor], count: int) -> Tensor:
    b, x, axis, rows = node.b, node.x, node.axis(0), ceil_div(count, _WIDTH)
    x = b.transpose(x, [axis, *(other for other in range(x.rank) if other != axis)])
    if missing := rows * _WIDTH - count:
        x = b("Concat", x, b.cut(x, 0, 0, missing), axis=0)
    pairs = b("Concat", *(b("Unsqueeze", b.cast(digit, np.int64), [digit.rank]) for digit in digits), axis=-1)
    picked, rank = b("GatherND", b.reshape(x, [rows, _WIDTH, *x.shape[1:]]), pairs), digits[0].rank
    return b.transpose(picked, [*range(rank, rank + axis), *range(rank), *range(rank + axis, picked.rank)])


def with_split_indices(plain: Rewrites) -> Rewrites:
    """Return the rewrites for one model."""
    digits: dict[Tensor | None, tuple[Tensor, Tensor]] = {}
    complements: dict[Tensor, Callable[[], Tensor]] = {}

    def joined(row: Tensor, column: Tensor) -> Tensor:
        digits[whole := row * _WIDTH + column] = row, column
        return whole

    def usual(node: Node, x: Tensor) -> list[Tensor]:
        results = plain[node.kind](replace(node, inputs=[x, *node.inputs[1:]]))
        return results if isinstance(results, list) else [results]

    def score(node: Node) -> Tensor:
        (scores,) = usual(node, node.x)
        complements[scores] = functools.partial(_complement, node, scores)
        return scores

    def suppression(node: Node) -> Tensor | list[Tensor]:
        scores = node.given[1]
        if not (count := scores.shape[2]):
            return usual(node, node.x)
        return joined(*_suppress(node, count, complements[scores]() if scores in complements else None))

    def move(node: Node) -> Tensor | list[Tensor]:
        count = node.x.shape[node.axis(0)] if node.kind == "Gather" else None
        if count and count > _LONGEST and node.inputs[1] in digits:
            return _gather(node, digits[node.inputs[1]], count)
        if node.x in digits:
            rows, columns = (usual(node, x) for x in digits[node.x])
            if rows[0].dtype in (np.int32, np.int64):
                return list(map(joined, rows, columns))
        results = usual(node, node.x)
        if (before := complements.get(node.x)) and results[0].is_float:
            for index, result in enumerate(results):
                complements[result] = functools.partial(lambda n: usual(node, before())[n], index)
        return results

    return plain | dict.fromkeys(_MOVING, move) | {"NonMaxSuppression": suppression, "Sigmoid": score, "Softmax": score}
