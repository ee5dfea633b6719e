"""Reading a finished tracking result: zoo's, MARS's, SLEAP's, or the table of DeepLabCut or Lightning Pose."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, abridge
from zoo._core.files import check_not_a_stub, file_hash
from zoo._core.records import Array
from zoo._core.text import unescape_formula
from zoo._pose.tracking.outputs.layouts import MARS_TOP_PARTS
from zoo._pose.tracking.outputs.long_json import LongJson
from zoo._pose.tracking.outputs.tables import RESULT_VERSION
from zoo.validation.accuracy.labelled.json_labels import entry
from zoo.validation.accuracy.labelled.keypoint_table import KeypointTable
from zoo.validation.accuracy.labelled.pose_files import is_json
from zoo.validation.accuracy.labelled.sleap_instances import SUFFIX
from zoo.validation.accuracy.labelled_tracks import read_sleap_tracks
from zoo.validation.accuracy.spool import BLOCK_ROWS, Spool
from zoo.validation.accuracy.tracks import Tracks

_KINDS = (
    "Name the .json of `zoo track` or of MARS, a .slp, or the CSV of DeepLabCut. To evaluate a model, give --data PATH."
)
_RESULTS, _TABLES = "*_pose*.json", (".csv", ".tsv", ".txt")
_OPENING = re.compile(rb'[^{]{0,8}\{\s*"(zoo|keypoints|scores|bbox|bscores)"')
_OWN_HEADER = b"frame,mouse,part,"
_NO_BOX = 0.00011
"""Without a box, the first zoo gave a score of 0. MARS gives 0.0001 before its first box, and later the last one's."""


def is_tracking_result(path: Path) -> bool:
    """As against a model, which may be a folder or a JSON file too."""
    if path.is_dir():
        return any(map(is_tracking_result, path.glob(_RESULTS)))
    return path.suffix.lower() in (SUFFIX, *_TABLES) or (
        path.is_file() and bool(_OPENING.match(check_not_a_stub(path)))
    )


def read_tracks(path: Path, video_name: str | None = None) -> Tracks:
    """`video_name` chooses among the videos of a SLEAP file."""
    if not path.exists():
        raise ZooError(f"{path} does not exist.")
    if path.is_dir():
        inside = sorted(path.glob(_RESULTS))
        if len(inside) != 1:
            found = f"several tracking results ({abridge([file.name for file in inside])})" if inside else "no result"
            raise ZooError(f"{path} holds {found}. {_KINDS}")
        path = inside[0]
    head = check_not_a_stub(path)
    if path.suffix.lower() == SUFFIX:
        return read_sleap_tracks(path, video_name)
    if is_json(path):
        return _from_json(path)
    if head.startswith(_OWN_HEADER) and (main := path.with_suffix(".json")).is_file():
        return _from_json(main, stands_for=path)
    if path.suffix.lower() not in _TABLES or head.startswith(_OWN_HEADER):
        raise ZooError(f"{path} is not a tracking result that zoo can compare. {_KINDS}")
    return _from_table(path)


def _from_table(path: Path) -> Tracks:
    table = KeypointTable(path)
    first: int | None = None

    def points() -> Iterator[Array]:
        nonlocal first
        count = 0
        for block in table.blocks(BLOCK_ROWS):
            for name, origin in zip(block.names, block.origins, strict=True):
                if first is None:
                    first = int(name) if name.isdecimal() else 0
                if name != str(first + count):
                    raise ZooError(
                        f"{origin} is of '{name}', and not of frame {first + count}. "
                        "A result has a row for each, in order."
                    )
                count += 1
            yield block.points

    spool = Spool(points())
    if first is None:
        raise ZooError(f"{path} has no frames. {_KINDS}")
    return Tracks(path, file_hash(path), spool, _names(table.parts), table.animals, first_frame=first)


def _from_json(path: Path, stands_for: Path | None = None) -> Tracks:
    document = LongJson(path)
    if "keypoints" not in document.arrays:
        raise ZooError(f"{path} is not a tracking result: it has no 'keypoints'. {_KINDS}")
    with entry(str(path)):
        about = document.values.get("zoo", {})
        if (version := about.get("format_version", RESULT_VERSION)) > RESULT_VERSION:
            raise ZooError(
                f"{path} has format version {version}, and this zoo reads up to {RESULT_VERSION}. Upgrade zoo."
            )
        table = path.with_suffix(".csv")
        has_table = table.is_file() and file_hash(table) == about.get("files", {}).get("csv")
        if stands_for and not has_table:
            raise ZooError(f"{stands_for} is not as zoo wrote it. Name {path}, which holds the whole result.")
        points = Spool(_found_points(document))
        if len(points.shape) != 4 or 0 in points.shape:
            raise ValueError("'keypoints' is empty")
        _, animal_count, part_count, _ = points.shape
        pipeline: dict[str, Any] = about.get("pipeline", {})
        parts = about.get("parts") or pipeline.get("parts") or (_parts_in(table, part_count) if has_table else ())
        animals = about.get("animals") or [animal["name"] for animal in pipeline.get("animals", ())]
        if len(parts) not in (0, part_count) or len(animals) not in (0, animal_count):
            raise ValueError("it names other numbers of parts or animals than 'keypoints' has")
        is_mars_top = path.name.endswith("_pose_top_v1_8.json") and part_count == len(MARS_TOP_PARTS)
        return Tracks(
            path,
            file_hash(path),
            points,
            _names(parts),
            # Without names, they have those of `zoo track --detector`, so two such results pair in their order.
            tuple(map(str, animals)) or tuple(f"mouse {n}" for n in range(animal_count)),
            about.get("video_sha256"),
            int(about.get("first_frame", 0)),
            MARS_TOP_PARTS if is_mars_top else (),
            about.get("video"),
            not about.get("look_alikes"),
            [each["frames"] for each in about.get("possible_swaps") or ()],
        )


def _found_points(document: LongJson) -> Iterator[Array]:
    """Yield [frames, animals, parts, (x, y)], with NaN for each animal that the file says was not found."""
    keys = ["keypoints", *[key for key in ("found", "bscores") if key in document.arrays][:1]]
    frames = zip(*map(document.items, keys), strict=True)
    while block := list(itertools.islice(frames, BLOCK_ROWS)):
        points, *found = (np.array(column, float) for column in zip(*block, strict=True))
        if points.ndim != 4 or points.shape[2] != 2:
            raise ValueError("'keypoints' must be [frame][animal][x or y][part]")
        if found:
            points[found[0].reshape(points.shape[:2]) < _NO_BOX] = np.nan
        yield points.swapaxes(2, 3)


def _parts_in(table: Path, count: int) -> list[str]:
    with table.open(encoding="utf-8", newline="") as file:
        return [unescape_formula(row["part"]) for row in itertools.islice(csv.DictReader(file), count)]


def _names(parts: Sequence[object]) -> tuple[str, ...]:
    """A model without labels leaves the numbers of its parts, which name nothing."""
    names = tuple(map(str, parts))
    return () if names == tuple(map(str, range(len(names)))) else names
