"""From trained variables to a pipeline: checkpoints, verified builds, and their description."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from zoo._core.errors import Inconclusive, ZooError
from zoo._core.libraries import library
from zoo._core.records import Array
from zoo._inference.tasks import TASKS
from zoo._media.labels import read_labels
from zoo._pose.pipeline.pipeline_file import Animal, Pipeline, Pose
from zoo._pose.training.folder import Plan, TrainingFolder
from zoo._pose.training.planning import CENTRE_CHANNEL, FIRST_NAMED_CHANNEL, SIZE_CHANNEL, named_maps
from zoo.validation.accuracy.labelled import LabelledPoses
from zoo.validation.accuracy.labelled.poses import neutral_names


def save_checkpoint(folder: TrainingFolder, name: str, variables: dict[str, Array], inputs: Array) -> None:
    from zoo.architectures.hourglass import INPUT_SIZE

    np.save(folder.new / folder.inputs(name).name, inputs)
    weights = library("safetensors.numpy").save(variables | {INPUT_SIZE: np.array(inputs.shape[1:3], np.int32)})
    (folder.new / folder.checkpoint(name).name).write_bytes(weights)
    folder.publish()


def build_network(
    build: Callable[..., object], folder: TrainingFolder, name: str, targets: Sequence[str], parts: Sequence[str]
) -> None:
    """Build it with `zoo.build`, which the caller hands in, and check each artifact on the network's own inputs."""
    names_file, labels = folder.scratch("labels") / "parts.json", None
    names_file.write_text(json.dumps(list(parts)), "utf-8")
    # The pipeline file has the names in any case, also those that a list of labels would change, as by trimming spaces.
    with contextlib.suppress(ZooError):
        if parts and read_labels(names_file, len(parts), TASKS["heatmaps"]) == tuple(parts):
            labels = names_file
    try:
        build(
            "hourglass",
            targets,
            weights=folder.checkpoint(name),
            labels=labels,
            samples=folder.inputs(name),
            out=folder.path / name,
            jobs=0,
            cache=False,
        )
    except Inconclusive as error:
        # Its advice is to give samples, which training has no option for.
        raise Inconclusive(
            f"The {name} network could not be verified: see {folder.path / name / 'parity.json'}. "
            "If it has learned too little to respond to its input, give --restart with more --minutes."
        ) from error


def describe(labels: LabelledPoses, plan: Plan, model_labelled: bool, folder: Path) -> Pipeline:
    """Animals keep their names only if the labels have identities."""
    animals, is_named = [Animal(name=labels.animals[0])], named_maps(labels) > 0
    if plan.locator:
        count = len(labels.animals)
        animals = [
            Animal(
                name=name,
                detector=folder / "locator",
                channel=FIRST_NAMED_CHANNEL + number if is_named else CENTRE_CHANNEL,
                size=plan.animal_sizes[0],
                size_channel=SIZE_CHANNEL,
            )
            for number, name in enumerate(labels.animals if is_named or count == 1 else neutral_names(count))
        ]
    return Pipeline(
        parts=labels.parts,
        skeleton=labels.skeleton,
        model_labelled=model_labelled,
        pose=Pose(model=folder / "pose", geometry="centred", margin=plan.margin),
        animals=tuple(animals),
    )
