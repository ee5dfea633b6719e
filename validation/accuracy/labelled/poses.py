"""Labelled poses, whatever file they came from, and the rules that they must keep."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError, abridge, unknown
from zoo._core.records import Array

ONE_ANIMAL = "animal"
"""The name of the animal in labels that give it none."""
# Tools differ on whether 0 is the first pixel's corner or its centre, and some count from 1.
_EDGE_SLACK = 1.0


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    image: Path
    size: tuple[int, int]
    """Width and height, in the order of a point's x and y."""
    points: Array
    """[animals, parts, (x, y)] in pixels, with NaN where a point has no label."""
    origin: str
    """The file and the row, for errors."""


@dataclass(frozen=True, eq=False)
class LabelledPoses:
    parts: tuple[str, ...]
    animals: tuple[str, ...]
    skeleton: tuple[tuple[str, str], ...]
    """Pairs of part names."""
    frames: tuple[LabelledFrame, ...]
    """In the order of the files and their rows. Each has at least one labelled point."""
    has_identities: bool = True
    """False where the order of the animals may change from frame to frame, as that of COCO's people does."""
    notes: tuple[str, ...] = ()
    """What was left out or assumed, in sentences for the user. They go into releases, so they name no file."""
    unlabelled: int = 0
    """How many frames were left out, since they have no labelled point."""


def spelling_key(name: str) -> str:
    """What 'Left ear', 'left_ear' and 'leftear' have in common."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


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


def check_inside(frame: LabelledFrame, parts: Sequence[str], animals: Sequence[str]) -> None:
    outside = (frame.points < -_EDGE_SLACK) | (frame.points > np.array(frame.size) + _EDGE_SLACK)
    if outside.any():
        animal, part, _ = np.argwhere(outside)[0]
        x, y = frame.points[animal, part]
        whose = f" of '{animals[animal]}'" if len(animals) > 1 else ""
        raise ZooError(
            f"{frame.origin}: '{parts[part]}'{whose} is at ({x:g}, {y:g}), outside {frame.image.name}, which is "
            f"{frame.size[0]}x{frame.size[1]}. Correct or clear the point, or use the image that was labelled."
        )


def merged(files: Sequence[tuple[str, LabelledPoses]]) -> LabelledPoses:
    """Join several files by the names of their parts and animals. Each comes with the place that names its parts."""
    parts = _all_names([(origin, poses.parts) for origin, poses in files], "part")
    animals = _all_names([(origin, poses.animals) for origin, poses in files], "animal")
    frames: dict[Path, LabelledFrame] = {}
    for _, poses in files:
        places = np.ix_([animals.index(name) for name in poses.animals], [parts.index(name) for name in poses.parts])
        for frame in poses.frames:
            check_inside(frame, poses.parts, poses.animals)
            if earlier := frames.get(image := frame.image.resolve()):
                raise ZooError(
                    f"{frame.origin}: {frame.image.name} is already labelled in {earlier.origin}. Remove one of them."
                )
            points = np.full((len(animals), len(parts), 2), np.nan)
            points[places] = frame.points
            frames[image] = replace(frame, points=points)
    notes = [note for _, poses in files for note in poses.notes]
    if unlabelled := sum(poses.unlabelled for _, poses in files):
        notes.append(f"Frames without any labelled point are left out: {unlabelled} of {unlabelled + len(frames)}.")
    return LabelledPoses(
        parts=parts,
        animals=animals,
        skeleton=tuple(dict.fromkeys(bone for _, poses in files for bone in poses.skeleton)),
        frames=tuple(frames.values()),
        has_identities=all(poses.has_identities for _, poses in files),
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
