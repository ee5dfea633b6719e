"""Training examples: a labelled image, turned, moved and relit, with the heatmaps that a network should give."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from PIL import Image

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo._media.images.reading import read_image
from zoo._pose.pipeline import centred_geometry
from zoo._pose.training import anatomy
from zoo._pose.training.folder import NetworkPlan, Plan
from zoo._pose.training.planning import STRIDE, animal_lengths
from zoo.validation.accuracy.labelled import LabelledFrame, LabelledPoses

_SIGMA = 1.5
"""Of a peak, in cells."""
_PEAK_WEIGHT = 10.0
"""How much more a peak counts than the background, on a map of 32x32 cells."""
_NEIGHBOUR = 0.5
"""The height of the peaks of an animal that the crop is not about. Where looks do not tell, the middle one wins."""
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


class Crop(NamedTuple):
    """The part of a frame that a network sees when nothing is varied."""

    frame: int
    animal: int
    box: Array
    """Normalised."""


def frame_pixels(frame: LabelledFrame, bit_depth: int | None) -> Array:
    try:
        return read_image(frame.image, bit_depth)
    except ZooError as error:
        raise ZooError(f"{frame.origin}: {error}") from error


class Examples(ABC):
    """A batch follows from its random generator alone. Threads may share it."""

    shift: float
    """Of the view's side: how far its centre moves, at most."""
    zoom: float
    reach: float

    def __init__(self, labels: LabelledPoses, plan: Plan, network: NetworkPlan, bit_depth: int | None) -> None:
        self._labels, self._plan, self._network, self._bit_depth = labels, plan, network, bit_depth
        self._lengths = animal_lengths(labels)
        self._views = self._find_views()
        each = 4 * math.prod(network.size) * (_DETAIL * self.reach) ** 2
        self._source = functools.lru_cache(int(_CACHE_BYTES / each))(self._read_source)
        height, width = network.size
        self._noise = np.random.default_rng(0).standard_normal(4 * height * width, np.float32)
        self._peak_weight = _PEAK_WEIGHT * max(math.sqrt(height * width) / STRIDE / 32, 1)

    def _find_views(self) -> list[Crop]:
        return [Crop(index, 0, np.array([0.0, 0.0, 1.0, 1.0])) for index in range(len(self._labels.frames))]

    @abstractmethod
    def _targets(self, view: Crop, points: Array, is_mirrored: bool, zoom: float) -> tuple[Array, Array]:
        """`points` are all the frame's, in the input's pixels. Return targets and weights [height, width, channels]."""

    def plain(self, most: int) -> Array:
        """Return well-spread inputs just as tracking makes them, as images [count, height, width, 3]."""
        views = self._views[:: ceil_div(len(self._views), most)]
        crops = (
            centred_geometry.crop(frame_pixels(self._labels.frames[v.frame], self._bit_depth), v.box) for v in views
        )
        return np.stack([np.asarray(centred_geometry.resized(crop, *self._network.size)) for crop in crops])

    def batch(self, random: np.random.Generator) -> Batch:
        chosen = random.integers(len(self._views), size=self._plan.batch)
        return Batch(*(np.stack(part) for part in zip(*(self._example(int(i), random) for i in chosen), strict=True)))

    def _read_source(self, index: int) -> tuple[Image.Image, Array]:
        """Return the view with its surroundings, shrunk as tracking shrinks it, and their box in the frame's pixels."""
        view = self._views[index]
        frame = self._labels.frames[view.frame]
        size, box = np.array(frame.size), view.box
        if self.reach > 1:
            box = centred_geometry.window(box, self.reach, size)
        pixels = centred_geometry.crop(frame_pixels(frame, self._bit_depth), box)
        wanted = np.minimum(np.array(self._network.size) * _DETAIL * self.reach, pixels.shape[:2])
        image = centred_geometry.resized(pixels, *np.rint(wanted).astype(int).tolist())
        is_grey = (pixels[..., 0] == pixels[..., 1]).all() and (pixels[..., 0] == pixels[..., 2]).all()
        return image.getchannel(0) if is_grey else image, box * np.tile(size, 2)

    def _example(self, index: int, random: np.random.Generator) -> tuple[Array, Array, Array]:
        view, (height, width) = self._views[index], self._network.size
        frame = self._labels.frames[view.frame]
        low, high = view.box.reshape(2, 2) * frame.size
        # An input pixel p shows the frame's point `linear @ p + offset`.
        angle = math.radians(self._plan.rotation) * random.uniform(-1, 1) * self._turning(random)
        zoom = self.zoom ** random.uniform(-1, 1)
        is_mirrored = self._plan.mirror is not None and random.random() < 0.5
        scale = (high - low) / (width, height) * zoom * random.uniform(0.95, 1.05, 2) * (-1 if is_mirrored else 1, 1)
        linear = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * scale
        middle = (low + high) / 2 + (high - low) * self.shift * random.triangular(-1, 0, 1, 2)
        offset = middle - linear @ (width / 2, height / 2)

        source, box = self._source(index)
        to_source = source.size / (box[2:] - box[:2])
        matrix = np.column_stack([linear, offset - box[:2]]) * to_source[:, None]
        image = source.transform(
            (width, height), Image.Transform.AFFINE, matrix.ravel().tolist(), Image.Resampling.BILINEAR
        )
        points = (frame.points + centred_geometry.PIXEL_CENTRE - offset) @ np.linalg.inv(linear).T
        return self._relit(np.atleast_3d(np.asarray(image)), random), *self._targets(view, points, is_mirrored, zoom)

    def _turning(self, random: np.random.Generator) -> float:
        return 1.0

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
        height, width = (side // STRIDE for side in self._network.size)
        cells = np.nan_to_num(points / STRIDE - 0.5, nan=-1e3)
        across, down = (
            np.exp(-np.minimum(np.square(np.arange(count)[:, None] - cells[:, axis]) / (2 * _SIGMA**2), 20))
            for axis, count in enumerate((width, height))
        )
        return np.asarray(down.astype(np.float32)[:, None] * across.astype(np.float32))


class PoseExamples(Examples):
    def _targets(self, view: Crop, points: Array, is_mirrored: bool, zoom: float) -> tuple[Array, Array]:
        if self._plan.mirror and is_mirrored:
            points = points[:, list(self._plan.mirror)]
        if self._labels.has_identities:
            heights = np.where(np.arange(len(points)) == view.animal, 1, _NEIGHBOUR).repeat(points.shape[1])
            targets = self._peaks(points.reshape(-1, 2)) * heights.astype(np.float32)
        else:
            targets = self._peaks(points[view.animal])
        return targets, 1 + np.float32(self._peak_weight) * targets


class FrameExamples(PoseExamples):
    """For an animal that fills the frame."""

    shift, zoom, reach = 0.15, 1.2, 1.0


class CropExamples(PoseExamples):
    """The crop varies by more than the locator errs, and by too little to leave a doubt which animal is meant."""

    shift, zoom, reach = 0.13, 1.25, _CROP_REACH

    def _find_views(self) -> list[Crop]:
        views = []
        for index, animal in np.argwhere(~np.isnan(self._lengths)).tolist():
            frame, side = self._labels.frames[index], self._plan.margin * self._lengths[index, animal]
            middle = anatomy.centre(frame.points[animal]) + centred_geometry.PIXEL_CENTRE
            views.append(Crop(index, animal, centred_geometry.square(middle, side, np.array(frame.size))))
        return views


class LocatorExamples(Examples):
    """Its maps are a peak at each animal's centre, then for each the logarithm of its length over the usual one."""

    shift, zoom, reach = 0.2, 1.3, 1.0

    def _turning(self, random: np.random.Generator) -> float:
        return 1.0 if random.random() < 0.6 else 0.05  # The arena itself is mostly seen as it was filmed.

    def _targets(self, view: Crop, points: Array, is_mirrored: bool, zoom: float) -> tuple[Array, Array]:
        usual = self._plan.animal_sizes
        present = np.flatnonzero(anatomy.is_labelled(points)).tolist()
        peaks = self._peaks(np.array([anatomy.centre(points[animal]) for animal in present]))
        centres, sizes = np.zeros((2, *peaks.shape[:2], len(usual)), np.float32)
        longer = max(self._labels.frames[view.frame].size) * zoom
        for animal, peak in zip(present, peaks.transpose(2, 0, 1), strict=True):
            channel = animal % len(usual)  # Animals without identities share one map.
            sizes[peak > centres[..., channel], channel] = math.log(
                self._lengths[view.frame, animal] / longer / usual[channel]
            )
            centres[..., channel] = np.maximum(centres[..., channel], peak)
        weights = [1 + np.float32(self._peak_weight) * centres, np.float32(self._peak_weight) * centres**2]
        return np.concatenate([centres, sizes], axis=2), np.concatenate(weights, axis=2)


def examples_for(name: str, labels: LabelledPoses, plan: Plan, bit_depth: int | None) -> Examples:
    if name == "locator":
        assert plan.locator
        return LocatorExamples(labels, plan, plan.locator, bit_depth)
    return (CropExamples if plan.locator else FrameExamples)(labels, plan, plan.pose, bit_depth)
