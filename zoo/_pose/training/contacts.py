"""Made-up contacts: an animal from another frame is laid against one in an example.

Labels hold few frames in which animals touch, and a model's labels are at their worst there. These have right labels,
and there are as many as are wanted.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from zoo._core.counting import ceil_div
from zoo._core.records import Array
from zoo._pose.pipeline.centred_geometry import PIXEL_CENTRE
from zoo._pose.training.cutouts import Cutout, cut_out
from zoo._pose.training.planning import Boxes
from zoo._pose.training.views import Crop, Placed, Transform
from zoo.validation.accuracy.labelled import LabelledPoses

_CONTACT_RADII = (0.9, 2.8)
"""Between the two centres, in radii of the body."""
_DONORS = 200
_UNDERNEATH = 0.3
"""The share of the added animals that lie under the other."""


class Contacts:
    def __init__(
        self,
        labels: LabelledPoses,
        boxes: Boxes,
        views: Sequence[Crop],
        source: Callable[[int], tuple[Image.Image, Array]],
    ) -> None:
        """`source` gives a view's image, with its box in the frame."""
        self._labels, self._boxes, self._views, self._source = labels, boxes, views, source
        self._donated = functools.cache(self._cut_out)
        room = defaultdict(list)
        for index, view in enumerate(views):
            centres = boxes.centres[view.frame]
            for animal in view.animals(boxes):
                nearest = np.sort(np.hypot(*(centres - centres[animal]).T))[1]
                room[labels.frames[view.frame].size].append((-np.nan_to_num(nearest), index, animal))
        halves = {size: sorted(each)[: ceil_div(len(each), 2)] for size, each in room.items()}
        self._donors = {size: half[:: ceil_div(len(half), _DONORS) | 1] for size, half in halves.items()}
        """For each size of frame, the views and animals that can be cut out best: those far from any other."""

    def _cut_out(self, index: int, animal: int) -> Cutout:
        pose, body = self._labels.frames[self._views[index].frame].points[animal], self._boxes.body
        return cut_out(*self._source(index), pose + PIXEL_CENTRE, body.parts, body.radius)

    def add(
        self,
        image: Image.Image,
        index: int,
        transform: Transform,
        animals: Sequence[Placed],
        linear: Array,
        random: np.random.Generator,
    ) -> list[Placed]:
        """Draw one into the example of view `index`, turned and scaled by `linear`. Return it, if it has room."""
        donors = self._donors[self._labels.frames[self._views[index].frame].size]
        (_, donor, animal), touched = donors[random.integers(len(donors))], animals[int(random.integers(len(animals)))]
        body, frame = self._boxes.body, self._views[donor].frame
        radius = body.radius / math.sqrt(abs(np.linalg.det(linear)))
        way = radius * random.uniform(*_CONTACT_RADII) * np.exp(2j * math.pi * random.random())
        place = touched.centre + np.array([way.real, way.imag])
        own = Transform(linear, self._boxes.centres[frame, animal] + PIXEL_CENTRE - linear @ place)
        added = own.of_animal(self._labels, self._boxes, frame, animal)
        pairs = [pair for each in animals for pair in ((each, added), (added, each))]
        if any((np.hypot(*(a.points[body.parts] - b.centre).T) < radius / 3).any() for a, b in pairs):
            return []  # One would lie across the other's middle, and nothing would say which is meant.
        layers = [own.of_image(*self._donated(donor, animal), image.size)]
        if random.random() < _UNDERNEATH:
            layers.append(transform.of_image(*self._cut_out(index, touched.animal), image.size))
        for layer in layers:
            image.paste(layer.convert(image.mode), mask=layer.getchannel("A"))
        return [added]
