"""A class for each pixel. The first output is a map for each class, one map of the foreground, or class numbers."""

from collections.abc import Sequence

import numpy as np

from zoo._core.records import Array, Shape
from zoo._inference.postprocessing.findings import Masks, is_distribution, softmax


def fits(shapes: Sequence[Shape]) -> bool:
    return bool(shapes) and len(shapes[0]) in (2, 3)


def label_count(shapes: Sequence[Shape], channels_first: bool) -> int | None:
    maps = shapes[0][0 if channels_first else -1] if len(shapes[0]) == 3 else 1
    return None if maps == 1 else maps


def decode(outputs: Sequence[Array], size: tuple[int, int], threshold: float, most: int) -> Masks:
    maps = np.atleast_3d(outputs[0])
    if maps.shape[2] == 1 and maps.min() >= 0 and (maps % 1 == 0).all():
        classes = np.unique(maps).astype(int)
        return Masks(classes, (maps == classes).astype(np.float32), np.ones(maps.shape[:2]))
    if maps.shape[2] == 1:  # Class 1 is the foreground.
        is_probability = maps.min() >= 0 and maps.max() <= 1
        maps = np.concatenate([1 - maps if is_probability else np.zeros_like(maps), maps], axis=2)
    classes = np.flatnonzero(np.bincount(maps.argmax(axis=2).ravel()))
    return Masks(
        classes, maps[..., classes], (maps if is_distribution(maps, slack=0.05) else softmax(maps)).max(axis=2)
    )
