"""Reading a finished tracking result: zoo's, MARS's, or the table of DeepLabCut or Lightning Pose."""

from __future__ import annotations

import csv
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, abridge
from zoo._core.files import check_not_a_stub, file_hash
from zoo._core.limits import ANNOTATION_BYTES, read_small
from zoo._store.tracks.journal import FORMAT_VERSION
from zoo.validation.accuracy.tracks import Tracks
from zoo.validation.labelled.json_labels import entry, read_json
from zoo.validation.labelled.keypoint_table import parse_table
from zoo.validation.labelled.pose_files import is_json

_KINDS = "Name the .json of `zoo track` or of MARS, or the CSV of DeepLabCut. To evaluate a model, give --data PATH."
_OWN_HEADER = b"frame,mouse,part,"


def read_tracks(path: Path) -> Tracks:
    if not path.exists():
        raise ZooError(f"{path} does not exist.")
    if path.is_dir():
        inside = sorted(path.glob("*_pose*.json"))
        if len(inside) != 1:
            found = f"several tracking results ({abridge([file.name for file in inside])})" if inside else "no result"
            raise ZooError(f"{path} holds {found}. {_KINDS}")
        path = inside[0]
    head = check_not_a_stub(path)
    if is_json(path):
        return _from_json(path)
    if head.startswith(_OWN_HEADER) and (main := path.with_suffix(".json")).is_file():
        return _from_json(main, stands_for=path)
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or head.startswith(_OWN_HEADER):
        raise ZooError(f"{path} is not a tracking result that zoo can compare. {_KINDS}")
    table = parse_table(path, read_small(path, ANNOTATION_BYTES))
    first = int(table.names[0]) if table.names and table.names[0].isdecimal() else 0
    for number, (name, origin) in enumerate(zip(table.names, table.origins, strict=True), first):
        if name != str(number):
            raise ZooError(
                f"{origin} is of '{name}', and not of frame {number}. A result has a row for each, in order."
            )
    return Tracks(path, file_hash(path), table.points, table.parts, table.animals, first_frame=first)


def _from_json(path: Path, stands_for: Path | None = None) -> Tracks:
    document = read_json(path)
    if not isinstance(document, dict) or "keypoints" not in document:
        raise ZooError(f"{path} is not a tracking result: it has no 'keypoints'. {_KINDS}")
    with entry(str(path)):
        about = document.get("zoo", {})
        if (version := about.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ZooError(
                f"{path} has format version {version}, and this zoo reads up to {FORMAT_VERSION}. Upgrade zoo."
            )
        points = np.array(document["keypoints"], float)
        if points.ndim != 4 or points.shape[2] != 2 or not points.size:
            raise ValueError("'keypoints' must be [frame][animal][x or y][part]")
        table = path.with_suffix(".csv")
        has_table = table.is_file() and file_hash(table) == about.get("files", {}).get("csv")
        if stands_for and not has_table:
            raise ZooError(f"{stands_for} is not as zoo wrote it. Name {path}, which holds the whole result.")
        pipeline: dict[str, Any] = about.get("pipeline", {})
        parts = pipeline.get("parts") or (_parts_in(table, points.shape[3]) if has_table else ())
        animals = [animal["name"] for animal in pipeline.get("animals", ())]
        if len(parts) not in (0, points.shape[3]) or len(animals) not in (0, points.shape[1]):
            raise ValueError("it names other numbers of parts or animals than 'keypoints' has")
        return Tracks(
            path,
            file_hash(path),
            points.swapaxes(2, 3),
            tuple(map(str, parts)),
            tuple(map(str, animals)),
            about.get("video_sha256"),
            int(about.get("first_frame", 0)),
        )


def _parts_in(table: Path, count: int) -> list[str]:
    """A model without labels leaves numbers there, which name nothing."""
    with table.open(encoding="utf-8", newline="") as file:
        names = [row["part"] for row in itertools.islice(csv.DictReader(file), count)]
    return [] if all(name.isdecimal() for name in names) else names
