"""The labels of DeepLabCut and of Lightning Pose, which keeps the same table."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, abridge, blamed_on
from zoo._core.libraries import library
from zoo._core.limits import read_small
from zoo._core.text import decode_text
from zoo.validation.accuracy.labelled.images import ImageFinder, image_size
from zoo.validation.accuracy.labelled.keypoint_table import KeypointTable
from zoo.validation.accuracy.labelled.poses import LabelledFrame, LabelledPoses, spelling_key

_IDENTITY = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def tables_in(folder: Path) -> list[Path]:
    """The tables of a project, of its labeled-data folder, or of one video's folder."""
    if (lightning_pose := folder / "CollectedData.csv").is_file():
        return [lightning_pose]
    for pattern in ("labeled-data/*/CollectedData*", "CollectedData*", "*/CollectedData*"):
        files = sorted(file for file in folder.glob(pattern) if file.suffix.lower() in (".csv", ".h5"))
        if tables := list(dict.fromkeys(map(table_beside, files))):
            # As DeepLabCut does, where a project also holds a second person's labels of the same frames.
            own = f"CollectedData_{_configuration(tables[0]).get('scorer')}"
            with_own = {table.parent for table in tables if table.stem == own}
            return [table for table in tables if table.stem == own or table.parent not in with_own]
    return []


def table_beside(file: Path) -> Path:
    """DeepLabCut saves each table twice. Its HDF5 form holds pickles, which could run code."""
    if file.suffix.lower() != ".h5":
        return file
    if not file.with_suffix(".csv").is_file():
        raise ZooError(
            f"zoo reads the CSV that DeepLabCut saves beside {file}, and it is missing. "
            "Write it with: pandas.read_hdf(FILE).to_csv(FILE_AS_CSV)"
        )
    return file.with_suffix(".csv")


def read(path: Path, images: Path | None) -> tuple[str, LabelledPoses]:
    table = KeypointTable(path)
    first = next(table.blocks(1), None)
    if table.has_likelihoods and first and first.names[0].isdecimal():
        raise ZooError(
            f"{path} holds a model's tracking of a video, not labelled images. "
            "To compare two such results, run: zoo evaluate RESULT --against OTHER_RESULT"
        )
    names, origins, points = next(table.blocks(None), ([], [], np.zeros((0, 1, 1, 2))))
    is_labelled = ~np.isnan(points).all(axis=(1, 2, 3))
    folder = path.absolute().parent
    finder = ImageFinder(names, [images] if images else [folder, *folder.parents[:2]])
    frames = []
    for row in np.flatnonzero(is_labelled):
        origin = origins[row]
        if not names[row]:
            raise ZooError(f"{origin} has points but names no image. Fill in its path, or remove the row.")
        image = finder.find(names[row], origin)
        frames.append(LabelledFrame(image, image_size(image, origin), points[row], origin))
    notes: tuple[str, ...] = ()
    if table.landmarks:
        notes += (f"Points that belong to no animal are left out: {abridge(table.landmarks)}.",)
    configuration = _configuration(path)
    return table.parts_origin, LabelledPoses(
        parts=table.parts,
        animals=table.animals,
        skeleton=_skeleton(configuration.get("skeleton"), table.parts),
        frames=tuple(frames),
        has_identities=len(table.animals) == 1 or _IDENTITY.get(str(configuration.get("identity")).lower()),
        notes=notes,
        unlabelled=len(names) - len(frames),
    )


def _configuration(table: Path) -> dict[str, Any]:
    """The config.yaml of the project that holds the table, if there is one."""
    folder = table.absolute().parent
    path = (folder.parent.parent if folder.parent.name == "labeled-data" else folder) / "config.yaml"
    if not path.is_file():
        return {}
    with blamed_on(f"Cannot read {path}"):
        # This loader leaves all values as text. Another would turn the parts `1_1` and `01` into 11 and 1.
        content = library("yaml").load(decode_text(read_small(path)), library("yaml").BaseLoader)
    return content if isinstance(content, dict) else {}


def _skeleton(bones: object, parts: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """A new project's skeleton names parts that it does not have, and DeepLabCut lets that pass too."""
    known = {spelling_key(part): part for part in parts}
    pairs = [bone for bone in bones if isinstance(bone, list) and len(bone) == 2] if isinstance(bones, list) else []
    keys = [[spelling_key(end) for end in pair if isinstance(end, str)] for pair in pairs]
    return tuple((known[ends[0]], known[ends[1]]) for ends in keys if len(ends) == 2 and set(ends) <= set(known))
