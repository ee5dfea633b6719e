"""`zoo.train`: from labelled frames, or from a teacher and videos, to a verified pipeline."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from zoo._api.build import build
from zoo._core.libraries import require, usable_cores
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.opening import parse_settings
from zoo._media.images.bit_depth import check_bit_depth
from zoo._models.catalog import entry_named
from zoo._models.options import check_options
from zoo._models.weights import locate_weights
from zoo._options.groups import PathLike
from zoo._options.parsing import listed_paths
from zoo._options.per_command import TrainOptions
from zoo._pose.training.dataset import Dataset
from zoo._pose.training.fitting import Clock
from zoo._pose.training.kernels import use_training_kernels
from zoo._pose.training.run import TrainingJob, check_request, train_into
from zoo.converters.formats import parse_targets

_CHOICES = ("minutes", "steps", "seed", "rotation", "mirror", "bf16", "bit_depth")


@takes(TrainOptions)
def train(
    data: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    progress: Progress | None = None,
    **options: Unpack[TrainOptions],
) -> dict[str, Any]:
    """Train a pose pipeline into the folder `out`, which `zoo.track` then takes as its `pipeline`.

    The arguments are those of `zoo train`. Returns the content of training.json, with the file's path as "pipeline".
    A run that was interrupted goes on where it stopped. Only `overwrite` replaces another run's pipeline.
    """
    clock, progress, entry = Clock(), progress or (lambda _: None), entry_named("hourglass")
    asked = check_options(entry, {name: options.get(name) for name in ("stacks", "width", "size")})
    check_request(options["minutes"], options["steps"], options["seed"], options["rotation"], asked)
    check_bit_depth(options["bit_depth"])
    formats = parse_targets(options["targets"])
    for target in formats:
        target.check_writable()
    require("tensorflow")
    builder = use_training_kernels(build)
    start = locate_weights(entry, options["weights"], {}, False, None, progress)
    start.screen()
    progress("Reading the data")
    out, teacher_path = Path(out).expanduser(), Path(options["teacher"]).expanduser() if options["teacher"] else None
    test = listed_paths(options["test"])
    dataset = Dataset(listed_paths(data), test, teacher_path, out, options["bit_depth"], options["identity"])
    choices: dict[str, Any] = {name: options.get(name) for name in _CHOICES}
    choices["targets"] = [target.name for target in formats]
    cores = parse_settings(None, None, options["threads"], False).threads or usable_cores()
    job = TrainingJob(dataset, start, asked, threads=cores, progress=progress, build=builder, **choices)
    return train_into(out, job, clock, options["restart"], options["overwrite"])
