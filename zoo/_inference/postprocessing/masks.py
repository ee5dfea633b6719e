"""A model's maps as a mask of the image's own size, and as COCO's run lengths."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from zoo._core.records import Array
from zoo._inference.postprocessing.findings import Masks
from zoo._media.images.framing import Region

UNSEEN = -1
"""The class of a pixel that was cropped away."""


def class_of_each_pixel(masks: Masks, region: Region, size: tuple[int, int]) -> Array:
    """The maps are enlarged before the best is chosen, so that an outline is as smooth as the model drew it."""
    origin, extent = np.array(region[:2]), np.array(region[2:])
    start, end = (np.rint(corner).clip(0, size[::-1]).astype(int) for corner in (origin, origin + extent))
    cells = np.array(masks.maps.shape[1::-1])
    box = [float(value) for corner in (start, end) for value in ((corner - origin) / extent * cells).clip(0, cells)]
    classes = np.full(size, UNSEEN, np.int32)
    seen = classes[start[1] : end[1], start[0] : end[0]]
    best = np.full(seen.shape, -np.inf, np.float32)
    for number, index in enumerate(masks.classes if seen.size else ()):
        one = Image.fromarray(np.ascontiguousarray(masks.maps[..., number], np.float32))
        values = np.asarray(one.resize(seen.shape[::-1], Image.Resampling.BILINEAR, (box[0], box[1], box[2], box[3])))
        seen[values > best] = index
        np.maximum(best, values, out=best)
    return classes


def run_lengths(mask: Array) -> dict[str, Any]:
    """Down the columns, starting with a run of zeros, as `pycocotools.mask.frPyObjects` takes them."""
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    return {"size": list(mask.shape), "counts": np.diff([0, *changes, mask.size]).tolist()}
