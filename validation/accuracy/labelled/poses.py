"""Labelled poses, whatever file they came from, and the rules that they must keep."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from zoo._core.errors import ZooError, abridge, unknown
from zoo._core.records import Array
from zoo._media.video.single_frames import Still

ONE_ANIMAL = "animal"
"""The name of the animal in labels that give it none."""
# Tools differ on whether 0 is the first pixel's corner or its centre, and some count from 1.
_EDGE_SLACK = 1.0


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    image: Still
    size: tuple[int, int]
    """Width and height, in the order of a point's x and y."""
    points: Array
    """[animals, parts, (x, y)] in pixels, with NaN where a point has no label."""
    origin: str
    """The file and the row, for errors."""
    scores: Array | None = None
    """Where a model labelled an animal: [animals, parts], with NaN for those that a person did."""

    @property
    def has_persons_label(self) -> bool:
        """Also where a person corrected one animal of several."""
        return self.scores is None or bool((np.isnan(self.scores) & ~np.isnan(self.points[..., 0])).any())


@dataclass(frozen=True, eq=False)
class LabelledPoses:
    parts: tuple[str, ...]
    animals: tuple[str, ...]
    skeleton: tuple[tuple[str, str], ...]
    """Pairs of part names."""
    frames: tuple[LabelledFrame, ...]
    """In the order of the files and their rows. Each has at least one labelled point."""
    has_identities: bool | None = True
    """Whether each name stands for an animal that its looks tell from the others. False where the order may change
    from frame to frame, as that of COCO's people does. None where they have names, and the labels do not say."""
    notes: tuple[str, ...] = ()
    """What was left out or assumed, in sentences for the user. They go into releases, so they name no file."""
    unlabelled: int = 0
    """How many frames were left out, since they have no labelled point."""


def neutral_names(count: int) -> tuple[str, ...]:
    """For animals that look alike."""
    return tuple(f"{ONE_ANIMAL} {number + 1}" for number in range(count))


def spelling_key(name: str) -> str:
    """What 'Left ear', 'left_ear' and 'leftear' have in common. Two numbers stay two: 'toe1_1' is not 'toe11'."""
    signed = re.sub(r"(?<!\w)-(?=\d)", "minus", unicodedata.normalize("NFKC", name).casefold())
    words = re.sub(r"[\W_]+", " ", signed)
    return re.sub(r"(?<!\d) | (?!\d)", "", words) or name


def check_spellings(names: Sequence[str], kind: str, origin: str) -> None:
    """Refuse distinct names that are one name, spelt in two ways."""
    first: dict[str, str] = {}
    for name in names:
        if first.setdefault(spelling_key(name), name) != name:
            raise ZooError(
                f"{origin}: '{first[spelling_key(name)]}' and '{name}' are two spellings of one {kind}. Use one."
            )


def check_parts(parts: Sequence[str], origin: str) -> None:
    check_spellings(parts, "part", origin)
    if len(set(parts)) < len(parts):
        twice = next(part for part in parts if parts.count(part) > 1)
        raise ZooError(f"{origin}: the part '{twice}' is listed twice. Give each part a name of its own.")


def is_outside(points: Array, size: tuple[int, int]) -> Array:
    return np.asarray(((points < -_EDGE_SLACK) | (points > np.array(size) + _EDGE_SLACK)).any(axis=-1))


def check_inside(frame: LabelledFrame, parts: Sequence[str], animals: Sequence[str]) -> None:
    if (outside := is_outside(frame.points, frame.size)).any():
        animal, part = np.argwhere(outside)[0]
        x, y = frame.points[animal, part]
        whose = f" of '{animals[animal]}'" if len(animals) > 1 else ""
        raise ZooError(
            f"{frame.origin}: '{parts[part]}'{whose} is at ({x:g}, {y:g}), outside {frame.image.name}, which is "
            f"{frame.size[0]}x{frame.size[1]}. Correct or clear the point, or use the image that was labelled."
        )


def rearranged(frame: LabelledFrame, shape: tuple[int, int], places: tuple[Array, ...]) -> LabelledFrame:
    """Put its animals and parts at `places`, among as many as `shape` has."""
    points, scores = np.full((*shape, 2), np.nan), np.full(shape, np.nan)
    points[places], scores[places] = frame.points, np.nan if frame.scores is None else frame.scores
    return replace(frame, points=points, scores=None if frame.scores is None else scores)


def merged(files: Sequence[tuple[str, LabelledPoses]]) -> LabelledPoses:
    """Join several files by the names of their parts and animals. Each comes with the place that names its parts."""
    parts = _all_names([(origin, poses.parts) for origin, poses in files], "part")
    said = {poses.has_identities for _, poses in files if len(poses.animals) > 1}
    has_identities = False if False in said else None if None in said else True
    largest = max((set(poses.animals) for _, poses in files), key=len)
    if has_identities is False and not all(largest.issuperset(poses.animals) for _, poses in files):
        files = [(origin, replace(poses, animals=neutral_names(len(poses.animals)))) for origin, poses in files]
    animals = _all_names([(origin, poses.animals) for origin, poses in files], "animal")
    frames: dict[Still, LabelledFrame] = {}
    for _, poses in files:
        places = np.ix_([animals.index(name) for name in poses.animals], [parts.index(name) for name in poses.parts])
        for frame in poses.frames:
            check_inside(frame, poses.parts, poses.animals)
            if earlier := frames.get(image := frame.image.resolve()):
                raise ZooError(
                    f"{frame.origin}: {frame.image.name} is already labelled in {earlier.origin}. Remove one of them."
                )
            frames[image] = rearranged(frame, (len(animals), len(parts)), places)
    notes = [note for _, poses in files for note in poses.notes]
    if unlabelled := sum(poses.unlabelled for _, poses in files):
        notes.append(f"Frames without any labelled point are left out: {unlabelled} of {unlabelled + len(frames)}.")
    return LabelledPoses(
        parts=parts,
        animals=animals,
        skeleton=tuple(dict.fromkeys(bone for _, poses in files for bone in poses.skeleton)),
        frames=tuple(frames.values()),
        has_identities=has_identities,
        notes=tuple(dict.fromkeys(notes)),
        unlabelled=unlabelled,
    )


def _all_names(files: Sequence[tuple[str, tuple[str, ...]]], kind: str) -> tuple[str, ...]:
    """A file may lack names that another has, as after a part was added. It may not have others in their place."""
    known_from, known = max(files, key=lambda file: len(file[1]))
    for origin, names in files:
        if strange := [name for name in names if name not in known]:
            lacking = {spelling_key(name): name for name in known if name not in names}
            if close := difflib.get_close_matches(spelling_key(strange[0]), lacking, n=1):
                raise ZooError(
                    f"{origin} has the {kind} '{strange[0]}' where {known_from} has '{lacking[close[0]]}'. "
                    "Use one spelling in every file."
                )
            raise ZooError(
                f"{origin} has the {kind} '{strange[0]}', and {known_from} has {abridge(known, 20)}. "
                f"Give the {kind}s the same names in every file."
            )
    return known


def chosen_names(names: Sequence[str], only: Sequence[str], kind: str) -> list[str]:
    """Those of `names` that `only` lists, in any spelling. All, if it is empty."""
    known = {spelling_key(name) for name in names}
    for name in only:
        if spelling_key(name) not in known:
            raise unknown(kind, name, names)
    wanted = set(map(spelling_key, only)) or known
    return [name for name in names if spelling_key(name) in wanted]
