"""What the labels say about the animals: their size, how they turn, and whether a mirror image can be labelled.

Poses are arrays [poses, parts, (x, y)] in pixels, with NaN for a point without a label.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from zoo._core.counting import ceil_div
from zoo._core.records import Array

_SMALL_TURN, _ANY_TURN = 20.0, 180.0
_ONE_AXIS = 0.6
"""How closely the body's axes line up, from 0 to 1, above which the view has an up and a down."""
_MOST_POSES = 500
_SIDE_WORDS = (
    ("left", "right"),
    ("links", "rechts"),
    ("gauche", "droite"),
    ("ipsi", "contra"),
)
# One letter tells the side only where it stands apart: ear_L, Lear, earL, and LF or HL for a limb.
_SIDE_LETTER = re.compile(
    r"(?<![A-Za-z])[lr](?![a-z])|(?<![A-Za-z])[LR]|(?<=[a-z])[LR](?![a-z])|(?<![A-Z])[FHMB][LR](?![A-Z])"
)
_MOST_ASYMMETRY = 0.35
"""Of the distance to the nearest other part: how far a part of the mean pose may be from its mirror image."""


def is_labelled(poses: Array) -> Array:
    """For points [..., parts, (x, y)]: whether each pose has any."""
    return np.asarray(~np.isnan(poses).all(axis=(-2, -1)))


def centre(pose: Array) -> Array:
    return np.asarray((np.nanmin(pose, axis=0) + np.nanmax(pose, axis=0)) / 2)


def length(pose: Array) -> float:
    """The greatest distance between two parts. Unlike a box's side, it does not change as the animal turns."""
    points = _complex(pose[~np.isnan(pose[:, 0])])
    return float(np.abs(points[:, None] - points).max())


def _complex(points: Array) -> Array:
    return np.asarray(points[..., 0] + 1j * points[..., 1])


def _some(poses: Array) -> Array:
    return _complex(poses[:: ceil_div(len(poses), _MOST_POSES)])


def _mean_distances(poses: Array) -> Array:
    """Between each two parts. NaN for a part and itself, and for two that are never labelled together."""
    total, count = np.zeros((2, poses.shape[1], poses.shape[1]))
    for pose in _some(poses):
        apart = np.abs(pose[:, None] - pose)
        total, count = total + np.nan_to_num(apart), count + ~np.isnan(apart)
    np.fill_diagonal(count, 0)
    return np.asarray(total / np.where(count, count, np.nan))


def spacing(poses: Array) -> float | None:
    """The distance from a part to its nearest neighbour, among the closer parts."""
    nearest = np.nan_to_num(_mean_distances(poses), nan=np.inf).min(axis=1)
    nearest = nearest[np.isfinite(nearest) & (nearest > 0)]
    return float(np.percentile(nearest, 25)) if nearest.size else None


def rotation(poses: Array) -> float:
    """The degrees by which images may be turned either way.

    From above an animal points anywhere. From the side it faces left or right, and head-fixed it faces one way.
    """
    axes = []
    for pose in _some(poses):
        points = pose[~np.isnan(pose)]
        # Squaring doubles the angles, so that head to tail and tail to head are one axis.
        if len(points) > 1 and (axis := np.square(points - points.mean()).sum()):
            axes.append(axis / abs(axis))
    if not axes or abs(np.mean(axes)) > _ONE_AXIS or _keeps_its_heading(poses):
        return _SMALL_TURN
    return _ANY_TURN


def _keeps_its_heading(poses: Array) -> bool:
    """A round layout, such as a face's, has no clear axis. Its two farthest parts still point one way."""
    apart = np.nan_to_num(_mean_distances(poses))
    first, second = np.unravel_index(apart.argmax(), apart.shape)
    headings = _complex(poses[:, first] - poses[:, second])
    headings = headings[np.abs(headings) > 0]
    return bool(headings.size and abs(np.mean(headings / np.abs(headings))) > 0.9)


def mirror_order(parts: Sequence[str], poses: Array) -> tuple[int, ...] | None:
    """For each part, the one whose place it takes in a mirror image. None unless names and labels both vouch for it.

    The names must give left-right pairs, with no side left over. And the mean pose must be its own mirror image once
    they are exchanged, which it is not if `paw1` and `paw2` are a pair that the names do not show.
    """
    order = _order_by_names(parts)
    if order is None or np.isnan(poses).all(axis=(0, 2)).any():
        return None
    mean = _mean_pose(_some(poses))
    if np.isnan(mean).any():
        return None
    mirrored = _aligned(np.conj(mean)[list(order)], mean)
    nearest = np.nan_to_num(_mean_distances(poses), nan=np.inf).min(axis=1)
    return order if (np.abs(mirrored - mean) <= _MOST_ASYMMETRY * nearest).all() else None


def _order_by_names(parts: Sequence[str]) -> tuple[int, ...] | None:
    folded, order = [part.casefold() for part in parts], []
    for index, part in enumerate(parts):
        by_word = [
            folded[index].replace(side, other)
            for pair in _SIDE_WORDS
            for side, other in (pair, pair[::-1])
            if side in folded[index]
        ]
        by_letter = [
            (part[: match.start()] + match[0].translate(str.maketrans("lrLR", "rlRL")) + part[match.end() :]).casefold()
            for match in _SIDE_LETTER.finditer(part)
        ]
        partner = next((folded.index(name) for name in (*by_word, *by_letter) if name in folded), None)
        if partner is None and (by_word or re.search(r"(?<![a-z])[lr](?![a-z])", folded[index])):
            return None
        order.append(index if partner is None else partner)
    is_exchange = all(order[partner] == index for index, partner in enumerate(order))
    return tuple(order) if is_exchange and order != sorted(order) else None


def _aligned(pose: Array, onto: Array) -> Array:
    """Move and turn a pose of complex points to fit another, by the parts that both have."""
    both = ~np.isnan(pose) & ~np.isnan(onto)
    if both.sum() < 2:
        return np.full_like(pose, np.nan)
    pose = pose - pose[both].mean()
    turn = np.vdot(pose[both], onto[both] - onto[both].mean())
    return np.asarray(pose * (turn / abs(turn) if turn else 1) + onto[both].mean())


def _mean_pose(poses: Array) -> Array:
    mean: Array = poses[np.isnan(poses).sum(axis=1).argmin()]
    for _ in range(3):
        aligned = np.array([_aligned(pose, mean) for pose in poses])
        counts = (~np.isnan(aligned)).sum(axis=0)
        mean = np.where(counts, np.nansum(aligned, axis=0) / np.maximum(counts, 1), np.nan)
    return mean
