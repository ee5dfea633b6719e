"""What the labels say about the animals: their size, their mean pose, and which parts make up the body.

Poses are arrays [poses, parts, (x, y)] in pixels, with NaN for a point without a label.
"""

from __future__ import annotations

import numpy as np

from zoo._core.counting import ceil_div
from zoo._core.records import Array

_MOST_POSES = 500
_BEYOND_THE_BODY = 1.5
"""A part that lies this many times as far from the middle as is usual for a part, as a tail does."""
_AS_FAR = 1.1


def is_labelled(poses: Array) -> Array:
    """For points [..., parts, (x, y)]: whether each pose has any."""
    return np.asarray(~np.isnan(poses).all(axis=(-2, -1)))


def centre(pose: Array) -> Array:
    return np.asarray((np.nanmin(pose, axis=0) + np.nanmax(pose, axis=0)) / 2)


def length(pose: Array) -> float:
    """The greatest distance between two parts. Unlike a box's side, it does not change as the animal turns."""
    points = as_complex(pose[~np.isnan(pose[:, 0])])
    return float(np.abs(points[:, None] - points).max())


def as_complex(points: Array) -> Array:
    return np.asarray(points[..., 0] + 1j * points[..., 1])


def sample(poses: Array) -> Array:
    """Return well-spread poses of complex points. The stride is odd, so that it takes both animals of a pair."""
    return as_complex(poses[:: ceil_div(len(poses), _MOST_POSES) | 1])


def mean_of_labelled(values: Array) -> Array:
    """Along the first axis. NaN where there is none."""
    counts = (~np.isnan(values)).sum(axis=0)
    return np.where(counts, np.nansum(values, axis=0) / np.maximum(counts, 1), np.nan)


def mean_distances(poses: Array) -> Array:
    """Between each two parts. NaN for a part and itself, and for two that are never labelled together."""
    total, count = np.zeros((2, poses.shape[1], poses.shape[1]))
    for pose in sample(poses):
        apart = np.abs(pose[:, None] - pose)
        total, count = total + np.nan_to_num(apart), count + ~np.isnan(apart)
    np.fill_diagonal(count, 0)
    return np.asarray(total / np.where(count, count, np.nan))


def nearest_part_distances(poses: Array) -> Array:
    return np.asarray(np.nan_to_num(mean_distances(poses), nan=np.inf).min(axis=1))


def spacing(poses: Array) -> float | None:
    """The distance from a part to its nearest neighbour, among the closer parts."""
    nearest = nearest_part_distances(poses)
    nearest = nearest[np.isfinite(nearest) & (nearest > 0)]
    return float(np.percentile(nearest, 25)) if nearest.size else None


def aligned(pose: Array, onto: Array) -> Array:
    """Move and turn a pose of complex points to fit another, by the parts that both have."""
    both = ~np.isnan(pose) & ~np.isnan(onto)
    if both.sum() < 2:
        return np.full_like(pose, np.nan)
    pose = pose - pose[both].mean()
    turn = np.vdot(pose[both], onto[both] - onto[both].mean())
    return np.asarray(pose * (turn / abs(turn) if turn else 1) + onto[both].mean())


def mean_pose(poses: Array) -> Array:
    """Of poses of complex points."""
    mean: Array = poses[np.isnan(poses).sum(axis=1).argmin()]
    for _ in range(3):
        mean = mean_of_labelled(np.array([aligned(pose, mean) for pose in poses]))
    return mean


class Body:
    """The animal without a long tail. The middle of all parts may lie beside it, or on its neighbour."""

    def __init__(self, poses: Array, least_radius: float) -> None:
        some = sample(poses)
        middles = np.nanmedian(some.real, axis=1) + 1j * np.nanmedian(some.imag, axis=1)
        reaches = mean_of_labelled(np.abs(some - middles[:, None]))
        limit = _BEYOND_THE_BODY * np.nanmedian(reaches)
        # The first part beyond ends the body. Where all others are on the head, it is the base of the tail.
        self.parts: Array = reaches <= _AS_FAR * min(reaches[reaches > limit], default=limit)
        """Whether each part belongs to it."""
        self._mean = mean_pose(np.where(self.parts, some, np.nan))
        known = self._mean[~np.isnan(self._mean)]
        self.radius = max(float(known.std()) if known.size else 0, least_radius)
        """The root mean square of its parts' distances from its centre, in pixels."""

    def centre(self, pose: Array) -> Array:
        """Parts without a label are taken from the mean pose, so that they do not move it."""
        points = as_complex(pose)
        whole = aligned(self._mean, points)
        whole = points if np.isnan(whole).all() else np.where(self.parts & ~np.isnan(points), points, whole)
        middle = np.nanmean(whole)
        return np.array([middle.real, middle.imag])
