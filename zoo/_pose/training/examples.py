"""Training examples: a labelled image, turned, moved and relit, with the heatmaps that a network should give."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from PIL import Image

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo._media.video.single_frames import VideoFrame, read_still
from zoo._pose.pipeline import centred_geometry
from zoo._pose.training.contacts import Contacts
from zoo._pose.training.folder import NetworkPlan, Plan
from zoo._pose.training.planning import (
    CENTRE_CHANNEL,
    FIRST_NAMED_CHANNEL,
    LEAST_SIDE,
    SIZE_CHANNEL,
    STRIDE,
    animal_boxes,
    named_maps,
)
from zoo._pose.training.viewpoint import SMALL_TURN
from zoo._pose.training.views import Crop, Placed, Transform
from zoo.validation.accuracy.labelled import LabelledFrame, LabelledPoses

_SIGMA = 1.5
"""Of a peak, in cells."""
_PEAK_WEIGHT = 10.0
"""How much more a peak counts than the background, on a map of 32x32 cells."""
_CONTACTS = 0.5
"""The share of examples in which another animal is laid against one."""
_ANYWHERE = 0.25
"""The share of a locator's windows that need not be near an animal."""
_PEOPLES_WEIGHT = 4
"""How much more often a frame that a person labelled is drawn than a model's."""
_CENTRE_ERROR = 0.6
"""Of the body's radius: how far a crop among several animals moves, at most."""
_DETAIL = 1.25
"""Images are kept this much finer than the network's input, since turning them blurs them."""
_CROP_REACH = 1.9
"""Of a crop's side: the square that holds it however it is turned, moved and scaled."""
_CACHE_BYTES = 2**31
_MID_GREY = 128


class Batch(NamedTuple):
    images: Array
    """[count, height, width, 3], scaled as the hourglass's card says."""
    targets: Array
    """[count, height / 4, width / 4, channels]"""
    weights: Array
    """Of each target's squared error."""


def frame_pixels(frame: LabelledFrame, bit_depth: int | None) -> Array:
    try:
        return read_still(frame.image, bit_depth)
    except ZooError as error:
        raise ZooError(f"{frame.origin}: {error}") from error


class Examples(ABC):
    """A batch follows from its random generator alone. Threads may share it."""

    shift: float
    """Of the view's side: how far its centre moves, at most."""
    zoom: float
    reach: float

    def __init__(self, labels: LabelledPoses, plan: Plan, network: NetworkPlan, bit_depth: int | None) -> None:
        self._labels, self._plan, self._network = labels, plan, network
        self._boxes, self._is_alone = animal_boxes(labels), len(labels.animals) == 1
        self._pixels = functools.lru_cache(1)(lambda frame: frame_pixels(labels.frames[frame], bit_depth))
        self._views = self._find_views()
        capacity = int(_CACHE_BYTES / (4 * math.prod(network.size) * (_DETAIL * self.reach) ** 2))
        self._source = functools.lru_cache(capacity)(self._read_source)
        if any(isinstance(frame.image, VideoFrame) for frame in labels.frames):
            # A video is slow to read out of order, so it is read once, and only as much as can be kept.
            kept = np.sort(np.random.default_rng(0).permutation(len(self._views))[:capacity])
            self._views = [self._views[index] for index in kept]
            for index in range(len(kept)):
                self._source(index)
        is_peoples = [labels.frames[view.frame].has_persons_label for view in self._views]
        self._drawn = np.repeat(
            range(len(is_peoples)), 1 if all(is_peoples) else np.where(is_peoples, _PEOPLES_WEIGHT, 1)
        )
        self._contacts = None if self._is_alone else Contacts(labels, self._boxes, self._views, self._source)
        self.size = height, width = self._example_size()
        self._noise = np.random.default_rng(0).standard_normal(4 * height * width, np.float32)
        self._peak_weight = _PEAK_WEIGHT * max(math.sqrt(height * width) / STRIDE / 32, 1)

    def _example_size(self) -> tuple[int, int]:
        return self._network.size

    def _find_views(self) -> list[Crop]:
        return [Crop(index, None, np.array([0.0, 0.0, 1.0, 1.0])) for index in range(len(self._labels.frames))]

    @abstractmethod
    def _targets(self, view: Crop, animals: list[Placed], is_mirrored: bool, zoom: float) -> tuple[Array, Array]:
        """Return targets and weights [height, width, channels]."""

    def plain(self, most: int) -> Array:
        """Return well-spread inputs just as tracking makes them, as images [count, height, width, 3]."""
        views = self._views[:: ceil_div(len(self._views), most)]
        crops = (centred_geometry.crop(self._pixels(view.frame), view.box) for view in views)
        return np.stack([np.asarray(centred_geometry.resized(crop, *self._network.size)) for crop in crops])

    def batch(self, random: np.random.Generator) -> Batch:
        chosen = self._drawn[random.integers(len(self._drawn), size=self._plan.batch)]
        return Batch(*(np.stack(part) for part in zip(*(self._example(int(i), random) for i in chosen), strict=True)))

    def _read_source(self, index: int) -> tuple[Image.Image, Array]:
        """Return the view with its surroundings, shrunk as tracking shrinks it, and their box in the frame's pixels."""
        view = self._views[index]
        size, box = np.array(self._labels.frames[view.frame].size), view.box
        if self.reach > 1:
            box = centred_geometry.window(box, self.reach, size)
        pixels = centred_geometry.crop(self._pixels(view.frame), box)
        wanted = np.minimum(np.array(self._network.size) * _DETAIL * self.reach, pixels.shape[:2])
        image = centred_geometry.resized(pixels, *np.rint(wanted).astype(int).tolist())
        red, green, blue = np.asarray(image).transpose(2, 0, 1)
        is_grey = (red == green).all() and (red == blue).all()
        return image.getchannel(0) if is_grey else image, box * np.tile(size, 2)

    def _example(self, index: int, random: np.random.Generator) -> tuple[Array, Array, Array]:
        view, (height, width) = self._views[index], self.size
        low, high = view.box.reshape(2, 2) * self._labels.frames[view.frame].size
        turn = self._turn(random)
        zoom = self.zoom ** random.uniform(-1, 1)
        is_mirrored = self._plan.mirror is not None and random.random() < 0.5
        scale = (high - low) / self._network.size[::-1] * zoom * random.uniform(0.95, 1.05, 2)
        scale[0] *= -1 if is_mirrored else 1
        middle = self._middle(view, low, high, random)
        transform = Transform(turn * scale, middle - turn * scale @ (width / 2, height / 2))
        image = transform.of_image(*self._source(index), (width, height))
        animals = [transform.of_animal(self._labels, self._boxes, view.frame, x) for x in view.animals(self._boxes)]
        if self._contacts and random.random() < _CONTACTS:
            animals += self._contacts.add(image, index, transform, animals, self._turn(random) * scale, random)
        return self._relit(np.atleast_3d(np.asarray(image)), random), *self._targets(view, animals, is_mirrored, zoom)

    def _middle(self, view: Crop, low: Array, high: Array, random: np.random.Generator) -> Array:
        """Return the frame's point that comes to lie in the middle, for a view with these corners."""
        return np.asarray((low + high) / 2 + (high - low) * self.shift * random.triangular(-1, 0, 1, 2))

    def _turn(self, random: np.random.Generator) -> Array:
        angle = math.radians(self._plan.rotation) * random.uniform(-1, 1) * self._turning(random)
        return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])

    def _turning(self, random: np.random.Generator) -> float:
        """Return the share of the plan's rotation that this example may get."""
        is_upright = self._plan.upright_share and random.random() < self._plan.upright_share
        return SMALL_TURN / self._plan.rotation if is_upright else 1.0

    def _relit(self, pixels: Array, random: np.random.Generator) -> Array:
        """Another day's light and another camera's noise. Hues stay, since they may be what tells animals apart."""
        gamma, gain = np.exp(random.triangular(-0.45, 0, 0.45, 2))
        curve = 255 * (gain * np.linspace(0, 1, 256) ** gamma + random.triangular(-0.12, 0, 0.12))
        values = ((curve.clip(0, 255) - _MID_GREY) / _MID_GREY).astype(np.float32).take(pixels)
        start = int(random.integers(len(self._noise) - values.size))
        values += self._noise[start : start + values.size].reshape(values.shape) * np.float32(random.uniform(0, 0.05))
        return np.broadcast_to(values[..., ::-1], (*values.shape[:2], 3))  # Blue first, as the hourglass's card says.

    def _peaks(self, points: Array) -> Array:
        """Return a map for each point. One without a label gets an empty map, so a hidden part gets a low score."""
        height, width = (side // STRIDE for side in self.size)
        cells = np.nan_to_num(points / STRIDE - 0.5, nan=-1e3)
        across, down = (
            np.exp(-np.minimum(np.square(np.arange(count)[:, None] - cells[:, axis]) / (2 * _SIGMA**2), 20))
            for axis, count in enumerate((width, height))
        )
        return np.asarray(down.astype(np.float32)[:, None] * across.astype(np.float32))


class PoseExamples(Examples):
    """Only the animal in the middle gets peaks, so the network learns to leave its neighbours' parts alone."""

    def _targets(self, view: Crop, animals: list[Placed], is_mirrored: bool, zoom: float) -> tuple[Array, Array]:
        points = animals[0].points
        targets = self._peaks(points[list(self._plan.mirror)] if self._plan.mirror and is_mirrored else points)
        return targets, 1 + np.float32(self._peak_weight) * targets


class FrameExamples(PoseExamples):
    """For an animal that fills the frame."""

    shift, zoom, reach = 0.15, 1.2, 1.0


class CropExamples(PoseExamples):
    """The crop varies by more than the locator errs, and by too little to leave a doubt which animal is meant."""

    shift, zoom, reach = 0.13, 1.25, _CROP_REACH

    def _find_views(self) -> list[Crop]:
        views = []
        for index, animal in np.argwhere(~np.isnan(self._boxes.sides)).tolist():
            side, size = self._plan.margin * self._boxes.sides[index, animal], self._labels.frames[index].size
            middle = self._boxes.centres[index, animal] + centred_geometry.PIXEL_CENTRE
            views.append(Crop(index, animal, centred_geometry.square(middle, side, np.array(size))))
        return views

    def _middle(self, view: Crop, low: Array, high: Array, random: np.random.Generator) -> Array:
        if self._is_alone:
            return super()._middle(view, low, high, random)
        return np.asarray((low + high) / 2 + _CENTRE_ERROR * self._boxes.body.radius * random.triangular(-1, 0, 1, 2))


class LocatorExamples(Examples):
    """Its maps are a peak at each animal's centre, the logarithm of its size over the usual one, and `named_maps`."""

    shift, zoom, reach = 0.2, 1.3, 1.0

    def _find_views(self) -> list[Crop]:
        """Where a model's labels lack an animal it is mostly there, and would be taught as background."""
        frames, counts = self._labels.frames, (~np.isnan(self._boxes.sides)).sum(axis=1)
        by_recording = defaultdict(list)
        for frame, count in zip(frames, counts, strict=True):
            by_recording[frame.image.parent].append(count)
        usual = {recording: np.percentile(own, 75, method="lower") for recording, own in by_recording.items()}
        is_whole = [x.scores is None or count >= usual[x.image.parent] for x, count in zip(frames, counts, strict=True)]
        return [view for view in super()._find_views() if is_whole[view.frame]]

    def _example_size(self) -> tuple[int, int]:
        """Most of an arena is empty, and the same network runs on any size."""
        return self._network.size if self._is_alone else (LEAST_SIDE, LEAST_SIDE)

    def _middle(self, view: Crop, low: Array, high: Array, random: np.random.Generator) -> Array:
        if self.size == self._network.size:
            return super()._middle(view, low, high, random)
        if random.random() < _ANYWHERE:
            return random.uniform(low, high)
        seen = (high - low) * self.size[::-1] / self._network.size[::-1]
        centre = self._boxes.centres[view.frame, random.choice(view.animals(self._boxes))]
        return np.asarray(centre + seen * random.uniform(-0.35, 0.35, 2))

    def _turning(self, random: np.random.Generator) -> float:
        return 1.0 if random.random() < 0.6 else 0.05  # The arena itself is mostly seen as it was filmed.

    def _targets(self, view: Crop, animals: list[Placed], is_mirrored: bool, zoom: float) -> tuple[Array, Array]:
        peaks = self._peaks(np.array([each.centre for each in animals]))
        targets = np.zeros((*peaks.shape[:2], self._network.parts), np.float32)
        centres, sizes = targets[..., CENTRE_CHANNEL], targets[..., SIZE_CHANNEL]
        usual = max(self._labels.frames[view.frame].size) * zoom * self._plan.animal_sizes[0]
        for each, peak in zip(animals, peaks.transpose(2, 0, 1), strict=True):
            sizes[peak > centres] = math.log(each.side / usual)
            np.maximum(centres, peak, out=centres)
            if named_maps(self._labels):
                np.maximum(own := targets[..., FIRST_NAMED_CHANNEL + each.animal], peak, out=own)
        weights = 1 + np.float32(self._peak_weight) * targets
        weights[..., SIZE_CHANNEL] = np.float32(self._peak_weight) * centres**2
        return targets, weights


def examples_for(name: str, labels: LabelledPoses, plan: Plan, bit_depth: int | None) -> Examples:
    if name == "locator":
        assert plan.locator
        return LocatorExamples(labels, plan, plan.locator, bit_depth)
    return (CropExamples if plan.locator else FrameExamples)(labels, plan, plan.pose, bit_depth)
