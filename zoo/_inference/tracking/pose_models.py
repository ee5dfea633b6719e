"""The pose model, in each geometry: which part of the frame it sees, and how its heatmaps become keypoints."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo._core.records import Array
from zoo._inference.runner import Runner
from zoo._inference.tracking import centred, geometry
from zoo._inference.tracking.networks import HeatmapNetwork


class PoseModel(HeatmapNetwork, ABC):
    def __init__(self, runner: Runner, path: Path) -> None:
        super().__init__(runner, path, "pose model")

    @abstractmethod
    def window(self, box: Array, frame: Array) -> Array:
        """Return the normalised box to crop, for an animal's box."""

    @abstractmethod
    def estimate(self, places: Sequence[tuple[Array, Array]], maps: slice) -> list[tuple[Array, Array]]:
        """For each (frame, window), return the parts' (x, y) in the frame's pixels, and their scores.

        `maps` are the channels that hold this animal's parts.
        """


class MarsPose(PoseModel):
    def window(self, box: Array, frame: Array) -> Array:
        return geometry.stretched(box.clip(0, 1))

    def estimate(self, places: Sequence[tuple[Array, Array]], maps: slice) -> list[tuple[Array, Array]]:
        crops, poses = [geometry.crop(*place) for place in places], []
        for (frame, box), crop, heatmaps in zip(places, crops, self._heatmaps(crops)[:, maps], strict=True):
            points, scores = geometry.keypoints(heatmaps.transpose(1, 2, 0), self.how.size, crop.shape[:2])
            poses.append((points + box[:2] * frame.shape[1::-1], scores))
        return poses


class CentredPose(PoseModel):
    def __init__(self, runner: Runner, path: Path, margin: float | None) -> None:
        """Without a `margin` it sees the box as it is: the whole frame."""
        super().__init__(runner, path)
        self._margin = margin

    def _fitted(self, picture: Array) -> Array:
        return self._smoothly_fitted(picture)

    def window(self, box: Array, frame: Array) -> Array:
        return box if self._margin is None else centred.window(box, self._margin, np.array(frame.shape[1::-1]))

    def estimate(self, places: Sequence[tuple[Array, Array]], maps: slice) -> list[tuple[Array, Array]]:
        heatmaps = self._heatmaps([centred.crop(*place) for place in places])[:, maps]
        shares, scores = centred.peaks(heatmaps.reshape(-1, *heatmaps.shape[2:]))
        boxes, sizes = np.array([[box] for _, box in places]), np.array([[frame.shape[1::-1]] for frame, _ in places])
        in_frame = boxes[..., :2] + shares.reshape(len(places), -1, 2) * (boxes[..., 2:] - boxes[..., :2])
        points = (in_frame * sizes - centred.PIXEL_CENTRE).clip(0, sizes - 1)
        return list(zip(points, scores.reshape(len(places), -1), strict=True))
