"""Where figures of accuracy are kept: a build folder's accuracy.json, and the folder of --report."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path

from zoo._core.errors import ZooError, abridge
from zoo._store.build_folder import BuildFolder
from zoo._store.json_files import read_record, write_record
from zoo._store.manifest import ACCURACY
from zoo._store.staging import staged
from zoo.validation.accuracy.results import Accuracy, Data, Evaluation

EVALUATION, PAGE, SUMMARY = "evaluation.json", "evaluation.html", "evaluation.md"


def own_figures(evaluation: Evaluation, build: BuildFolder) -> Evaluation:
    """Only those of the very bytes that the build holds, and without the paths of this machine."""
    names = {artifact.sha256: artifact.path for artifact in build.manifest.artifacts.values()}
    results = {
        result.sha256: result.model_copy(update={"model": names[result.sha256], "worst": ()})
        for result in evaluation.results
        if result.sha256 in names
    }
    return evaluation.model_copy(update={"results": tuple(results.values()), "differences": (), "losses": ()})


def read_accuracy(build: BuildFolder) -> Accuracy:
    if not (build.folder / ACCURACY).exists():
        return Accuracy(evaluations=())
    current = (own_figures(each, build) for each in read_record(Accuracy, build.folder / ACCURACY).evaluations)
    return Accuracy(evaluations=tuple(each for each in current if each.results))


def keep_in_build(evaluation: Evaluation, folder: Path) -> None:
    """It replaces only the figures of the same artifact, on the same labels, seen in the same way."""
    with staged(folder) as staging:
        build = BuildFolder.open(folder)
        new, kept = own_figures(evaluation, build), []
        if not new.results:
            return
        replaced = {(result.sha256, result.crop_margin) for result in new.results}
        for earlier in read_accuracy(build).evaluations:
            results = earlier.results
            if earlier.data.sha256 == new.data.sha256:
                results = tuple(each for each in results if (each.sha256, each.crop_margin) not in replaced)
            if results:
                kept.append(earlier.model_copy(update={"results": results}))
        write_record(Accuracy(evaluations=(*kept, new)), staging.new / ACCURACY)
        staging.publish()


def check_replaceable(folder: Path, data: Data, models: Mapping[str, str]) -> None:
    """A report may be replaced by one of the same labels and models, rebuilt or moved as these may be.

    `models` has the SHA-256 of each, by name.
    """
    if folder.exists() and not folder.is_dir():
        raise ZooError(f"{folder} is a file, and --report takes a folder.")
    if not (present := [name for name in (EVALUATION, PAGE, SUMMARY) if (folder / name).exists()]):
        return
    try:
        earlier = read_record(Evaluation, folder / EVALUATION)
    except ZooError:
        raise ZooError(
            f"{folder / present[0]} is not part of zoo's report, and would be replaced. Choose another --report."
        ) from None
    lost: Collection[str] = [
        r.model for r in earlier.results if r.model not in models and r.sha256 not in models.values()
    ]
    if lost or earlier.data.sha256 != data.sha256:
        about = abridge(list(lost)) if lost else f"other labels or settings ({earlier.data.name})"
        raise ZooError(
            f"{folder} holds a report on {about}, and would be replaced. Choose another --report, or delete it."
        )


def write_report(evaluation: Evaluation, texts: Mapping[str, str], folder: Path) -> None:
    with staged(folder) as staging:
        check_replaceable(folder, evaluation.data, {result.model: result.sha256 for result in evaluation.results})
        write_record(evaluation, staging.new / EVALUATION)
        for name, text in texts.items():
            (staging.new / name).write_text(text, "utf-8", errors="replace")
        staging.publish()
