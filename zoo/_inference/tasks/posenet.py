"""PoseNet: heatmaps, offsets and displacements, decoded for one person or for several."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array, Shape
from zoo._inference.postprocessing.findings import Poses, sigmoid
from zoo._inference.tasks.heatmaps import peaks

# PoseNet's tree of (parent, child) parts, in the order of its displacement channels.
EDGES = (
    *((0, 1), (1, 3), (0, 2), (2, 4), (0, 5), (5, 7), (7, 9), (5, 11)),
    *((11, 13), (13, 15), (0, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16)),
)
_PARTS = len(EDGES) + 1
_STRIDES = (16, 32, 8)  # The usual one first.
_RADIUS = 20  # Pixels within which two keypoints of one part belong to one person.
_MOST_ROOTS = 256


def _stride(heatmaps: Array, size: tuple[int, int]) -> int:
    """Return the stride that gives maps of this height: 257 pixels are 17 cells at 16, and 9 at 32."""
    return next((stride for stride in _STRIDES if math.ceil(size[0] / stride) == len(heatmaps)), _STRIDES[0])


def _refined(cells: Array, parts: Array | int, offsets: Array, stride: int) -> Array:
    """Return (y, x) in pixels."""
    rows, columns = cells.T
    return np.asarray(cells * stride + np.stack([offsets[rows, columns, parts + n * _PARTS] for n in (0, 1)], axis=1))


def decode_single_pose(heatmaps: Array, offsets: Array, size: tuple[int, int]) -> Poses:
    cells, logits = peaks(heatmaps)
    points = _refined(cells, np.arange(_PARTS), offsets, _stride(heatmaps, size))
    return Poses((points / size)[None, :, ::-1], sigmoid(logits)[None])


def decode_poses(
    heatmaps: Array, offsets: Array, displacements: Array, size: tuple[int, int], threshold: float, most: int
) -> Poses:
    """Grow a pose from every local maximum at once, then take the best roots that no taken pose explains."""
    scores = sigmoid(heatmaps)
    padded = np.pad(scores, [(1, 1), (1, 1), (0, 0)])
    nearby = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1)).max(axis=(3, 4))
    roots = np.argwhere((scores >= nearby) & (scores >= threshold))
    roots = roots[np.argsort(-scores[tuple(roots.T)], kind="stable")[:_MOST_ROOTS]]
    points, confidences = _grow(roots, scores, offsets, displacements, _stride(heatmaps, size))
    taken: list[int] = []
    for index, part in enumerate(roots[:, 2]):
        distances = np.linalg.norm(points[taken, part] - points[index, part], axis=1)
        if len(taken) < most and (distances > _RADIUS).all():
            # A keypoint that a better pose has already counts for nothing in this one.
            confidences[index] *= (np.linalg.norm(points[taken] - points[index], axis=2) > _RADIUS).all(axis=0)
            taken.append(index)
    # Half of it, since parts that are out of the image count as zero.
    taken = [index for index in taken if confidences[index].mean() >= threshold / 2]
    taken.sort(key=lambda index: -confidences[index].mean())
    return Poses((points[taken] / size)[:, :, ::-1], confidences[taken])


def _grow(roots: Array, scores: Array, offsets: Array, displacements: Array, stride: int) -> tuple[Array, Array]:
    count, last_cell = len(roots), np.array(scores.shape[:2]) - 1
    points, confidences = np.zeros((count, _PARTS, 2)), np.full((count, _PARTS), np.nan)
    points[np.arange(count), roots[:, 2]] = _refined(roots[:, :2], roots[:, 2], offsets, stride)
    confidences[np.arange(count), roots[:, 2]] = scores[tuple(roots.T)]

    def nearest_cells(positions: Array) -> Array:
        return np.asarray(np.floor(positions / stride + 0.5).clip(0, last_cell), int)

    towards_the_nose = [(2 * len(EDGES) + edge, child, parent) for edge, (parent, child) in enumerate(EDGES)][::-1]
    for channel, source, target in [*towards_the_nose, *((edge, *ends) for edge, ends in enumerate(EDGES))]:
        growing = ~np.isnan(confidences[:, source]) & np.isnan(confidences[:, target])
        positions = points[growing, source]
        positions = positions + displacements[tuple(nearest_cells(positions).T)][:, [channel, channel + len(EDGES)]]
        for _ in range(2):
            positions = _refined(nearest_cells(positions), target, offsets, stride)
        points[growing, target] = positions
        confidences[growing, target] = scores[tuple(nearest_cells(positions).T)][:, target]
    return points, confidences


def fits(shapes: Sequence[Shape]) -> bool:
    if len(shapes) not in (3, 4) or any(len(shape) != 3 for shape in shapes):
        return False
    depths = [shape[-1] or 0 for shape in shapes]
    return depths[:2] == [_PARTS, 2 * _PARTS] and sum(depths[2:]) == 4 * len(EDGES)


def label_count(shapes: Sequence[Shape], channels_first: bool) -> int | None:
    return _PARTS


def decode(outputs: Sequence[Array], size: tuple[int, int], threshold: float, most: int) -> Poses:
    heatmaps, offsets, *displacements = outputs
    if most == 1:
        return decode_single_pose(heatmaps, offsets, size)
    return decode_poses(heatmaps, offsets, np.concatenate(displacements, axis=2), size, threshold, most)
