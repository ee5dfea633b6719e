"""`zoo.train`: from labelled frames, or from a teacher and videos, to a verified pipeline."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import ZooError
from zoo._core.files import content_hash
from zoo._core.libraries import quiet, require, usable_cores
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.opening import parse_settings
from zoo._media.images.bit_depth import check_bit_depth
from zoo._models.catalog import entry_named
from zoo._models.options import check_options
from zoo._models.weights import locate_weights
from zoo._options.groups import Files, PathLike, TrainOptions
from zoo._pose.training.dataset import Dataset
from zoo._pose.training.fitting import Clock
from zoo._pose.training.folder import TrainingFolder
from zoo._pose.training.planning import SIDE_STEP
from zoo._pose.training.run import Trainer, TrainingJob
from zoo._store.staging import staged
from zoo.converters.formats import parse_targets

_MOST_MINUTES = 7 * 24 * 60
_MOST_SIDE = 1024


def _paths(given: Files) -> list[Path]:
    return [Path(path).expanduser() for path in ([given] if isinstance(given, str | os.PathLike) else given or ())]


@takes(TrainOptions)
def train(
    data: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    minutes: float = 10,
    test: Files = None,
    teacher: PathLike | None = None,
    weights: PathLike | None = None,
    targets: str | Iterable[str] = "onnx",
    seed: int = 0,
    steps: int | None = None,
    stacks: int | None = None,
    width: float | None = None,
    size: int | str | tuple[int, int] | None = None,
    rotation: float | None = None,
    mirror: bool = True,
    bf16: bool = True,
    threads: int | None = None,
    restart: bool = False,
    progress: Progress | None = None,
    **options: Unpack[TrainOptions],
) -> dict[str, Any]:
    """Train a pose pipeline into the folder `out`, which `zoo.track` then takes as its `pipeline`.

    The arguments are those of `zoo train`. Returns the content of training.json, with the file's path as "pipeline".
    A run that was interrupted goes on where it stopped. Only `overwrite` replaces another run's pipeline.
    """
    clock, progress, entry = Clock(), progress or (lambda _: None), entry_named("hourglass")
    if not 0 < minutes <= _MOST_MINUTES:
        raise ZooError(f"--minutes must be above 0 and at most {_MOST_MINUTES}, not {minutes:g}.")
    if seed < 0 or (steps is not None and steps < 1):
        raise ZooError("--seed must be 0 or more, and --steps 1 or more.")
    if rotation is not None and not 0 <= rotation <= 180:
        raise ZooError(f"--rotation is in degrees, from 0 to 180, not {rotation:g}.")
    asked = check_options(entry, {"stacks": stacks, "width": width, "size": size})
    if any(side % SIDE_STEP or side > _MOST_SIDE for side in asked.size):
        raise ZooError(
            f"For training, --size takes multiples of {SIDE_STEP} up to {_MOST_SIDE}, such as 128 or 192x256."
        )
    check_bit_depth(options["bit_depth"])
    formats = parse_targets(targets)
    for target in formats:
        target.check_writable()
    require("tensorflow")
    start = locate_weights(entry, weights, {}, False, None, progress)
    start.screen()
    progress("Reading the data")
    out, teacher_path = Path(out).expanduser(), Path(teacher).expanduser() if teacher else None
    dataset = Dataset(_paths(data), _paths(test), teacher_path, out, options["bit_depth"])
    choices: dict[str, Any] = {"minutes": minutes, "steps": steps, "seed": seed, "rotation": rotation, "mirror": mirror}
    choices |= {"targets": [target.name for target in formats], "bit_depth": options["bit_depth"]}
    request = dataset.identity | choices | {"stacks": stacks, "width": width, "size": list(asked.size)}
    request["weights"] = content_hash(start.files) if start.files else None
    cores = parse_settings(None, None, threads, False).threads or usable_cores()
    job = TrainingJob(dataset, start, asked, bf16=bf16, threads=cores, progress=progress, **choices)

    with staged(out, options["overwrite"]) as staging, quiet():
        folder = TrainingFolder(staging)
        if training := folder.finished(request):
            progress(f"{folder.path} holds this very run, finished")
        else:
            run = folder.begin(request, restart, [*dataset.files, *start.files])
            try:
                training = Trainer(job, folder, run, clock).train()
            except BaseException:
                folder.discard_if_empty()
                raise
    return {"pipeline": str(folder.pipeline), **training.model_dump(mode="json")}
