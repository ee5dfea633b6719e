"""The pose model, in each geometry: which part of the frame it sees, and how its heatmaps become keypoints."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo._core.records import Array
from zoo._inference.runner import Runner
from zoo._pose.pipeline import centred_geometry, mars_geometry
from zoo._pose.pipeline.networks import HeatmapNetwork, Scaling


class Parts(NamedTuple):
    points: Array
    """[parts, (x, y)] in the frame's pixels."""
    scores: Array
    heatmaps: Array | None = None
    """[parts, height, width] over the window, where a point may be looked for again."""


class PoseModel(HeatmapNetwork, ABC):
    def __init__(self, runner: Runner, path: Path, scaling: Scaling | None) -> None:
        super().__init__(runner, path, scaling, "pose model")

    @abstractmethod
    def window(self, box: Array, frame: Array) -> Array:
        """Return the normalised box to crop, for an animal's box."""

    @abstractmethod
    def crop(self, frame: Array, window: Array) -> Array:
        """Return what the model sees of a frame, before it is resized."""

    def score_after_a_miss(self, last_score: float) -> float:
        """For a box that stays because the detector found nothing. `last_score` is 0 if it never has."""
        return 0.0

    def after_a_miss(self, frame: Array, window: Array, maps: slice) -> Parts:
        """For an animal that was not found. MARS still looks for its parts, in its last box."""
        return self.estimate([(frame, window)], maps)[0]

    @abstractmethod
    def estimate(self, places: Sequence[tuple[Array, Array]], maps: slice) -> list[Parts]:
        """For each (frame, window), return what it shows. `maps` are the channels that hold this animal's parts."""


class MarsPose(PoseModel):
    def window(self, box: Array, frame: Array) -> Array:
        return mars_geometry.stretched(box.clip(0, 1))

    def crop(self, frame: Array, window: Array) -> Array:
        return mars_geometry.crop(frame, window)

    def score_after_a_miss(self, last_score: float) -> float:
        return last_score or mars_geometry.FIRST_SCORE

    def estimate(self, places: Sequence[tuple[Array, Array]], maps: slice) -> list[Parts]:
        crops, poses = [self.crop(*place) for place in places], []
        for (frame, box), heatmaps in zip(places, self._heatmaps(crops)[:, maps], strict=True):
            points, scores = mars_geometry.keypoints(
                heatmaps.transpose(1, 2, 0), self.preprocessing.size, mars_geometry.map_size(frame, box)
            )
            poses.append(Parts(points + box[:2] * frame.shape[1::-1], scores))
        return poses


class CentredPose(PoseModel):
    def __init__(self, runner: Runner, path: Path, scaling: Scaling | None, margin: float | None) -> None:
        """Without a `margin` it sees the box as it is: the whole frame."""
        super().__init__(runner, path, scaling)
        self._margin = margin

    def _fitted(self, image: Array) -> Array:
        return self._smoothly_fitted(image)

    def window(self, box: Array, frame: Array) -> Array:
        return box if self._margin is None else centred_geometry.window(box, self._margin, np.array(frame.shape[1::-1]))

    def crop(self, frame: Array, window: Array) -> Array:
        return centred_geometry.crop(frame, window)

    def after_a_miss(self, frame: Array, window: Array, maps: slice) -> Parts:
        count = len(range(self.channels or 0)[maps])
        return Parts(np.zeros((count, 2)), np.zeros(count)) if count else super().after_a_miss(frame, window, maps)

    def estimate(self, places: Sequence[tuple[Array, Array]], maps: slice) -> list[Parts]:
        heatmaps = self._heatmaps([self.crop(*place) for place in places])[:, maps]
        shares, scores = centred_geometry.peaks(heatmaps.reshape(-1, *heatmaps.shape[2:]))
        boxes, sizes = np.array([[box] for _, box in places]), np.array([[frame.shape[1::-1]] for frame, _ in places])
        in_frame = boxes[..., :2] + shares.reshape(len(places), -1, 2) * (boxes[..., 2:] - boxes[..., :2])
        points = (in_frame * sizes - centred_geometry.PIXEL_CENTRE).clip(0, sizes - 1)
        return list(map(Parts, points, scores.reshape(len(places), -1), heatmaps))
