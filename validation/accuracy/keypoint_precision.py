"""COCO's average precision of keypoints, by their similarity to the labels (OKS)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import resources

import numpy as np

from zoo._core.libraries import library
from zoo._core.records import Array
from zoo._media.video.single_frames import Still
from zoo.validation.accuracy.average_precision import AveragePrecision, Entry
from zoo.validation.accuracy.labelled.coco import Annotation, CocoLabels
from zoo.validation.accuracy.labelled.poses import spelling_key

_OTHER_SIGMA = 0.072  # The median of those of COCO's 17 parts.
_NOWHERE = -1e4  # For a part that a pose lacks.


class KeypointPrecision:
    def __init__(self, labels: CocoLabels, parts: Sequence[str]) -> None:
        self._images = [each.image for each in labels.images]
        self._categories = {spelling_key(each.name): each.id for each in labels.categories if each.parts}
        self._truth = [
            _label(place, annotation, parts)
            for place, each in enumerate(labels.images)
            for annotation in each.annotations
            if annotation.category.parts
        ]
        people = resources.files("zoo.manifests").joinpath("labels", "coco_keypoints.txt").read_text("utf-8")
        known = library("pycocotools.cocoeval").Params("keypoints").kpt_oks_sigmas
        sigmas = dict(zip(map(spelling_key, people.splitlines()), known, strict=True))
        self.is_of_people = any(set(map(spelling_key, each.parts)) == set(sigmas) for each in labels.categories)
        self._sigmas = np.array([sigmas.get(spelling_key(part), _OTHER_SIGMA) for part in parts])
        self.notes = []
        if not self.is_of_people:
            self._sigmas[:] = _OTHER_SIGMA
            self.notes.append(
                f"These are not COCO's 17 parts of a person, so AP takes a sigma of {_OTHER_SIGMA} for each."
            )

    def of(self, found: Mapping[Still, tuple[Array, Array]], animals: Sequence[str]) -> AveragePrecision:
        """`found` has each image's poses and their scores. `animals` names those poses, if they have names."""
        categories = [self._categories.get(spelling_key(name)) for name in animals]
        truth, ids = self._truth, list(self._categories.values())
        if not categories or None in categories:  # The model does not tell the categories apart, so AP does not.
            truth, ids, categories = [label | {"category_id": 1} for label in truth], [1], []
        results = [
            {
                "image_id": place,
                "category_id": categories[number] if categories else 1,
                "keypoints": [value for x, y in np.nan_to_num(pose, nan=_NOWHERE).tolist() for value in (x, y, 1)],
                "score": float(score),
            }
            for place, image in enumerate(self._images)
            for number, (pose, score) in enumerate(zip(*found.get(image, ((), ())), strict=True))
            if not np.isnan(pose).all()
        ]
        return AveragePrecision(truth, results, len(self._images), ids, self._sigmas)


def _label(place: int, annotation: Annotation, parts: Sequence[str]) -> Entry:
    own = dict(zip(annotation.category.parts, annotation.keypoints.tolist(), strict=False))
    keypoints = [own.get(part, [0, 0, 0]) for part in parts]
    return annotation.as_entry(place) | {
        "keypoints": [value for point in keypoints for value in point],
        "num_keypoints": sum(point[2] > 0 for point in keypoints),
    }
