"""How far one tracking of a video lies from another, or from labels of its frames."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo.validation.accuracy import pairing
from zoo.validation.accuracy.keypoint_figures import keypoint_figures, note_on_corrections, note_on_missed, worst_frames
from zoo.validation.accuracy.labelled.poses import chosen_names
from zoo.validation.accuracy.pixel_error import distances, pixel_error
from zoo.validation.accuracy.scoring import Mistake, Score
from zoo.validation.accuracy.spool import Spool
from zoo.validation.accuracy.swaps import SwapCounter

_MOST_STRETCHES = 30


@dataclass(frozen=True, eq=False)
class Tracks:
    path: Path
    sha256: str
    points: Spool
    """[frames, animals, parts, (x, y)] in pixels."""
    parts: tuple[str, ...]
    """Empty where the result does not name them."""
    animals: tuple[str, ...]
    video_sha256: str | None = None
    first_frame: int = 0
    usual_parts: tuple[str, ...] = ()
    """Those that its file's format gives it, as MARS's top view does."""
    video: str | None = None
    """Its name."""
    has_identities: bool | None = True
    """As labels have them. False for animals that look alike, whose names are only their places."""
    breaks: Sequence[Sequence[int]] = ()
    """Ranges of frames across which it does not say which animal is which."""
    labelled: Array | None = None
    """The numbers of the frames that have labels, where not all have."""
    is_tracked: Array | None = None
    """With `labelled`: [frames, animals], whether each is known to be the animal of its place."""
    by_people: Array | None = None
    """With `labelled`: [frames, animals], whether a person placed each."""
    model_labelled: int = 0
    """Frames in which a model placed any."""

    @property
    def frames(self) -> range:
        return range(self.first_frame, self.first_frame + self.points.shape[0])

    def blocks(self, frames: Array, parts: list[int]) -> Iterator[Array]:
        """For rising numbers. The blocks are as long for any result."""
        first = int(frames[0])
        for block in self.points.blocks(first - self.first_frame, int(frames[-1]) + 1 - self.first_frame):
            wanted = frames[slice(*frames.searchsorted([first, first + len(block)]))] - first
            first += len(block)
            if len(wanted):
                yield np.where(np.isfinite(block), block, np.nan)[wanted][:, :, parts]


def compare_tracks(
    ours: Tracks, reference: Tracks, frames: Array, only: Sequence[str], within: float, is_renamed: bool
) -> Score:
    """A point counts where the reference has it. `is_renamed` says that the user has paired the animals."""
    if ours.video_sha256 and reference.video_sha256 and ours.video_sha256 != reference.video_sha256:
        raise ZooError(f"{ours.path} and {reference.path} are of different videos. Track one video in both ways.")
    names, their_names = _parts(ours, reference), _parts(reference, ours)
    parts = chosen_names(their_names, only, "part")
    order = pairing.part_order(str(ours.path), names, len(names), their_names, parts, "in a pipeline file")
    animals, their_animals = ours.animals, reference.animals
    is_named = is_renamed or False not in (ours.has_identities, reference.has_identities)
    pairs = pairing.animal_pairs(str(ours.path), animals, their_animals) if is_named else {}
    is_tracked = np.ones((len(frames), len(their_animals)), bool)
    if reference.labelled is not None and reference.is_tracked is not None:
        is_tracked = reference.is_tracked[reference.labelled.searchsorted(frames)]
    counter = SwapCounter() if len(their_animals) > 1 and is_tracked.any() else None
    swapped = extra = done = 0

    def compared() -> Iterator[Array]:
        nonlocal swapped, extra, done
        their_order = [their_names.index(part) for part in parts]
        for own, theirs in zip(ours.blocks(frames, order), reference.blocks(frames, their_order), strict=True):
            placed = pairing.arranged(own, theirs, pairs) if is_named else pairing.by_nearness(own, theirs)
            if counter:
                counter.add(own, theirs, is_tracked[done : done + len(theirs)])
            done += len(theirs)
            swapped += pairing.swapped_frames(own, theirs, pairs)
            extra += int(np.sum(np.isnan(theirs).any(axis=3) & ~np.isnan(placed).any(axis=3)))
            yield distances(placed, theirs)

    apart = Spool(compared())
    error = pixel_error(apart, parts, within)
    if not error.points:
        raise ZooError(f"{reference.path} has no keypoint in these frames, so there is nothing to compare with.")
    notes = [] if ours.parts or reference.parts else ["Neither result names its parts, so they are compared by number."]
    if len(animals) > len(their_animals):
        notes.append(f"It has {len(animals)} animals, of which only {len(their_animals)} can be compared.")
    if extra:
        notes.append(f"It has {extra} points where the other has none. They are not counted.")
    if not is_named and max(len(animals), len(their_animals)) > 1:
        notes.append("The animals look alike or have no names, so in each frame they are paired with the nearest.")
    swaps = None
    if counter and counter.can_tell:
        swaps, on_swaps = counter.count(frames, ours.breaks, reference.breaks)
        notes += on_swaps
    elif len(their_animals) > 1:
        cause = "Most labelled animals have no pose that is clearly theirs" if counter else "The labels have no tracks"
        notes.append(f"{cause}, so swaps cannot be counted.")
    if reference.labelled is not None and reference.by_people is not None:
        notes += note_on_corrections(apart, reference.by_people[reference.labelled.searchsorted(frames)])
    return Score(
        # Neighbouring frames are alike, so long stretches of them are drawn together.
        keypoint_figures(apart, error, min(math.isqrt(len(frames)), _MOST_STRETCHES)),
        [Mistake(None, f"frame {frames[row]}", description) for row, description in worst_frames(apart, parts)],
        notes + pairing.note_on_swaps(swapped, len(frames)) + note_on_missed(error),
        is_chance=False,
        parts=error.parts,
        swaps=swaps,
    )


def _parts(tracks: Tracks, other: Tracks) -> tuple[str, ...]:
    """Numbers stand in for names only where both results have nothing else, or there is one part."""
    count = tracks.points.shape[2]
    is_like_other = count == other.points.shape[2]
    if is_like_other and not (tracks.parts or other.parts):
        return tuple(map(str, range(count)))
    if names := tracks.parts or tracks.usual_parts or (other.parts if is_like_other and count == 1 else ()):
        return names
    raise ZooError(
        f"{tracks.path} does not name its {count} parts, so zoo cannot pair them with those of {other.path}. "
        "Name them, in its order, with --labels FILE."
    )
