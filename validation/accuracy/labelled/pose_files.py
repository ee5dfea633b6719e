"""Telling which kind of pose labels a path holds, and reading them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from zoo._core.errors import ZooError, abridge
from zoo._core.files import check_not_a_stub
from zoo.validation.accuracy.labelled import coco, deeplabcut, mars, sleap
from zoo.validation.accuracy.labelled.json_labels import read_json
from zoo.validation.accuracy.labelled.poses import LabelledPoses, merged
from zoo.validation.accuracy.labelled.sleap_instances import SUFFIX

KINDS = (
    "a DeepLabCut or Lightning Pose project or its CSV, SLEAP's .slp, COCO keypoints, "
    "or MARS's processed_keypoints.json"
)


def read_poses(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], images: Path | None = None
) -> LabelledPoses:
    """Read and check labelled poses. `images` is their folder, if it is not where the labels lead."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    return read_poses_and_coco([Path(path).expanduser() for path in given], images)[0]


def read_poses_and_coco(given: Sequence[Path], images: Path | None) -> tuple[LabelledPoses, coco.CocoLabels | None]:
    """Labels that are one COCO file also come whole, with the crowds and empty images that AP needs."""
    if not given:
        raise ZooError(f"No labels were given. Name {KINDS}.")
    files = []
    for path in given:
        if not (inside := pose_files(path)):
            raise ZooError(f"{path} holds no labelled poses. Name {KINDS}.")
        files += inside
    read = [_read_file(file, images) for file in files]
    poses = merged([coco.as_poses(each) if isinstance(each, coco.CocoLabels) else each for each in read])
    if not poses.frames:
        raise ZooError(f"No point is labelled in {abridge(list(map(str, files)))}. Label some frames first.")
    return poses, read[0] if len(read) == 1 and isinstance(read[0], coco.CocoLabels) else None


def pose_files(path: Path) -> list[Path]:
    """The label files that a path stands for. None, for a folder of anything else."""
    if not path.exists():
        raise ZooError(f"{path} does not exist.")
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        return deeplabcut.tables_in(path.parent)
    if not path.is_dir():
        return [deeplabcut.table_beside(path)]
    if tables := deeplabcut.tables_in(path):
        return tables
    for file in (path / "processed_keypoints.json", path / "annotation_data" / "processed_keypoints.json"):
        if file.is_file():
            return [file]
    if projects := sorted(file for file in path.glob("[!.]*") if file.suffix.lower() == SUFFIX):
        if len(projects) > 1:  # SLEAP saves the versions of a project side by side.
            raise ZooError(f"{path} holds several SLEAP files: {abridge([file.name for file in projects])}. Name one.")
        return projects
    return [document] if (document := coco.file_in(path, "keypoints")) else []


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json" or check_not_a_stub(path).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[")


def _read_file(path: Path, images: Path | None) -> tuple[str, LabelledPoses] | coco.CocoLabels:
    check_not_a_stub(path)
    if path.suffix.lower() == SUFFIX:
        return sleap.read(path, images)
    if not is_json(path):
        return deeplabcut.read(path, images)
    document = read_json(path)
    if coco.fits(document):
        return coco.read(path, document, images)
    if mars.fits(document):
        return mars.read(path, document, images)
    raise ZooError(f"{path} has neither COCO's 'images' and 'annotations' nor MARS's 'ann_label'. Name {KINDS}.")
