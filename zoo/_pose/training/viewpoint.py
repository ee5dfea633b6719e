"""How far examples may be turned, by where the camera stands.

Turning too little costs more than turning too much: the network then fails on each heading that the labels lack. So
examples stay upright only where the labels show that there is an up.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zoo._core.records import Array
from zoo._pose.training import anatomy

SMALL_TURN, _ANY_TURN = 20.0, 180.0
_ONE_AXIS, _ONE_HEADING = 0.6, 0.9
"""How closely the body's axes or headings line up, from 0 to 1."""
_BOTH_WAYS = 0.1
"""The share of poses that must face the rarer way."""


class Turning(NamedTuple):
    degrees: float
    """Either way."""
    upright_share: float = 0.0
    """Of the examples: those that get only a small turn."""


def find_turning(poses: Array, is_symmetric: bool, fills_the_frame: bool) -> Turning:
    """`is_symmetric` says that left and right lie on the two sides of the body, as they do not from the side."""
    points = anatomy.sample(poses)
    apart = np.nan_to_num(anatomy.mean_distances(poses))
    first, second = np.unravel_index(apart.argmax(), apart.shape)
    headings = points[:, first] - points[:, second]
    is_known = np.abs(headings) > 0
    if not is_known.any():  # As for a single part.
        return Turning(_ANY_TURN, 0.5)
    points, headings = points[is_known], headings[is_known] / np.abs(headings[is_known])
    # Squaring doubles the angles, so that head to tail and tail to head are one axis.
    spreads = np.nansum(np.square(points - np.nanmean(points, axis=1, keepdims=True)), axis=1)
    axis = np.mean(np.exp(1j * np.angle(spreads)))
    # A round layout, such as a face's, has no clear axis. Its two farthest parts still point one way.
    keeps_its_heading = abs(headings.mean()) > _ONE_HEADING
    if (abs(axis) <= _ONE_AXIS and not keeps_its_heading) or (is_symmetric and not fills_the_frame):
        return Turning(_ANY_TURN)
    is_head_fixed = fills_the_frame and not is_symmetric
    if is_head_fixed or _is_mirrored_when_it_turns(points, (headings / np.exp(0.5j * np.angle(axis))).real > 0):
        return Turning(SMALL_TURN)
    return Turning(_ANY_TURN, 0.5)


def _is_mirrored_when_it_turns(points: Array, is_forward: Array) -> bool:
    """From the side, an animal that turns round keeps its feet down. From above, in a corridor, it is only turned."""
    if not _BOTH_WAYS <= is_forward.mean() <= 1 - _BOTH_WAYS:
        return False
    forward, back = anatomy.mean_pose(points[is_forward]), anatomy.mean_pose(points[~is_forward])
    turned, mirrored = (np.nansum(np.abs(anatomy.aligned(x, forward) - forward)) for x in (back, np.conj(back)))
    extent = np.nansum(np.abs(forward - np.nanmean(forward))) if not np.isnan(forward).all() else np.inf
    return bool(2 * mirrored < turned and turned > extent / 5)
