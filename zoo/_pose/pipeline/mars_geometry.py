"""The arithmetic between the networks, as the lab's pipeline does it. Boxes are normalised xmin, ymin, xmax, ymax."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zoo._core.records import Array

FIRST_BOX, FIRST_SCORE = (0.01, 0.01, 0.02, 0.02), 0.0001
"""Of an animal that has not been found yet."""
LEAST_CONFIDENCE = 0.005
_LEAST_SIDE, _ROOM_BELOW = 0.005, 0.006
_STRETCH = 0.1
_ROWS_AT_ONCE = 16


def best_box(locations: Array, confidences: Array) -> tuple[Array, float] | None:
    best = int(np.nan_to_num(confidences).argmax())
    if not confidences[best] > LEAST_CONFIDENCE or np.isnan(locations[best]).any():
        return None
    return locations[best].astype(np.float64).clip(0, 1), float(confidences[best])


def stretched(box: Array) -> Array:
    if tuple(box) == FIRST_BOX:
        return box
    low, high = np.minimum(box[:2], box[2:]), np.maximum(box[:2], box[2:])
    growth, has_room = _LEAST_SIDE * (high - low < _LEAST_SIDE), low > _ROOM_BELOW
    low, high = low - growth * has_room, high + growth * ~has_room
    margin = np.minimum(_STRETCH * (high - low), np.minimum(low, 1 - high))
    return np.concatenate([low - margin, high + margin])


def crop(frame: Array, box: Array) -> Array:
    """At least one pixel."""
    height, width = frame.shape[:2]
    left, top, right, bottom = np.rint(box * (width, height, width, height)).astype(int)
    left, top = min(left, width - 1), min(top, height - 1)
    return frame[top : max(bottom, top + 1), left : max(right, left + 1)]


def map_size(frame: Array, box: Array) -> tuple[int, int]:
    """Return the height and width to which heatmaps are resized. The crop rounds its corners, so it can differ by 1."""
    width, height = np.rint((box[2:] - box[:2]) * frame.shape[1::-1]).clip(1).astype(int).tolist()
    return height, width


class _Axis(NamedTuple):
    """The few cells that each pixel reads along one axis, and their weights."""

    cells: Array
    weights: Array

    def resize(self, values: Array, pixels: Array | slice = slice(None)) -> Array:
        """Along the last axis, giving only these pixels."""
        return np.asarray((values[..., self.cells[pixels]] * self.weights[pixels]).sum(axis=-1))


def _bilinear(size: int, target: int) -> _Axis:
    """OpenCV's INTER_LINEAR."""
    position = ((np.arange(target) + 0.5) * size / target - 0.5).clip(0, size - 1)
    before = position.astype(int)
    beyond = position - before
    return _Axis(np.column_stack([before, (before + 1).clip(0, size - 1)]), np.column_stack([1 - beyond, beyond]))


def _two_resizes(size: int, middle: int, target: int) -> _Axis:
    first, second = _bilinear(size, middle), _bilinear(middle, target)
    weights = first.weights[second.cells] * second.weights[..., None]
    return _Axis(first.cells[second.cells].reshape(target, -1), weights.reshape(target, -1))


def _first_maximum(heatmap: Array, down: _Axis, across: _Axis) -> tuple[int, int, float]:
    """Return the x, y and value of the resized map's maximum, without resizing more of it than could hold that."""

    def resized(rows: Array, columns: Array) -> Array:
        # In single precision a plateau is level again, and its first pixel wins.
        return across.resize(down.resize(heatmap.T, rows).T, columns).astype(np.float32)

    # A pixel is a mean of cells, so it is no higher than the same mean of their rows' or columns' maxima.
    row_bounds, column_bounds = down.resize(heatmap.max(axis=1)), across.resize(heatmap.max(axis=0))
    reached = resized(row_bounds.argmax(0, keepdims=True), np.arange(len(column_bounds))).max()
    rows, columns = (np.flatnonzero(bounds >= reached - 1e-6) for bounds in (row_bounds, column_bounds))
    best = (0, 0, -1.0)
    while len(rows):
        values = resized(rows[:_ROWS_AT_ONCE], columns)
        row, column = divmod(int(values.argmax()), len(columns))
        if values[row, column] > best[2]:
            best = (int(columns[column]), int(rows[row]), float(values[row, column]))
        rows = rows[_ROWS_AT_ONCE:]
        rows = rows[row_bounds[rows].astype(np.float32) > best[2]]
    return best


def keypoints(heatmaps: Array, input_size: tuple[int, int], final_size: tuple[int, int]) -> tuple[Array, Array]:
    """Return each part's (x, y) in the crop and its score, from maps resized to the input's size, then the final."""
    axes = list(map(_two_resizes, heatmaps.shape[:2], input_size, final_size))
    parts = np.nan_to_num(heatmaps).clip(0, 1).transpose(2, 0, 1).astype(np.float64, order="C")
    found = np.array([_first_maximum(heatmap, *axes) for heatmap in parts])
    return found[:, :2], found[:, 2]


def moved(box: Array, shift: Array) -> Array:
    """Shift the box without changing its size, as far as the image allows. One beyond an edge goes no further out."""
    return np.asarray(box + np.tile(shift.clip(np.minimum(-box[:2], 0), np.maximum(1 - box[2:], 0)), 2))
