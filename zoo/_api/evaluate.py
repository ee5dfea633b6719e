"""`zoo.evaluate`: accuracy against labels, side by side with speed."""

from __future__ import annotations

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from zoo._api.load import load
from zoo._core.errors import CheckFailed, ZooError
from zoo._core.files import total_size
from zoo._core.libraries import quiet
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._evaluation.animals import AnimalNames
from zoo._evaluation.on_labels import evaluate_models
from zoo._evaluation.on_tracks import evaluate_tracks
from zoo._evaluation.opening import OpenedModel, open_models
from zoo._inference.runtimes import can_be_timed
from zoo._media.images.bit_depth import check_bit_depth
from zoo._options.groups import LoadOptions, PathLike
from zoo._options.labelled_data import LabelledData
from zoo._options.parsing import leaves_the_choice, settings_of
from zoo._options.per_command import EvaluateOptions
from zoo._pose.pipeline.loading import open_pipeline
from zoo._pose.pipeline.pipeline_file import is_pipeline
from zoo._pose.pipeline.scoring import model_of_pipeline
from zoo._pose.tracking.outputs.reading import is_tracking_result, read_tracks
from zoo._pose.training.folder import TRAINING
from zoo._store import accuracy_files
from zoo.converters.formats.detection import identify
from zoo.validation.accuracy.loss import MaxLoss
from zoo.validation.accuracy.results import UNTRAINED_NOTE
from zoo.validation.reports import evaluation_page


@takes(EvaluateOptions)
def evaluate(
    *models: PathLike,
    progress: Progress | None = None,
    **options: Unpack[EvaluateOptions],
) -> dict[str, Any]:
    """Measure artifacts, build folders or pipelines on labelled `data`. Return what evaluation.json holds.

    Each is compared with `against`, or else with the first. They may also all be tracking results of one video, which
    need no `data`. The arguments are those of `zoo evaluate`.
    A loss over `max_loss` raises CheckFailed, with the figures as its `result`.
    """
    against, report, speed = options["against"], options["report"], options["speed"]
    if not models:
        raise ZooError("Name the artifacts, build folders or pipelines to evaluate.")
    if not options["data"] and against is None:
        raise ZooError("Give labelled images with --data PATH, or another tracking result with --against RESULT.")
    check_bit_depth(options["bit_depth"])
    labels, progress = (
        LabelledData.parse(options, options["bit_depth"], options["within"]),
        progress or (lambda _: None),
    )
    paths = [Path(path).expanduser() for path in ([] if against is None else [against]) + list(models)]
    folder = Path(report).expanduser() if report is not None else None
    names, overwrite = AnimalNames.parse(options["animals"]), options["overwrite"]
    with quiet():
        if labels.paths and not all(is_tracking_result(path) and not is_pipeline(path) for path in paths):
            max_loss = None if options["max_loss"] is None else MaxLoss.parse(options["max_loss"])
            loading: Any = {name: options.get(name) for name in LoadOptions.__annotations__}
            pipelines = {path: partial(_open_pipeline, path, loading, progress) for path in filter(is_pipeline, paths)}
            opened = open_models(paths, loading, load, pipelines, progress)
            evaluation, scores = evaluate_models(opened, labels, max_loss, names, speed, folder, overwrite, progress)
        else:
            evaluation, scores = evaluate_tracks(paths, read_tracks, labels, options, names)
    document = evaluation.model_dump(mode="json")
    if folder:
        page = evaluation_page.render(evaluation, [score.worst for score in scores], options["bit_depth"])
        accuracy_files.write_report(evaluation, page, folder, overwrite)
    if failed := [f"{loss.model} loses too much. {loss}" for loss in evaluation.losses if not loss.passed]:
        raise CheckFailed("\n".join(failed), document)
    return document


def _open_pipeline(path: Path, options: LoadOptions, progress: Progress, name: str) -> OpenedModel:
    pipeline = open_pipeline(path, settings_of(options), leaves_the_choice(options), progress=progress)
    runners = [network.runner for network in pipeline.networks]
    precisions = {runner.precision for runner in runners}
    notes = [] if all(network.is_trained for network in pipeline.networks) else [UNTRAINED_NOTE]
    if pipeline.description.model_labelled:
        notes.append("It was trained on model-labelled frames.")
    if ((path if path.is_dir() else path.parent) / TRAINING).is_file():
        notes.append("If these labels hold frames that it was trained on, leave those out with --frames A:B.")
    if len(precisions) > 1:
        notes.append(f"Its networks differ in precision: {', '.join(runner.precision for runner in runners)}.")
    identity = [*pipeline.hashes, json.dumps(pipeline.description.without_paths())]
    artifacts = [identify(network.path) for network in pipeline.networks]
    return OpenedModel(
        model_of_pipeline(name, pipeline, options["bit_depth"], progress),
        path,
        hashlib.sha256("\n".join(identity).encode()).hexdigest(),
        total_size({file for kind, artifact in artifacts for file in kind.source_files(artifact)}),
        precisions.pop() if len(precisions) == 1 else None,
        ", ".join(dict.fromkeys(runner.runtime for runner in runners)),
        runners[-1].hardware or runners[-1].settings.device,
        all(can_be_timed(kind.name) for kind, _ in artifacts),
        None,
        notes,
    )
