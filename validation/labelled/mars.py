"""MARS's processed_keypoints.json: a list of frames, with each animal's points as shares of the picture."""

from __future__ import annotations

import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.validation.labelled.json_labels import entry
from zoo.validation.labelled.pictures import PictureFinder, picture_size
from zoo.validation.labelled.poses import LabelledFrame, LabelledPoses, check_parts, check_spellings, left_out


def fits(document: Any) -> bool:
    return isinstance(document, list) and any(isinstance(frame, dict) and "ann_label" in frame for frame in document)


def read(path: Path, document: list[Any], pictures: Path | None) -> tuple[str, LabelledPoses]:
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
    finder = PictureFinder(names, [pictures] if pictures else [folder, folder / "raw_images", folder.parent])
    frames, unlabelled = [], []
    for record, name, origin in zip(document, names, origins, strict=True):
        shares = np.full((len(animals), len(parts), 2), np.nan)
        with entry(origin):
            order = _order_of(_parts(record), parts, origin)
            for index, animal in enumerate(animals):
                if not record.get(f"ann_{animal}"):
                    continue
                y_then_x = np.array(record[f"ann_{animal}"]["med"], float)
                if y_then_x.shape != (2, len(parts)):
                    raise ValueError(f"'med' of '{animal}' must be {len(parts)} y values and {len(parts)} x values")
                shares[index] = y_then_x[::-1].T[order]
        shares[np.isnan(shares).any(axis=2)] = np.nan
        if np.isnan(shares).all():
            unlabelled.append(origin)
            continue
        picture = finder.find(name, origin)
        size = picture_size(picture, origin)
        frames.append(LabelledFrame(picture, size, shares * size, origin))
    return origins[0], LabelledPoses(parts, tuple(animals), (), tuple(frames), notes=left_out(path, unlabelled))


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
