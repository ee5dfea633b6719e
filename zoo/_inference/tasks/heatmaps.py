"""One map for each keypoint, which lies at its peak."""

from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array, Shape
from zoo._inference.postprocessing.findings import Poses


def peaks(heatmaps: Array) -> tuple[Array, Array]:
    """Return each map's best (row, column), and its value there."""
    flat = heatmaps.reshape(-1, heatmaps.shape[2])
    return np.stack(np.divmod(flat.argmax(axis=0), heatmaps.shape[1]), axis=1), flat.max(axis=0)


def fits(shapes: Sequence[Shape]) -> bool:
    return bool(shapes) and len(shapes[0]) == 3


def label_count(shapes: Sequence[Shape], channels_first: bool) -> int | None:
    return shapes[0][0 if channels_first else -1]


def decode(outputs: Sequence[Array], size: tuple[int, int], threshold: float, most: int) -> Poses:
    cells, scores = peaks(outputs[0])
    return Poses(((cells + 0.5) / outputs[0].shape[:2])[None, :, ::-1], scores[None])
