"""From --data and its options to a scorer of the kind that a model needs."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from zoo._core.errors import ZooError, abridge
from zoo._core.libraries import require
from zoo._media.video.single_frames import VideoFrame
from zoo._options.groups import DataOptions
from zoo._options.parsing import listed_paths, parse_frames
from zoo.validation.accuracy.boxes import BoxScorer
from zoo.validation.accuracy.classes import ClassScorer
from zoo.validation.accuracy.embeddings import EmbeddingScorer
from zoo.validation.accuracy.labelled import LabelledFrame, coco, masks
from zoo.validation.accuracy.labelled.class_folders import read_classes
from zoo.validation.accuracy.labelled.coco_masks import as_masks
from zoo.validation.accuracy.labelled.images import images_in
from zoo.validation.accuracy.labelled.json_labels import read_json
from zoo.validation.accuracy.labelled.pose_files import is_json, read_poses_and_coco
from zoo.validation.accuracy.labelled.public_names import public_name
from zoo.validation.accuracy.masks import MaskScorer
from zoo.validation.accuracy.pixel_error import WITHIN_PIXELS
from zoo.validation.accuracy.poses import Crop, PoseScorer
from zoo.validation.accuracy.scoring import Scorer

Item = TypeVar("Item")


@dataclass(frozen=True)
class LabelledData:
    """What the user said about the labels. Which reader they need depends on the model."""

    paths: Sequence[Path]
    images: Path | None
    frames: slice
    only: Sequence[str]
    crop: Crop
    within: float
    bit_depth: int | None

    @classmethod
    def parse(cls, options: DataOptions, bit_depth: int | None, within: float = WITHIN_PIXELS) -> LabelledData:
        paths, only = listed_paths(options["data"]), options["only"] or ()
        images = Path(options["pictures"]).expanduser() if options["pictures"] else None
        for path in filter(None, [*paths, images]):
            if not path.exists():
                raise ZooError(f"{path} does not exist.")
        if not 0 < within < math.inf:
            raise ZooError(f"--within is a distance in pixels above 0, and not {within}.")
        names = [name.strip() for name in (only.split(",") if isinstance(only, str) else only) if name.strip()]
        return cls(paths, images, parse_frames(options["frames"]), names, _crop(options["margin"]), within, bit_depth)

    @property
    def name(self) -> str:
        """Without the folders above, since it goes into releases."""
        name = abridge([public_name(path) for path in self.paths])
        ends = ["" if end is None else end for end in (self.frames.start, self.frames.stop)]
        return name if self.frames == slice(None) else f"{name} [{ends[0]}:{ends[1]}]"

    def scorer(self, finds: str) -> Scorer:
        if finds == "poses":
            return self._pose_scorer()
        if len(self.paths) > 1 and finds != "embeddings":
            raise ZooError("Only labelled poses, and images for embeddings, can be joined. Give one --data.")
        if self.crop != "unset":
            raise ZooError(f"--margin is for pose models, and this one finds {finds}.")
        if finds == "boxes":
            return self._box_scorer()
        if finds == "masks":
            return self._mask_scorer()
        if self.only or self.images:
            kind = "is a classifier" if finds == "labels" else "gives embeddings"
            raise ZooError(f"--only and --pictures are for labelled boxes, masks and poses, and this model {kind}.")
        if finds == "embeddings":
            if not (images := list(dict.fromkeys(images_in(*self.paths)))):
                raise ZooError(f"{abridge(list(map(str, self.paths)))} holds no images to compare embeddings on.")
            return EmbeddingScorer(self.name, self.chosen(images))
        classes = read_classes(self.paths[0])
        return ClassScorer(self.name, classes._replace(images=self.chosen(classes.images)))

    def chosen(self, items: Sequence[Item]) -> list[Item]:
        """Those that --frames names."""
        self.check_frames(len(items))
        return list(items[self.frames])

    def check_frames(self, count: int) -> None:
        ends = [abs(end) for end in (self.frames.start, self.frames.stop) if end is not None]
        if not range(count)[self.frames] or max(ends, default=0) > count:
            raise ZooError(f"--frames must name some of the {count} that there are, such as 0:{count}.")

    def _box_scorer(self) -> Scorer:
        require("pycocotools")
        path = self.paths[0]
        file = coco.file_in(path, "instances") if path.is_dir() else path
        if not file or not is_json(file) or not coco.fits(document := read_json(file)):
            raise ZooError(
                f"A detector needs boxes in COCO's JSON format, and {path} has none. "
                "To measure it on labelled poses, evaluate the pipeline that it is part of."
            )
        labels = coco.read(file, document, self.images)
        return BoxScorer(self.name, dataclasses.replace(labels, images=tuple(self.chosen(labels.images))), self.only)

    def _mask_scorer(self) -> Scorer:
        path = self.paths[0]
        folder = masks.mask_folder(path) if path.is_dir() else None
        file = None if folder else coco.file_in(path, "instances") if path.is_dir() else path
        if file and is_json(file) and coco.fits(document := read_json(file)):
            require("pycocotools")
            labelled = as_masks(coco.read(file, document, self.images), self.only)
        elif path.is_dir():
            labelled = masks.read_masks(folder or path, self.images)
        else:
            raise ZooError(f"{path} holds no masks. A segmenter needs {masks.LAYOUT}.")
        return MaskScorer(self.name, labelled._replace(masks=self.chosen(labelled.masks)), self.only)

    def _chosen_poses(self, frames: Sequence[LabelledFrame]) -> list[LabelledFrame]:
        """The frames of one video keep their own numbers, as in a tracking result."""
        images = [frame.image for frame in frames if isinstance(frame.image, VideoFrame)]
        if len(images) < len(frames) or len({image.parent for image in images}) > 1:
            return self.chosen(frames)
        asked = range(max(image.number for image in images) + 1)[self.frames]
        if not (chosen := [frame for frame, image in zip(frames, images, strict=True) if image.number in asked]):
            raise ZooError(f"--frames holds none of the labelled ones, from {images[0].number} to {images[-1].number}.")
        return chosen

    def _pose_scorer(self) -> Scorer:
        poses, whole = read_poses_and_coco(self.paths, self.images)
        if whole:
            require("pycocotools")
            whole = dataclasses.replace(whole, images=tuple(self.chosen(whole.images)))
            kept = {each.image for each in whole.images}
            frames = [frame for frame in poses.frames if frame.image in kept]
            if not frames:
                raise ZooError("The images that --frames names have no labelled keypoint. Choose others.")
        else:
            frames = self._chosen_poses(poses.frames)
        return PoseScorer(
            self.name,
            dataclasses.replace(poses, frames=tuple(frames)),
            whole,
            only=self.only,
            within=self.within,
            crop=self.crop,
            bit_depth=self.bit_depth,
        )


def _crop(given: str | float | None) -> Crop:
    if given is None:
        return "unset"
    if (text := str(given).strip().lower().removesuffix("px").strip()) == "none":
        return None
    if not re.fullmatch(r"\d{1,5}(\.\d+)?", text):
        raise ZooError(f"--margin takes a margin in pixels, such as 20, or 'none' for whole images; not '{given}'.")
    return float(text)
