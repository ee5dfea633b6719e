"""Running a pose model on crops that are cut around the labels, in place of a detector's boxes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo._media.images.reading import read_image
from zoo.validation.accuracy.labelled import LabelledFrame


def crop_boxes(frame: LabelledFrame, margin: float) -> dict[int, Array]:
    """For each labelled animal, [(left, top), (right, bottom)] in whole pixels, inside the image."""
    boxes, size = {}, np.array(frame.size)
    for animal, points in enumerate(frame.points):
        if not np.isnan(points).all():
            low = np.rint(np.nanmin(points, axis=0) - margin).clip(0, size - 1)
            boxes[animal] = np.array([low, np.rint(np.nanmax(points, axis=0) + margin).clip(low + 1, size)], int)
    return boxes


def crops(frames: Sequence[LabelledFrame], margin: float, bit_depth: int | None) -> Iterator[Image.Image]:
    for frame in frames:
        try:
            pixels = read_image(frame.image, bit_depth)
        except ZooError as error:
            raise ZooError(f"{frame.origin}: {error} Replace the image, or remove it with its labels.") from error
        for (left, top), (right, bottom) in crop_boxes(frame, margin).values():
            yield Image.fromarray(pixels[top:bottom, left:right])


def note_on_crops(margin: float) -> str:
    return (
        f"It saw crops that were cut around the labels, with {margin:g} pixels each way, so the error of finding the "
        "animal is left out. Evaluate a pipeline to include it, or give --margin none for whole images."
    )
