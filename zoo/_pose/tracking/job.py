"""What is to be done with each video. It travels to workers, so its paths are absolute."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from zoo._core.errors import ZooError, unknown
from zoo._core.libraries import usable_cores
from zoo._core.records import Progress
from zoo._inference.runner import Settings
from zoo._media.images.bit_depth import check_bit_depth
from zoo._options.groups import PathLike, TrackOptions
from zoo._options.parsing import leaves_the_choice, listed_paths, parse_frames, settings_of
from zoo._pose.pipeline.loading import LoadedPipeline, open_pipeline
from zoo._pose.pipeline.networks import MARS_SCALING, Scaling
from zoo._pose.pipeline.pipeline_file import Pipeline, mars_pipeline, read_pipeline
from zoo._pose.tracking.outputs.kinds import requested_kinds
from zoo._pose.tracking.outputs.layouts import Layout
from zoo._store.opening_builds import tuning_for

_QUICK_BATCH = 8
"""On a GPU, and for small networks, starting a run costs much of what the run does."""


@dataclass(frozen=True, kw_only=True)
class TrackingJob:
    pipeline: Pipeline
    is_from_file: bool
    scaling: Scaling | None
    """For the models that do not say theirs."""
    defined_by_file: tuple[Path, ...]
    """The models that a pipeline file names, and not the command."""
    settings: Settings
    may_tune: bool
    detect_every: int
    batch: int
    bit_depth: int | None
    first: int
    stop: int | None
    layout: Layout
    kinds: tuple[str, ...]
    """The suffixes of the files beside the .json."""
    min_score: float
    restart: bool
    overwrite: bool
    cores: int | None = None
    """Of a worker. Without it, the run takes the whole machine."""

    @classmethod
    def parse(
        cls,
        detectors: PathLike | Iterable[PathLike] | None,
        pose: PathLike | None,
        options: TrackOptions,
        scaling: Scaling | None = None,
    ) -> TrackingJob:
        pipeline = _described(options["pipeline"], detectors or (), pose)
        every, batch, layout = options["detect_every"], options["batch"], options["layout"].lower()
        if every < 1 or (batch is not None and batch < 1):
            raise ZooError("--detect-every and --batch must be 1 or more.")
        if every > 1 and options["pipeline"] is not None and not pipeline.has_identities:
            raise ZooError(
                "Animals that look alike are kept apart by detecting in every frame. Leave out --detect-every."
            )
        if layout not in get_args(Layout):
            raise unknown("layout", layout, get_args(Layout))
        if not 0 <= options["min_score"] <= 1:
            raise ZooError(f"--min-score must be from 0 to 1, not {options['min_score']}.")
        frames = parse_frames(options["frames"])
        first, stop = frames.start or 0, frames.stop
        if first < 0 or (stop is not None and stop <= first):
            raise ZooError(f"--frames {options['frames']} holds no frame. A and B count from 0, and B is left out.")
        if layout == "mars" and (first, stop) != (0, None):
            raise ZooError(
                "MARS would take the poses of --frames for those of the whole video. Leave out one of the two."
            )
        kinds = requested_kinds(layout, options)
        check_bit_depth(options["bit_depth"])
        settings = settings_of(options)
        tuned = leaves_the_choice(options) and tuning_for(pipeline.pose.model)
        is_quick = (tuned.choice.device if tuned else settings.device) != "cpu" or pipeline.pose.geometry == "centred"
        return cls(
            pipeline=pipeline,
            is_from_file=options["pipeline"] is not None,
            scaling=scaling or (MARS_SCALING if layout == "mars" else None),
            defined_by_file=()
            if options["pipeline"] is None
            else tuple(pipeline.models[: None if pose is None else -1]),
            settings=settings,
            may_tune=leaves_the_choice(options),
            detect_every=every,
            batch=batch or (_QUICK_BATCH if is_quick else 1),
            bit_depth=options["bit_depth"],
            first=first,
            stop=stop,
            layout=cast(Layout, layout),
            kinds=kinds,
            min_score=options["min_score"],
            restart=options["restart"],
            overwrite=options["overwrite"],
        )

    @property
    def can_split(self) -> bool:
        """Whether a frame's result is free of the frames before it, once each animal has been found."""
        return self.detect_every == 1 and self.pipeline.has_identities

    def shared_among(self, workers: int | None) -> TrackingJob:
        """Divide this machine's cores among its workers. None is a cluster, which runs a task on each core."""
        cores = max(usable_cores() // workers, 1) if workers else 1
        return dataclasses.replace(self, cores=self.settings.threads or cores)

    def open(self, progress: Progress | None = None) -> LoadedPipeline:
        # Following one animal leaves nothing to run beside it.
        settings, parallel = self.settings, self.detect_every == 1 or len(self.pipeline.animals) > 1
        if self.cores:  # One run on each core wastes less than all of them on one run.
            settings, parallel = dataclasses.replace(settings, threads=1, streams=self.cores), False
        loaded = open_pipeline(
            self.pipeline, settings, self.may_tune, parallel, progress, self.scaling, self.defined_by_file
        )
        if self.scaling and self.scaling.is_given and all(network.states_scaling for network in loaded.networks):
            raise ZooError("Each of these models says how its input is scaled. Leave out --mean, --std and --bgr.")
        return loaded


def _described(pipeline: PathLike | None, detectors: PathLike | Iterable[PathLike], pose: PathLike | None) -> Pipeline:
    def whole(path: PathLike) -> Path:
        return Path(path).expanduser().absolute()

    paths = list(map(whole, listed_paths(detectors)))
    if pipeline is None:
        if not paths or pose is None:
            raise ZooError("Tracking needs a --pipeline, or else a --detector for each animal and a --pose model.")
        return mars_pipeline(paths, whole(pose))
    if paths:
        raise ZooError("A pipeline names its own detectors. Leave --detector out, or change them in the pipeline file.")
    described = read_pipeline(whole(pipeline))
    return described if pose is None else described.with_pose_model(whole(pose))
