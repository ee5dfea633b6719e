"""pipeline.toml: the animals, what finds each, the pose model, its parts and their skeleton."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from zoo._core.errors import ZooError, unknown
from zoo._core.files import content_hash, replacing
from zoo._core.libraries import library
from zoo._core.limits import read_small
from zoo._core.records import Record
from zoo._core.text import decode_text
from zoo._store.build_folder import BuildFolder, is_build_folder
from zoo._store.manifest import MANIFEST
from zoo.converters.formats.detection import identify

PIPELINE = "pipeline.toml"
FORMAT_VERSION = 2
_MOST_ANIMALS, _MOST_PARTS = 256, 4096

_Name = Annotated[str, Field(min_length=1)]
_Channel = Annotated[int, Field(ge=0, strict=True)]


class _Table(Record):
    model_config = ConfigDict(extra="forbid")  # People edit this file, and a misspelt key must not be ignored.


class Animal(_Table):
    name: _Name
    detector: Path | None = None
    """Without one, the pose model sees the whole frame."""
    label: str | int | None = None
    """For a detector of several classes: the name or the number of this animal's."""
    channel: _Channel | None = None
    """For a heatmap locator: the map whose peak is this animal's centre."""
    size: Annotated[float, Field(gt=0, le=4)] | None = None
    """For a heatmap locator: the side of the animal's box, as a share of the frame's longer side."""
    size_channel: _Channel | None = None
    """The map that holds, at the peak, the logarithm of a factor on `size`."""
    pose_channel: _Channel | None = None
    """For a pose model with maps of its own for each animal: the map of this one's first part."""


class Pose(_Table):
    model: Path
    geometry: Literal["mars", "centred"] = "mars"
    margin: Annotated[float, Field(ge=0.5, le=10)] = 1.25
    """For `centred`: the side of the square crop, over the longer side of the box."""


class Pipeline(_Table):
    format_version: Literal[1, 2] = 1
    """Version 1 says that a model without a card takes MARS's scaling. In version 2, zoo asks."""
    parts: Annotated[tuple[_Name, ...], Field(max_length=_MOST_PARTS)] = ()
    """Without them, the pose model's own labels, or else numbers."""
    skeleton: tuple[tuple[str, str], ...] = ()
    model_labelled: bool = False
    """It learned from another pipeline's predictions, not from people's labels."""
    pose: Pose
    animals: Annotated[tuple[Animal, ...], Field(min_length=1, max_length=_MOST_ANIMALS)]

    @property
    def models(self) -> list[Path]:
        """Each once: the detectors, then the pose model."""
        return list(dict.fromkeys([*(animal.detector for animal in self.animals if animal.detector), self.pose.model]))

    @property
    def has_identities(self) -> bool:
        """False where several animals are detected in the same way, so that only their order tells them apart."""
        return len(set(self.kinds)) == len(self.animals)

    @property
    def kinds(self) -> list[int]:
        """For each animal, the first that is detected in the same way."""
        ways = [(animal.detector, animal.label, animal.channel) for animal in self.animals]
        return [ways.index(way) for way in ways]

    def without_paths(self) -> dict[str, Any]:
        """With the models' hashes, this says whether two pipelines are the same, wherever they lie."""
        paths: Any = {"pose": {"model"}, "animals": {"__all__": {"detector"}}}
        return self.model_dump(mode="json", exclude=paths, exclude_none=True)

    def with_pose_model(self, model: Path) -> Pipeline:
        return self.model_copy(update={"pose": self.pose.model_copy(update={"model": model})})


def models_hash(pipeline: Pipeline) -> str:
    """It changes with any file of the models, and not with those that timing or evaluating adds to a build."""
    return content_hash(file for model in pipeline.models for file in _files_of(model) if file.exists())


def _files_of(model: Path) -> list[Path]:
    if not is_build_folder(model):
        kind, path = identify(model)
        return kind.source_files(path)
    build = BuildFolder.open(model)
    changed = filter(build.damage, build.manifest.artifacts)  # The manifest has the others' hashes.
    return [model / MANIFEST, *(file for target in changed for file in build.files(target))]


def mars_pipeline(detectors: Sequence[Path], pose: Path) -> Pipeline:
    """What `--detector` and `--pose` stand for."""
    animals = tuple(Animal(name=f"mouse {number}", detector=path) for number, path in enumerate(detectors))
    return Pipeline(pose=Pose(model=pose), animals=animals)


def is_pipeline(path: Path) -> bool:
    """Whether the path is meant as a pipeline: a TOML file, or a folder with a pipeline.toml. Nothing is read."""
    return (path / PIPELINE).is_file() if path.is_dir() else path.suffix.lower() == ".toml"


def read_pipeline(path: Path) -> Pipeline:
    """Read a pipeline file or its folder. The models' paths, relative to the file, come back usable from here."""
    if path.is_dir() and not is_pipeline(path):
        remedy = "If `zoo train` was stopped there, repeat that command to finish it."
        if is_pipeline(path.parent):
            remedy = f"The folder above it has one: {path.parent}"
        raise ZooError(f"{path} has no {PIPELINE}. {remedy}")
    file = path / PIPELINE if path.is_dir() else path
    pipeline = _parse(file)
    if problem := _problem_in(pipeline):
        raise ZooError(f"{file}: {problem}")

    def located(model: Path) -> Path:
        found = file.parent / Path(str(model).replace("\\", "/")).expanduser()
        if not found.exists():
            raise ZooError(f"{file} names {found}, which does not exist. Paths in it start from the file's folder.")
        return found

    animals = [a.model_copy(update={"detector": a.detector and located(a.detector)}) for a in pipeline.animals]
    return pipeline.model_copy(update={"animals": tuple(animals)}).with_pose_model(located(pipeline.pose.model))


def _parse(file: Path) -> Pipeline:
    if not file.is_file():
        raise ZooError(f"{file} does not exist.")
    try:
        document = tomllib.loads(re.sub(r"\r\n?", "\n", decode_text(read_small(file), file)))
    except (ValueError, RecursionError) as error:
        raise ZooError(
            f"{file} is not valid TOML: {error}. It takes plain spaces, straight quotes, and forward slashes in paths."
        ) from error
    version = document.get("format_version")
    if version is None:
        raise ZooError(f"{file} has no format_version. A pipeline file starts with: format_version = {FORMAT_VERSION}")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ZooError(f"{file} has format version {version}, and this zoo reads up to {FORMAT_VERSION}. Upgrade zoo.")
    try:
        return Pipeline.model_validate(document)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        if first["type"] == "extra_forbidden":
            inner: dict[object, type[Record]] = {"pose": Pose, "animals": Animal}
            table = inner.get(first["loc"][0], Pipeline)
            raise ZooError(f"{file}: {unknown('key', str(first['loc'][-1]), table.model_fields)}") from error
        given = f", not {first['input']!r:.60}" if isinstance(first["input"], str | int | float) else ""
        place = " ".join(f"number {step + 1}" if isinstance(step, int) else step for step in first["loc"])
        raise ZooError(f"{file}: {place}: {first['msg']}{given}.") from error


def _problem_in(pipeline: Pipeline) -> str | None:
    for kind, names in (("part", pipeline.parts), ("animal", [animal.name for animal in pipeline.animals])):
        if twice := [name for name in names if names.count(name) > 1]:
            return f"the {kind} '{twice[0]}' is there twice. Give each its own name."
    if strange := [name for edge in pipeline.skeleton for name in edge if name not in pipeline.parts]:
        return f"the skeleton joins parts that `parts` must list. {unknown('part', strange[0], pipeline.parts)}"
    for animal in pipeline.animals:
        if animal.pose_channel is not None and not pipeline.parts:
            return f"'{animal.name}' has a `pose_channel`, so `parts` must be listed."
        of_locator = (animal.channel, animal.size, animal.size_channel)
        if animal.detector is None and len(pipeline.animals) > 1:
            return f"'{animal.name}' needs a detector: only an animal that is alone can take the whole frame."
        if animal.detector is None and (animal.label, *of_locator) != (None,) * 4:
            return f"'{animal.name}' has a detector's settings, and no detector."
        if of_locator != (None,) * 3 and (animal.channel is None or animal.size is None or animal.label is not None):
            return f"for a heatmap locator, '{animal.name}' needs both `channel` and `size`, and no `label`."
    return None


def write_pipeline(pipeline: Pipeline, file: Path) -> None:
    text = library("tomlkit").dumps(pipeline.model_dump(mode="json", exclude_none=True))
    with replacing(file) as unfinished:
        unfinished.write_bytes(text.encode())
