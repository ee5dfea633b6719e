"""How far one tracking of a video lies from another. That is agreement, and not accuracy: neither has labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo.validation.accuracy import pairing
from zoo.validation.accuracy.keypoint_figures import keypoint_figures, note_on_missed, worst_frames
from zoo.validation.accuracy.pixel_error import distances, pixel_error
from zoo.validation.accuracy.scoring import Mistake, Score
from zoo.validation.labelled.poses import chosen_names

_MOST_STRETCHES = 30


@dataclass(frozen=True, eq=False)
class Tracks:
    path: Path
    sha256: str
    points: Array
    """[frames, animals, parts, (x, y)] in pixels."""
    parts: tuple[str, ...]
    """Empty where the result does not name them, as are `animals`."""
    animals: tuple[str, ...]
    video_sha256: str | None = None
    first_frame: int = 0


def compare_tracks(ours: Tracks, reference: Tracks, frames: range, only: Sequence[str], within: float) -> Score:
    if ours.video_sha256 and reference.video_sha256 and ours.video_sha256 != reference.video_sha256:
        raise ZooError(f"{ours.path} and {reference.path} are of different videos. Track one video in both ways.")
    count, their_count = ours.points.shape[2], reference.points.shape[2]
    names, their_names = (ours.parts, reference.parts) if ours.parts and reference.parts else ((), ())
    if not names:
        if count != their_count:
            raise ZooError(
                f"{ours.path} has {count} parts and {reference.path} has {their_count}, and not both name them. "
                "Track with pipeline files that list their `parts`."
            )
        their_names = reference.parts or ours.parts or tuple(map(str, range(count)))
    parts = chosen_names(their_names, only, "part")
    order, notes = pairing.part_order(str(ours.path), names, count, their_names, parts, "in a pipeline file")
    rows, their_rows = (slice(frames.start - x.first_frame, frames.stop - x.first_frame) for x in (ours, reference))
    theirs = reference.points[their_rows][:, :, [their_names.index(part) for part in parts]]
    theirs = np.where(np.isfinite(theirs), theirs, np.nan)
    if np.isnan(theirs).any(axis=3).all():
        raise ZooError(f"{reference.path} has no keypoint in these frames, so there is nothing to compare with.")
    animals = (_animals(ours), _animals(reference))
    predicted, remarks = pairing.by_identity(ours.points[rows][:, :, order], theirs, *animals)
    notes = [] if names else ["Not both results name their parts, so they are taken to be in the same order."]
    if len(animals[0]) > len(animals[1]):
        notes.append(f"It has {len(animals[0])} animals, of which only {len(animals[1])} can be compared.")
    apart = distances(predicted, theirs)
    error = pixel_error(apart, parts, within)
    # Neighbouring frames are alike, so long stretches of them are drawn together.
    stretches = np.arange(len(apart)) * min(math.isqrt(len(apart)), _MOST_STRETCHES) // len(apart)
    return Score(
        keypoint_figures(apart, error, stretches),
        [Mistake(None, f"frame {frames[row]}", description) for row, description in worst_frames(apart, parts)],
        notes + remarks + note_on_missed(error),
        is_chance=False,
        parts=error.parts,
    )


def _animals(tracks: Tracks) -> tuple[str, ...]:
    """Without names, they have those that `zoo track --detector` gives, so two such results pair in their order."""
    return tracks.animals or tuple(f"mouse {number}" for number in range(tracks.points.shape[1]))
