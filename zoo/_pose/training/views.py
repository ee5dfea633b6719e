"""A part of a labelled frame, and where its pixels and its animals come to lie in an example."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image

from zoo._core.records import Array
from zoo._pose.pipeline import centred_geometry
from zoo._pose.training.planning import Boxes
from zoo.validation.accuracy.labelled import LabelledPoses


class Crop(NamedTuple):
    """The part of a frame that a network sees when nothing is varied."""

    frame: int
    animal: int | None
    """None for the whole frame."""
    box: Array
    """Normalised."""

    def animals(self, boxes: Boxes) -> list[int]:
        """Those that its targets are about."""
        return np.flatnonzero(~np.isnan(boxes.sides[self.frame])).tolist() if self.animal is None else [self.animal]


class Placed(NamedTuple):
    """An animal in an example."""

    animal: int
    points: Array
    centre: Array
    """Both in the input's pixels."""
    side: float
    """Of its box, in the frame's pixels."""


class Transform(NamedTuple):
    """An input pixel p shows the frame's point `linear @ p + offset`."""

    linear: Array
    offset: Array

    def of_image(self, source: Image.Image, box: Array, size: tuple[int, int]) -> Image.Image:
        """`source` shows the part `box` of the frame."""
        to_source = source.size / (box[2:] - box[:2])
        matrix = np.column_stack([self.linear, self.offset - box[:2]]) * to_source[:, None]
        return source.transform(size, Image.Transform.AFFINE, matrix.ravel().tolist(), Image.Resampling.BILINEAR)

    def of_points(self, points: Array) -> Array:
        return np.asarray((points + centred_geometry.PIXEL_CENTRE - self.offset) @ np.linalg.inv(self.linear).T)

    def of_animal(self, labels: LabelledPoses, boxes: Boxes, frame: int, animal: int) -> Placed:
        points, centre = labels.frames[frame].points[animal], boxes.centres[frame, animal]
        return Placed(animal, self.of_points(points), self.of_points(centre), boxes.sides[frame, animal])
