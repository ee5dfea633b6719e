"""The pixel error of a pose model or a pipeline, and on COCO's labels its keypoint AP too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from zoo._core.errors import ZooError, abridge
from zoo._core.records import Array
from zoo._media.video.single_frames import Still, read_still
from zoo.validation.accuracy import pairing
from zoo.validation.accuracy.keypoint_figures import keypoint_figures, note_on_corrections, note_on_missed, worst_frames
from zoo.validation.accuracy.keypoint_precision import KeypointPrecision
from zoo.validation.accuracy.labelled import LabelledFrame, LabelledPoses
from zoo.validation.accuracy.labelled.coco import CocoLabels
from zoo.validation.accuracy.labelled.poses import chosen_names
from zoo.validation.accuracy.labelled.public_names import public_name
from zoo.validation.accuracy.pixel_error import distances, pixel_error
from zoo.validation.accuracy.results import MODEL_LABELLED_NOTE, Data
from zoo.validation.accuracy.scoring import WITH_LABELS, Mistake, Model, Prediction, Score, fingerprint

Crop = float | Literal["unset"] | None
"""The margin of crops around the labels. None gives a model whole images."""

_MOST_POSES = 20  # As many as COCO's AP counts.
_GUESSING = 0.5  # The median error of a guess, as a share of an animal's length.
_ON_CROPS = (
    "It saw crops that were cut around the labels, with {:g} pixels each way, so the error of finding the "
    "animal is left out. Evaluate a pipeline to include it, or give --margin none for whole images."
)


class PredictedPoses(NamedTuple):
    """The poses of one image."""

    points: Array
    """[poses, parts, (x, y)], with the labels' parts."""
    scores: Array


class PoseScorer:
    def __init__(
        self,
        name: str,
        labels: LabelledPoses,
        coco: CocoLabels | None,
        *,
        only: Sequence[str],
        within: float,
        crop: Crop,
        bit_depth: int | None,
    ) -> None:
        self._labels, self._crop, self._bit_depth, self._within = labels, crop, bit_depth, within
        self._parts = chosen_names(labels.parts, only, "part")
        chosen = [labels.parts.index(part) for part in self._parts]
        self._points = np.stack([frame.points[:, chosen] for frame in labels.frames])
        if np.isnan(self._points).all():
            raise ZooError(f"These images of {name} have no label for {abridge(self._parts)}. Choose others.")
        everyone = np.ones(len(labels.animals), bool)
        self._by_people = np.array(
            [everyone if x.scores is None else np.isnan(x.scores).all(axis=1) for x in labels.frames]
        )
        self._precision = coco and KeypointPrecision(coco, self._parts)
        self.headline = "ap" if self._precision and self._precision.is_of_people else "mean_error"
        # A pose in an image that has no labelled one lowers AP, so those are run too.
        self.images: list[Still] = [each.image for each in (coco.images if coco else labels.frames)]
        points = {frame.image: frame.points.tolist() for frame in labels.frames}
        notes = [*labels.notes, *(self._precision.notes if self._precision else ())]
        if predicted := sum(frame.scores is not None for frame in labels.frames):
            notes.append(MODEL_LABELLED_NOTE.format(predicted, len(labels.frames)))
        if only:
            notes.append(f"Only these parts count: {abridge(self._parts, 20)}.")
        self.data = Data(
            name=name,
            kind="poses",
            sha256=fingerprint(((p, points.get(p)) for p in self.images), labels.animals, self._parts, within),
            pictures=len(self.images),
            within=within,
            notes=tuple(notes),
        )

    def check(self, model: Model) -> None:
        self._margin(model)
        self._order(model)
        if self._is_named(model):
            self._animal_pairs(model)

    def _is_named(self, model: Model) -> bool:
        """Labels that do not say whether their names hold are taken at their word: nearness would hide each swap."""
        return bool(model.animals) and model.has_identities and self._labels.has_identities is not False

    def _margin(self, model: Model) -> float | None:
        if model.animals:  # A pipeline cuts its own crops.
            return None
        if self._crop != "unset":
            return self._crop
        if model.finds_one_pose:
            raise ZooError(
                f"{model.name} does not say whether it takes crops of one animal or whole images. Give --margin "
                "PIXELS, such as 20, for crops that are cut around the labels, or --margin none for whole images."
            )
        return None

    def _order(self, model: Model) -> list[int]:
        place = "under `parts` in its pipeline file" if model.animals else WITH_LABELS
        return pairing.part_order(model.name, model.names, model.count, self._labels.parts, self._parts, place)

    def _animal_pairs(self, model: Model) -> dict[int, int]:
        return pairing.animal_pairs(model.name, model.animals, self._labels.animals)

    def score(self, model: Model) -> Score:
        frames, margin = self._labels.frames, self._margin(model)
        if margin is None:
            images = (
                x if isinstance(x, Path) else Image.fromarray(read_still(x, self._bit_depth)) for x in self.images
            )
            predictions = model.predictions(images, len(self.images), _MOST_POSES)
            found = {image: self._poses(model, x) for image, x in zip(self.images, predictions, strict=True)}
            predicted, notes = self._paired(model, [found[frame.image] for frame in frames])
        else:
            found = dict(zip((frame.image for frame in frames), self._on_crops(model, frames, margin), strict=True))
            predicted = np.stack([each.points for each in found.values()])
            notes = [_ON_CROPS.format(margin)]
        apart = distances(predicted, self._points)
        error = pixel_error([apart], self._parts, self._within)
        score = Score(
            keypoint_figures([apart], error, len(frames)),
            worst=[
                Mistake(frames[n].image, _title(frames[n]), description, self._points[n], predicted[n])
                for n, description in worst_frames([apart], self._parts)
            ],
            notes=notes + note_on_corrections([apart], self._by_people) + note_on_missed(error),
            is_chance=error.median is None or error.median > _GUESSING * _length(frames),
            parts=error.parts,
            found=np.isfinite(apart),
            crop_margin=margin,
        )
        if self._precision:
            animals = self._labels.animals if margin is not None else model.animals
            precision = self._precision.of(found, animals)
            score.figures, score.coco = precision.figures() | score.figures, precision.summary
        return score

    def _poses(self, model: Model, prediction: Prediction) -> PredictedPoses:
        poses = prediction["poses"]
        if poses and len(poses[0]["keypoints"]) != model.count:  # Its outputs' shapes did not tell.
            model = replace(model, count=len(poses[0]["keypoints"]))
        order = self._order(model)
        points = [[[pose["keypoints"][part][axis] for axis in "xy"] for part in order] for pose in poses]
        arranged = np.array(points, float).reshape(len(poses), len(order), 2)
        # A heatmap of NaN has its peak in the corner, and no score.
        scores = np.array([[pose["keypoints"][part]["score"] for part in order] for pose in poses], float)
        arranged[np.isnan(scores).reshape(arranged.shape[:2])] = np.nan
        return PredictedPoses(arranged, np.array([pose["score"] or 0 for pose in poses], float))

    def _paired(self, model: Model, found: Sequence[PredictedPoses]) -> tuple[Array, list[str]]:
        if self._is_named(model):
            predicted, pairs = np.stack([each.points for each in found]), self._animal_pairs(model)
            swapped = pairing.swapped_frames(predicted, self._points, pairs)
            return pairing.arranged(predicted, self._points, pairs), pairing.note_on_swaps(swapped, len(found))
        paired = []
        for each, labelled, frame in zip(found, self._points, self._labels.frames, strict=True):
            # Choosing the nearest among any number of poses would reward a model for guessing often.
            most = len(model.animals) or int(np.sum(~np.isnan(frame.points).all(axis=(1, 2))))
            paired.append(pairing.by_nearness(each.points[np.argsort(-each.scores, kind="stable")[:most]], labelled))
        note = "Its poses are paired with the nearest labelled ones in each image, so swapping them costs nothing."
        return np.stack(paired), [note] if len(self._labels.animals) > 1 else []

    def _on_crops(self, model: Model, frames: Sequence[LabelledFrame], margin: float) -> list[PredictedPoses]:
        found = [
            PredictedPoses(np.full(self._points.shape[1:], np.nan), np.zeros(self._points.shape[1])) for _ in frames
        ]
        places = [
            (each, animal, box)
            for each, frame in zip(found, frames, strict=True)
            for animal, box in _crop_boxes(frame, margin).items()
        ]
        predictions = model.predictions(_crops(frames, margin, self._bit_depth), len(places), 1)
        for (each, animal, box), prediction in zip(places, predictions, strict=True):
            if prediction["poses"]:
                points, scores = self._poses(model, prediction)
                each.points[animal], each.scores[animal] = points[0] + box[0], scores[0]
        return found


def _length(frames: Sequence[LabelledFrame]) -> float:
    """An animal's usual length: the diagonal of its labels. With only one part, a fifth of the image's width."""
    animals = (points[~np.isnan(points[:, 0])] for frame in frames for points in frame.points)
    lengths = [np.hypot(*np.ptp(points, axis=0)) for points in animals if len(points) > 1]
    return float(np.median(lengths)) if lengths else frames[0].size[0] / 5


def _title(frame: LabelledFrame) -> str:
    return f"{public_name(frame.image.parent)}/{frame.image.name}"


def _crop_boxes(frame: LabelledFrame, margin: float) -> dict[int, Array]:
    """For each labelled animal, [(left, top), (right, bottom)] in whole pixels, inside the image."""
    boxes, size = {}, np.array(frame.size)
    for animal, points in enumerate(frame.points):
        if not np.isnan(points).all():
            low = np.rint(np.nanmin(points, axis=0) - margin).clip(0, size - 1)
            boxes[animal] = np.array([low, np.rint(np.nanmax(points, axis=0) + margin).clip(low + 1, size)], int)
    return boxes


def _crops(frames: Sequence[LabelledFrame], margin: float, bit_depth: int | None) -> Iterator[Image.Image]:
    for frame in frames:
        try:
            pixels = read_still(frame.image, bit_depth)
        except ZooError as error:
            raise ZooError(f"{frame.origin}: {error} Replace the image, or remove it with its labels.") from error
        for (left, top), (right, bottom) in _crop_boxes(frame, margin).values():
            yield Image.fromarray(pixels[top:bottom, left:right])
