"""Loading the networks of a pipeline."""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.files import content_hash
from zoo._core.records import Array, Progress
from zoo._inference.runner import Runner, Settings
from zoo._pose.pipeline.detectors import Detector, Locator, LocatorChannels, WholeFrame, box_detector
from zoo._pose.pipeline.kinds import AnimalSlot, Posed, kinds_of
from zoo._pose.pipeline.mars_geometry import FIRST_BOX
from zoo._pose.pipeline.networks import MARS_SCALING, Network, Scaling
from zoo._pose.pipeline.ownership import kept_apart
from zoo._pose.pipeline.pipeline_file import Animal, Pipeline, read_pipeline
from zoo._pose.pipeline.pose_models import CentredPose, MarsPose, PoseModel
from zoo._store.opening_builds import open_for_use
from zoo.converters.formats.detection import identify


class Estimates(NamedTuple):
    keypoints: Array
    """[images, animals, parts, (x, y)] in pixels."""
    scores: Array
    """[images, animals, parts]"""
    boxes: Array
    """[images, animals, (xmin, ymin, xmax, ymax)] in pixels: what the pose model saw."""
    box_scores: Array
    """[images, animals]. 0 where the detector found nothing, and the keypoints then mean nothing."""


@dataclass(frozen=True)
class LoadedPipeline:
    """For `zoo track`, for a teacher, and for evaluate: see `open_pipeline` and `estimate`. Threads may share it."""

    description: Pipeline
    slots: Sequence[AnimalSlot]
    """One for each animal."""
    pose: PoseModel
    notes: Sequence[str] = ()

    @property
    def animals(self) -> list[str]:
        return [animal.name for animal in self.description.animals]

    @property
    def parts(self) -> list[str]:
        """Numbers, where neither the pipeline file nor the pose model names them."""
        return list(self.description.parts or self.pose.labels or map(str, range(self.pose.channels or 0)))

    @property
    def edges(self) -> list[tuple[int, int]]:
        return [(self.parts.index(start), self.parts.index(end)) for start, end in self.description.skeleton]

    @property
    def networks(self) -> list[Network]:
        """Each animal's detector, then the pose model."""
        return [*(slot.detector for slot in self.slots if isinstance(slot.detector, Network)), self.pose]

    @property
    def untrained_notes(self) -> list[str]:
        return [f"{each.path} is untrained: its outputs mean nothing." for each in self.networks if not each.is_trained]

    @functools.cached_property
    def hashes(self) -> list[str]:
        artifacts = [identify(network.path) for network in self.networks]
        return [content_hash(kind.source_files(path)) for kind, path in artifacts]

    @property
    def has_mars_models(self) -> bool:
        return self.description.pose.geometry == "mars" and any(each.is_scaled_as_in_mars for each in self.networks)

    def red_first(self) -> LoadedPipeline:
        """For a colour JPEG .seq, which MARS decodes with Pillow and not with OpenCV."""
        own: dict[Any, Any] = {each: each.red_first() for each in self.networks if each.is_scaled_as_in_mars}
        slots = [slot._replace(detector=own.get(slot.detector, slot.detector)) for slot in self.slots]
        changed = copy.copy(self)
        vars(changed).update(slots=slots, pose=own.get(self.pose, self.pose), hashes=self.hashes)
        return changed

    def crops(self, image: Array) -> list[Array]:
        """Return what the pose model sees of each animal that is found."""
        detections = {detector: detector.detect([image])[0] for detector in {each.detector for each in self.slots}}
        found = filter(None, (detections[slot.detector][slot.row] for slot in self.slots))
        return [self.pose.crop(image, self.pose.window(box, image)) for box, _ in found]

    def estimate(self, images: Sequence[Array]) -> Estimates:
        """Run everything on one or more RGB uint8 images of any sizes. No image's result depends on another."""
        detections = {detector: detector.detect(images) for detector in {slot.detector for slot in self.slots}}
        found: list[dict[int, Posed]] = [{} for _ in images]
        for kind in kinds_of(self.slots):
            for own, posed in zip(found, kind.poses(self.pose, images, detections), strict=True):
                own |= zip(kind.animals, posed, strict=False)
        for own, image in zip(found, images, strict=True):
            own |= zip(list(own), kept_apart(list(own.values()), image), strict=True)

        def estimates(animal: int, posed: Posed | None, image: Array) -> tuple[Array, Array, Array, float]:
            posed = posed or self.slots[animal].missed(self.pose, np.array(FIRST_BOX), image)
            box = posed.window.clip(0, 1) * (image.shape[1::-1] * 2)
            return posed.points, posed.scores, box, posed.found[1] if posed.found else 0.0

        rows = [
            zip(*(estimates(animal, own.get(animal), image) for animal in range(len(self.slots))), strict=True)
            for own, image in zip(found, images, strict=True)
        ]
        return Estimates(*map(np.array, zip(*rows, strict=True)))


def open_pipeline(
    source: Path | Pipeline,
    settings: Settings | None = None,
    may_tune: bool = False,
    parallel: bool = False,
    progress: Progress | None = None,
    scaling: Scaling | None = None,
    defined_by_file: Collection[Path] | None = None,
) -> LoadedPipeline:
    """Open a pipeline file or its folder, for evaluate and the rest. The next four arguments are `open_for_use`'s.

    `scaling` is for the models that do not say theirs. Version 1 of the file defines that of the models that it names
    as MARS's. Those are all, unless `defined_by_file` lists them.
    """
    pipeline = read_pipeline(source) if isinstance(source, Path) else source
    named = pipeline.models if defined_by_file is None else defined_by_file
    of_version_1 = named if pipeline.format_version == 1 and scaling is None else ()

    def opened(path: Path) -> tuple[Runner, Path, Scaling | None]:
        if progress:
            progress(f"Loading {path.name}")
        runner, artifact = open_for_use(path, settings or Settings(), may_tune, parallel)
        return runner, artifact, MARS_SCALING if path in of_version_1 else scaling

    rows: dict[str, tuple[Detector, int]] = {}
    for path in dict.fromkeys(animal.detector for animal in pipeline.animals):
        served = [animal for animal in pipeline.animals if animal.detector == path]
        detector = _detector(*opened(path), served) if path else WholeFrame()
        rows |= {animal.name: (detector, row) for row, animal in enumerate(served)}
    model = opened(pipeline.pose.model)
    margin = pipeline.pose.margin if pipeline.animals[0].detector else None
    pose = MarsPose(*model) if pipeline.pose.geometry == "mars" else CentredPose(*model, margin)
    slots = [
        AnimalSlot(*rows[animal.name], kind, _maps_of(animal, len(pipeline.parts), pose))
        for animal, kind in zip(pipeline.animals, pipeline.kinds, strict=True)
    ]
    loaded = LoadedPipeline(pipeline, slots, pose)
    if not scaling and (names := dict.fromkeys(each.path.name for each in loaded.networks if not each.states_scaling)):
        note = f"{', '.join(names)}: scaled as in MARS ({MARS_SCALING}), which version 1 of the pipeline file defines."
        return LoadedPipeline(pipeline, slots, pose, [note])
    return loaded


def _maps_of(animal: Animal, parts: int, pose: PoseModel) -> slice:
    if animal.pose_channel is None:
        if parts and pose.channels and parts != pose.channels:
            raise ZooError(f"The pipeline file lists {parts} parts, and {pose.path} gives {pose.channels}.")
        return slice(None)
    if pose.channels and animal.pose_channel + parts > pose.channels:
        raise ZooError(
            f"{pose.path} gives {pose.channels} maps, too few for the {parts} parts of '{animal.name}' "
            f"from `pose_channel` {animal.pose_channel} on."
        )
    return slice(animal.pose_channel, animal.pose_channel + parts)


def _detector(runner: Runner, path: Path, scaling: Scaling | None, animals: Sequence[Animal]) -> Detector:
    channels = [LocatorChannels(a.channel, a.size, a.size_channel) for a in animals if a.channel is not None and a.size]
    if len(channels) == len(animals):
        return Locator(runner, path, scaling, channels)
    return box_detector(runner, path, scaling, [animal.label for animal in animals])
