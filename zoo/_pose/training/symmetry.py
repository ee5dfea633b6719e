"""Whether a mirror image of an animal can be labelled, and how."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.errors import abridge
from zoo._core.records import Array
from zoo._pose.training import anatomy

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
_OFF_THE_MIDLINE, _LEAST_OFFSET = 0.18, 0.03
"""Of the distance to the nearest other part, and of the length: how far aside a part is still on the midline."""


class Symmetry(NamedTuple):
    order: tuple[int, ...] | None
    """For each part, the one whose place it takes in a mirror image."""
    obstacle: str | None = None
    """Why there is no such order."""


def find_symmetry(parts: Sequence[str], poses: Array) -> Symmetry:
    """Names and labels must both vouch for it.

    The names must give left-right pairs, with no side left over. In the mean pose each pair must straddle the midline,
    and all other parts lie on it, which they do not if `paw1` and `paw2` are a pair that the names do not show. A pair
    need not be level: an animal that sits still keeps one leg forward.
    """
    named = _by_names(parts)
    if named.order is None:
        return named
    order, some = np.array(named.order), anatomy.sample(poses)
    mean = anatomy.mean_pose(some)
    if unknown := [parts[index] for index in np.flatnonzero(np.isnan(mean)).tolist()]:
        return Symmetry(None, f"too few frames have a label for {abridge(unknown)}")
    # The midline halves the way from each part to its own place in the mirror image.
    on_midline = (mean + anatomy.aligned(np.conj(mean), mean[order])) / 2
    origin = on_midline.mean()
    direction = np.exp(0.5j * np.angle(np.square(on_midline - origin).sum()))
    if np.abs(on_midline - origin).max() < 1e-6 * np.abs(mean - origin).max():  # One pair, and nothing else.
        return named
    sideways = ((np.array([anatomy.aligned(pose, mean) for pose in some]) - origin) / direction).imag
    offset, is_single = anatomy.mean_of_labelled(sideways), order == np.arange(len(order))
    # An animal that circles is bent to one side on average. A part that belongs to one side is there in every pose.
    swing = np.sqrt(anatomy.mean_of_labelled(np.square(sideways - offset)))
    slack = np.maximum(_OFF_THE_MIDLINE * anatomy.nearest_part_distances(poses), 2.5 * swing)
    is_aside = np.abs(offset) > np.maximum(slack, _LEAST_OFFSET * np.abs(mean[:, None] - mean).max())
    if aside := [parts[index] for index in np.flatnonzero(is_aside & is_single).tolist()]:
        return Symmetry(None, f"these parts lie to one side, and no name shows a partner: {abridge(aside)}")
    # Folded wings lie on each other, and say nothing either way.
    straddles = offset * offset[order] < 0
    is_wrong = ~is_single & ~straddles & ((is_aside & is_aside[order]) | ~straddles.any())
    if wrong := np.flatnonzero(is_wrong).tolist():
        return Symmetry(None, f"'{parts[wrong[0]]}' and '{parts[order[wrong[0]]]}' lie on the same side of the body")
    return named


def _by_names(parts: Sequence[str]) -> Symmetry:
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
            return Symmetry(None, f"'{part}' names a side, and no part is named as its partner")
        order.append(index if partner is None else partner)
    if order == sorted(order):
        return Symmetry(None, "no two parts are named as a pair, such as left_ear and right_ear")
    if unpaired := [parts[index] for index, partner in enumerate(order) if order[partner] != index]:
        return Symmetry(None, f"the names give '{unpaired[0]}' no single partner")
    return Symmetry(tuple(order))
