"""The arithmetic between the networks, as the lab's pipeline does it. Boxes are normalised xmin, ymin, xmax, ymax."""

from __future__ import annotations

import functools

import numpy as np

from zoo._records import Array

FIRST_BOX = (0.01, 0.01, 0.02, 0.02)
_LEAST_CONFIDENCE = 0.005
_LEAST_SIDE = 0.005
_STRETCH = 0.1


def best_box(locations: Array, confidences: Array) -> tuple[Array, float] | None:
    best = int(np.nan_to_num(confidences).argmax())
    if not confidences[best] > _LEAST_CONFIDENCE or np.isnan(locations[best]).any():
        return None
    return locations[best].astype(np.float64).clip(0, 1), float(confidences[best])


def stretched(box: Array) -> Array:
    low, high = np.minimum(box[:2], box[2:]), np.maximum(box[:2], box[2:])
    high = np.where(high - low < _LEAST_SIDE, high + _LEAST_SIDE, high)
    beyond = (high - 1).clip(0)  # At the far edge it widens inwards.
    low, high = low - beyond, high - beyond
    margin = np.minimum(_STRETCH * (high - low), np.minimum(low, 1 - high))
    return np.concatenate([low - margin, high + margin])


def crop(frame: Array, box: Array) -> Array:
    """At least one pixel."""
    height, width = frame.shape[:2]
    left, top, right, bottom = np.rint(box * (width, height, width, height)).astype(int)
    left, top = min(left, width - 1), min(top, height - 1)
    return frame[top : max(bottom, top + 1), left : max(right, left + 1)]


def _bilinear(size: int, target: int) -> Array:
    """Return the matrix of OpenCV's INTER_LINEAR along one axis."""
    position = ((np.arange(target) + 0.5) * size / target - 0.5).clip(0, size - 1)
    return np.asarray((1 - np.abs(position[:, None] - np.arange(size))).clip(0))


@functools.lru_cache(512)
def _two_resizes(size: int, middle: int, target: int) -> tuple[Array, Array]:
    """Return the few cells that each pixel reads, and their weights."""
    matrix = _bilinear(middle, target) @ _bilinear(size, middle)
    cells = np.argsort(matrix == 0, axis=1, kind="stable")[:, : (matrix > 0).sum(axis=1).max()]
    return cells, np.take_along_axis(matrix, cells, axis=1)


def keypoints(heatmaps: Array, input_size: tuple[int, int], crop_size: tuple[int, int]) -> tuple[Array, Array]:
    """Return each part's (x, y) in the crop and its score, from maps resized to the input's size, then the crop's."""
    (rows, row_weights), (columns, column_weights) = map(_two_resizes, heatmaps.shape[:2], input_size, crop_size)
    points, scores = [], []
    for heatmap in np.nan_to_num(heatmaps).clip(0, 1).transpose(2, 0, 1).astype(np.float64):
        wide = (heatmap[:, columns] * column_weights).sum(axis=2)
        # A row is a mean of rows, so only those whose bound reaches the best row's peak are worth computing.
        bounds = (wide.max(axis=1)[rows] * row_weights).sum(axis=1)
        reached = (row_weights[bounds.argmax()] @ wide[rows[bounds.argmax()]]).max()
        likely = np.flatnonzero(bounds >= reached - 1e-6)
        # In single precision a plateau is level again, and its first pixel wins.
        values = (wide[rows[likely]] * row_weights[likely, :, None]).sum(axis=1).astype(np.float32)
        row, column = divmod(int(values.argmax()), values.shape[1])
        points.append((column, likely[row]))
        scores.append(values[row, column])
    return np.array(points, np.float64), np.array(scores, np.float64)


def moved(box: Array, shift: Array) -> Array:
    """Shift the box without changing its size, as far as the picture allows."""
    return np.asarray(box + np.tile(shift.clip(-box[:2], 1 - box[2:]), 2))
