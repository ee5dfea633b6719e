"""MARS's processed_keypoints.json: a list of frames, with each animal's points as shares of the image."""

from __future__ import annotations

import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import Array
from zoo.validation.accuracy.labelled.images import ImageFinder, image_size
from zoo.validation.accuracy.labelled.json_labels import entry
from zoo.validation.accuracy.labelled.missing import without_placeholders
from zoo.validation.accuracy.labelled.poses import LabelledFrame, LabelledPoses, check_parts, check_spellings


def fits(document: Any) -> bool:
    return isinstance(document, list) and any(isinstance(frame, dict) and "ann_label" in frame for frame in document)


def read(path: Path, document: list[Any], images: Path | None) -> tuple[str, LabelledPoses]:
    origins = [f"{path}, entry {number}" for number in range(1, len(document) + 1)]
    names: list[str] = []
    animals: dict[str, None] = {}
    for record, origin in zip(document, origins, strict=True):
        with entry(origin):
            names.append(str(record["image"]))
            animals |= {key[4:]: None for key in record if key.startswith("ann_") and isinstance(record[key], dict)}
        check_spellings(list(animals), "animal", origin)
    with entry(origins[0]):
        parts = tuple(_parts(document[0]))
    check_parts(parts, origins[0])

    folder = path.absolute().parent
    finder = ImageFinder(names, [images] if images else [folder, folder / "raw_images", folder.parent])
    frames = []
    for record, name, origin in zip(document, names, origins, strict=True):
        shares = np.full((len(animals), len(parts), 2), np.nan)
        with entry(origin):
            order = _order_of(_parts(record), parts, origin)
            for index, animal in enumerate(animals):
                if annotation := record.get(f"ann_{animal}"):
                    shares[index] = _points(annotation, len(parts), animal)[order]
        if np.isnan(shares).all():
            continue
        image = finder.find(name, origin)
        size = image_size(image, origin)
        frames.append(LabelledFrame(image, size, shares * size, origin))
    return origins[0], LabelledPoses(parts, tuple(animals), (), tuple(frames), unlabelled=len(document) - len(frames))


def _points(annotation: dict[str, Any], count: int, animal: str) -> Array:
    """`med` is the median of the labellers' clicks, with 0, 0 for each who skipped the part. Those are taken out."""
    y_then_x = np.array(annotation["med"], float)
    if y_then_x.shape != (2, count):
        raise ValueError(f"'med' of '{animal}' must be {count} y values and {count} x values")
    points = without_placeholders(y_then_x[::-1].T)
    clicks = np.array([annotation.get("X", ()), annotation.get("Y", ())], float).T
    if clicks.ndim == 3 and len(clicks) == count:  # [parts, labellers, (x, y)]
        for point, own in zip(points, clicks, strict=True):
            given = own[own.any(axis=1)]
            if 0 < len(given) < len(own) and not np.isnan(point).any():
                point[:] = np.nanmedian(given, axis=0)
    return points


def _parts(record: dict[str, Any]) -> list[str]:
    return [unicodedata.normalize("NFC", str(name)).strip() for name in record["ann_label"]]


def _order_of(listed: list[str], parts: tuple[str, ...], origin: str) -> list[int]:
    if sorted(listed) != sorted(parts):
        check_spellings([*parts, *listed], "part", origin)
        raise ZooError(
            f"{origin} has the parts {', '.join(listed)}, and entry 1 has {', '.join(parts)}. "
            "Give every entry the same parts."
        )
    return [listed.index(part) for part in parts]
