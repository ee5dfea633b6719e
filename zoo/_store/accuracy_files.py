"""Where figures of accuracy are kept: a build folder's accuracy.json, and the folder of --report."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path, PurePath

from zoo._core.errors import ZooError, abridge
from zoo._core.files import location_hash
from zoo._store.build_folder import BuildFolder
from zoo._store.json_files import read_if_valid, read_record, write_record
from zoo._store.manifest import ACCURACY
from zoo._store.overwriting import RECEIPT_ONLY, Earlier, check_replaceable, has_text, is_record
from zoo._store.staging import staged
from zoo.validation.accuracy.results import Accuracy, Data, Evaluation, Loss
from zoo.validation.reports.evaluation import as_markdown

EVALUATION, PAGE, SUMMARY = "evaluation.json", "evaluation.html", "evaluation.md"


def own_figures(evaluation: Evaluation, build: BuildFolder) -> Evaluation:
    """Only those of the very bytes that the build holds, and without the paths of this machine."""
    names = {artifact.sha256: artifact.path for artifact in build.manifest.artifacts.values()}
    results = {
        result.sha256: result.model_copy(update={"model": names[result.sha256], "worst": (), "location_hash": None})
        for result in evaluation.results
        if result.sha256 in names
    }
    hashes = {result.model: result.sha256 for result in evaluation.results if result.sha256 in names}
    losses = tuple(
        loss.model_copy(update={"model": names[hashes[loss.model]], "baseline": PurePath(loss.baseline).name})
        for loss in evaluation.losses
        if loss.model in hashes
    )
    return evaluation.model_copy(update={"results": tuple(results.values()), "differences": (), "losses": losses})


def failed_gates(build: BuildFolder) -> dict[str, Loss]:
    """Return, by artifact, the loss for which `evaluate --max-loss` last failed it on some labels."""
    return {loss.model: loss for each in read_accuracy(build).evaluations for loss in each.losses if not loss.passed}


def read_accuracy(build: BuildFolder) -> Accuracy:
    if not (build.folder / ACCURACY).exists():
        return Accuracy(evaluations=())
    current = (own_figures(each, build) for each in read_record(Accuracy, build.folder / ACCURACY).evaluations)
    return Accuracy(evaluations=tuple(each for each in current if each.results))


def keep_in_build(evaluation: Evaluation, folder: Path, overwrite: bool) -> None:
    """It replaces only the figures of the same artifact, on the same labels, seen in the same way.

    What --max-loss found of those stays until it is given again.
    """
    with staged(folder, overwrite, None) as staging:
        build = BuildFolder.open(folder)
        new, kept = own_figures(evaluation, build), []
        if not new.results:
            return
        replaced = {(result.sha256, result.crop_margin) for result in new.results}
        gated, carried = {loss.model for loss in new.losses}, list[Loss]()
        for earlier in read_accuracy(build).evaluations:
            results = earlier.results
            if earlier.data.sha256 == new.data.sha256:
                results = tuple(each for each in results if (each.sha256, each.crop_margin) not in replaced)
            staying = {each.model for each in results}
            carried += [loss for loss in earlier.losses if loss.model not in staying | gated]
            if results:
                losses = tuple(loss for loss in earlier.losses if loss.model in staying)
                kept.append(earlier.model_copy(update={"results": results, "losses": losses}))
        new = new.model_copy(update={"losses": (*carried, *new.losses)})
        write_record(Accuracy(evaluations=(*kept, new)), staging.new / ACCURACY)
        staging.publish(Earlier({ACCURACY: is_record(Accuracy)}))


def check_report(folder: Path, data: Data, ids: Collection[str | None], overwrite: bool) -> None:
    """Before the work. `ids` are the models' hashes and location hashes."""
    if folder.exists() and not folder.is_dir():
        raise ZooError(f"{folder} is a file, and --report takes a folder.")
    if not overwrite:
        check_replaceable(folder, [EVALUATION, PAGE, SUMMARY], _earlier_report(folder, data, ids), "--report")


def _earlier_report(
    folder: Path, data: Data, ids: Collection[str | None], margins: Collection[float | None] = ()
) -> Earlier:
    """It is covered by one of the same labels and models, rebuilt or moved as these may be."""
    if not (old := read_if_valid(Evaluation, folder / EVALUATION)):
        return Earlier()
    loss = None
    if old.data.sha256 != data.sha256:
        loss = f"a report on other labels or settings ({old.data.name})"
    # zoo 0.1 recorded the path itself.
    places = {each.model: each.location_hash or location_hash(Path(each.model)) for each in old.results}
    if lost := [each.model for each in old.results if each.sha256 not in ids and places[each.model] not in ids]:
        loss = f"a report on {abridge(lost)}"
    elif margins and not {each.crop_margin for each in old.results} <= set(margins):
        loss = "a report with another --margin"
    # The page has images that the record lacks, so only a receipt can vouch for it.
    return Earlier({EVALUATION: is_record(Evaluation), SUMMARY: has_text(as_markdown, old), PAGE: RECEIPT_ONLY}, loss)


def write_report(evaluation: Evaluation, page: str, folder: Path, overwrite: bool) -> None:
    with staged(folder, overwrite, "--report") as staging:
        write_record(evaluation, staging.new / EVALUATION)
        for name, text in ((PAGE, page), (SUMMARY, as_markdown(evaluation))):
            (staging.new / name).write_text(text, "utf-8", errors="replace")
        ids = [value for each in evaluation.results for value in (each.sha256, each.location_hash)]
        margins = [each.crop_margin for each in evaluation.results]
        staging.publish(_earlier_report(folder, evaluation.data, ids, margins))
