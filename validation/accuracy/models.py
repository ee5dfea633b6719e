"""A loaded artifact, as a scorer takes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from zoo._core.errors import ZooError, either
from zoo._core.records import Progress, Signature
from zoo._inference.predictor import Predictor
from zoo._inference.results.decoding import label_count
from zoo._inference.runner import Runner
from zoo._inference.tasks import TASKS
from zoo._inference.usage import Usage
from zoo.validation.accuracy.scoring import ImageSource, Model, Prediction


def model_of_predictor(name: str, predictor: Predictor, progress: Progress = lambda _: None) -> Model:
    info = predictor.info
    task = TASKS.get(info["task"])
    if task is None:
        tasks = either(list(TASKS))
        raise ZooError(f"{name} does not say what its outputs mean. If its task is {tasks}, give that as --task.")
    count = len(info["labels"]) or None
    if count is None and task.finds != "poses":  # A pose's parts are counted in its predictions, whatever the layout.
        count = label_count(task.name, Signature.model_validate(info))

    def predict(images: Iterable[ImageSource], most: int | None) -> Iterator[Prediction]:
        return predictor.stream(images, top=most, threshold=0) if most else predictor.stream(images)

    finds_one_pose = task.finds == "poses" and task.top == 1
    return Model(
        name, task.finds, predict, tuple(info["labels"]), count, finds_one_pose=finds_one_pose, progress=progress
    )


def model_of_runner(name: str, runner: Runner, bit_depth: int | None) -> Model:
    """Its card says how to use it."""
    return model_of_predictor(name, Predictor(runner, Path(name), Usage({}, None, None), bit_depth))
