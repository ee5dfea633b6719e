"""`zoo.load`."""

from __future__ import annotations

import functools
from typing import Any, Unpack

from zoo._build.named_models import path_of_model
from zoo._core.errors import ZooError
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.predictor import Predictor
from zoo._media.images.bit_depth import check_bit_depth
from zoo._options.groups import LoadOptions, PathLike
from zoo._options.parsing import leaves_the_choice, settings_of, usage_of
from zoo._pose.pipeline.pipeline_file import is_pipeline
from zoo._store.build_folder import Build
from zoo._store.opening_builds import open_for_use


@takes(LoadOptions)
def load(
    path: PathLike, *, parallel: bool = False, progress: Progress | None = None, **options: Unpack[LoadOptions]
) -> Predictor:
    """Load an artifact, or from a build folder what `tune` chose or else what suits this machine.

    `path` may also be a name from `list_models`, for its default weights, or timm:NAME, torchvision:NAME or
    hf:OWNER/REPO. That model is fetched, built and checked once, and then kept in the cache.

    `parallel` runs several batches at once on a share of the cores each: more images a second, each taking longer.
    The other arguments are those of `zoo run`.
    """
    check_bit_depth(options["bit_depth"])
    usage, settings = usage_of(options, options["labels"]), settings_of(options)
    model = path_of_model(path, settings, functools.partial(_build_named, progress=progress))
    if is_pipeline(model):
        raise ZooError(f"{model} is a pipeline. For a video or a folder of frames: zoo track INPUT --pipeline {model}")
    runner, artifact = open_for_use(model, settings, leaves_the_choice(options), parallel)
    return Predictor(runner, artifact, usage, options["bit_depth"])


def _build_named(name: str, target: str, tag: str | None, **options: Any) -> Build:
    # Not above, where running a file would pay for them.
    from zoo._api.build import build
    from zoo._api.convert import convert

    return build(name, target, weights=tag, **options) if tag else convert(name, target, **options)
