"""What a run learns from and is judged on: people's labels, or footage that a teacher has yet to label."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, abridge
from zoo._core.records import Array, Progress
from zoo._inference.runner import Settings
from zoo._media.video.finding import is_video_file
from zoo._media.video.single_frames import Still, file_of, still_hash
from zoo._pose.pipeline.loading import open_pipeline
from zoo._pose.pipeline.pipeline_file import models_hash, read_pipeline
from zoo._pose.training import anatomy, held_out, teacher
from zoo._pose.training.examples import frame_pixels
from zoo._pose.training.folder import MODEL_LABELLED, TrainingFolder
from zoo._pose.training.footage import Footage
from zoo._pose.training.vetting import vetted
from zoo.validation.accuracy.labelled import LabelledPoses, read_poses

LEAST_FRAMES = 10
_VIDEO_ADVICE = "To learn from videos without labels, give --teacher PIPELINE."


@dataclass(frozen=True)
class Splits:
    training: LabelledPoses
    held: LabelledPoses | None
    """Of the same data."""
    test: LabelledPoses | None
    model_labelled: bool
    """Any of the frames that are trained on."""
    is_taught: bool
    """A teacher labelled them all."""
    notes: list[str]


class Dataset:
    """Making one checks all that can be checked without a network."""

    def __init__(
        self,
        data: Sequence[Path],
        test: Sequence[Path],
        teacher_path: Path | None,
        out: Path,
        bit_depth: int | None,
        identity: bool = False,
    ) -> None:
        """`identity` says that the animals' looks tell them apart, whatever the labels say."""
        self._test = read_poses(test) if test else None
        _check_images(self._test, bit_depth)
        self._test_hashes = {still_hash(frame.image) for frame in self._test.frames} if self._test else set()
        self._teacher = read_pipeline(teacher_path) if teacher_path else None
        self.files = [*data, *test, *_image_files(self._test)]
        """What it reads."""
        self.identity: dict[str, Any] = {"test": self._test and _fingerprint(self._test), "teacher": None}
        if self._teacher:
            if identity:
                raise ZooError("The teacher says whether its animals are told apart. Leave out --identity.")
            self._footage = Footage(data, bit_depth, self._test_hashes, out)
            self.files += self._teacher.models
            self.identity["data"] = self._footage.identity()
            self.identity["teacher"] = [self._teacher.without_paths(), models_hash(self._teacher)]
            self._note_recipe(len(self._teacher.animals))
            return
        if videos := [path for path in data if is_video_file(path)]:
            raise ZooError(f"{videos[0]} is a video, and has no labels. {_VIDEO_ADVICE}")
        labels = read_poses(data)
        if identity:
            labels = _with_identities(labels)
        self.files += _image_files(labels)
        self._splits = self._divided(labels, any(MODEL_LABELLED in f.image.parent.parts for f in labels.frames))
        _check_images(self._splits.held, bit_depth)
        self.identity["data"] = _fingerprint(labels)
        self._note_recipe(len(labels.animals))

    def _note_recipe(self, animals: int) -> None:
        """Several animals were once trained with other maps, and such a run cannot be gone on with."""
        if animals > 1:
            self.identity["recipe"] = 2

    def splits(
        self, folder: TrainingFolder, settings: Settings, has_time: Callable[[], bool], progress: Progress
    ) -> Splits:
        if self._teacher is None:
            return self._splits
        if not folder.model_labelled.exists():
            loaded = open_pipeline(self._teacher, settings, may_tune=True, progress=progress)
            if self._test:
                # Refuse before the long work.
                held_out.in_order_of(self._test, loaded.animals, loaded.parts, self._teacher.has_identities)
            teacher.label(loaded, self._footage, scratch := folder.scratch(MODEL_LABELLED), has_time, progress)
            self._divided(read_poses(scratch), True)
            scratch.rename(folder.new / MODEL_LABELLED)
            folder.publish()
        splits = self._divided(read_poses(folder.model_labelled), True)
        splits.notes.extend(self._footage.notes)
        return splits

    def _divided(self, labels: LabelledPoses, is_taught: bool) -> Splits:
        notes, held, last = list(labels.notes), None, labels.frames[-1].origin
        if self._test:
            keys = {key for frame in self._test.frames for key in _frame_keys(frame.image)}
            unseen = tuple(
                frame
                for frame in labels.frames
                if still_hash(frame.image) not in self._test_hashes and keys.isdisjoint(_frame_keys(frame.image, True))
            )
            if len(unseen) < len(labels.frames):
                notes.append(f"{len(labels.frames) - len(unseen)} images are in --test too, and were not trained on.")
            labels = replace(labels, frames=unseen)
        labels = vetted(labels, notes)
        if len(labels.frames) < LEAST_FRAMES:
            raise ZooError(
                f"Too few frames: {len(labels.frames)} can be trained on (the last is {last}), and it takes "
                f"{LEAST_FRAMES}. {'Give more videos' if self._teacher else 'Label more'}: 50 to 200 are usual."
            )
        labels = _without_unlabelled_animals(labels, notes)
        if labels.has_identities is None and len(labels.animals) > 1:
            notes.append(
                f"The labels do not say that {abridge(labels.animals)} look different, so they get neutral names. "
                "If any frame shows which is which, as with a black and a white mouse, give --identity."
            )
        if self._teacher or not self._test:
            labels, held = held_out.split(labels)
        unlabelled: Array = np.isnan([frame.points for frame in labels.frames])
        for index, animal in enumerate(labels.animals):
            if unlabelled[:, index].all() and labels.has_identities:
                raise ZooError(f"'{animal}' is labelled only in the last frames, which are held out. Label it in more.")
        if never_seen := [labels.parts[index] for index in np.flatnonzero(unlabelled.all(axis=(0, 1, 3)))]:
            notes.append(f"No training frame has a label for {abridge(never_seen)}: the outputs there mean nothing.")
        test = self._test and held_out.in_order_of(
            _without_unlabelled_animals(self._test, []), labels.animals, labels.parts, bool(labels.has_identities)
        )
        predicted = sum(frame.scores is not None for frame in labels.frames)
        if predicted and (by_people := sum(frame.has_persons_label for frame in labels.frames)):
            notes.append(f"People labelled or corrected {by_people} of these frames, and a model labelled the others.")
        return Splits(labels, held, test, is_taught or predicted > 0, is_taught, notes)


def _with_identities(labels: LabelledPoses) -> LabelledPoses:
    if labels.has_identities is False:
        raise ZooError(
            "--identity needs labels in which each animal has one name throughout: in SLEAP one track for each, with "
            "a name other than track_0 or animal 1, and in DeepLabCut a config.yaml without `identity: false`."
        )
    return replace(labels, has_identities=True)


def _frame_keys(image: Still, is_sought: bool = False) -> list[tuple[str, int, bool]]:
    """A package's copy of a frame is known only by its video's name. Two videos are told apart by their hashes."""
    if isinstance(image, Path):
        return []
    if name := image.source.copied_from:
        return [(name, image.number, True), *([(name, image.number, False)] if is_sought else [])]
    return [(image.parent.name, image.number, is_sought)]


def _image_files(labels: LabelledPoses | None) -> list[Path]:
    return list(dict.fromkeys(file_of(frame.image) for frame in (labels.frames if labels else ())))


def _check_images(labels: LabelledPoses | None, bit_depth: int | None) -> None:
    """Held-out images are needed last, and a damaged one should not wait until the time is spent."""
    for frame in labels.frames if labels else ():
        frame_pixels(frame, bit_depth)


def _without_unlabelled_animals(labels: LabelledPoses, notes: list[str]) -> LabelledPoses:
    seen = anatomy.is_labelled(np.array([frame.points for frame in labels.frames])).any(axis=0)
    if seen.all():
        return labels
    names = np.array(labels.animals)
    notes.append(f"Left out, as never labelled: {abridge(names[~seen].tolist())}.")
    frames = tuple(
        replace(frame, points=frame.points[seen], scores=None if frame.scores is None else frame.scores[seen])
        for frame in labels.frames
    )
    return replace(labels, animals=tuple(names[seen].tolist()), frames=frames)


def _fingerprint(labels: LabelledPoses) -> str:
    """The same wherever the project lies, and however its table was saved."""
    frames = [(still_hash(frame.image), frame.points.round(3).tolist()) for frame in labels.frames]
    content: list[object] = [labels.parts, labels.animals, labels.skeleton, labels.has_identities, frames]
    content += [frame.scores.round(3).tolist() for frame in labels.frames if frame.scores is not None]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
