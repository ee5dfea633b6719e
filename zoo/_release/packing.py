"""`zoo.release`: builds as flat assets for a GitHub release or any static server."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from zoo._build.verifying.check import Check
from zoo._build.verifying.folder import FolderCheck
from zoo._core.errors import CheckFailed, NotInstalled, ZooError
from zoo._core.files import file_hash
from zoo._core.libraries import quiet
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.runner import Settings
from zoo._models import catalog
from zoo._options.groups import OverwriteOptions
from zoo._release.index import INDEX, SUMS, Asset, Index, Released, earlier_release, sums_text
from zoo._release.model_card import model_card
from zoo._store.accuracy_files import read_accuracy
from zoo._store.archives import pack
from zoo._store.build_folder import BuildFolder
from zoo._store.json_files import read_record, write_record
from zoo._store.manifest import BENCHMARK, PARITY, TUNED, Manifest
from zoo._store.staging import staged
from zoo._store.tuned_choice import Tuning, read_tuning
from zoo.converters.formats import FORMATS
from zoo.validation.benchmark.results import BenchmarkReport
from zoo.validation.parity.results import ParityReport
from zoo.validation.reports.privacy import public_parity, public_timings

_LARGEST_ASSET = 2**31  # GitHub's limit.


@takes(OverwriteOptions)
def release(
    *builds: str | os.PathLike[str],
    out: str | os.PathLike[str],
    name: str | Sequence[str] | None = None,
    licence: str | None = None,
    allow_untrained: bool = False,
    tuned: bool = False,
    progress: Progress | None = None,
    **options: Unpack[OverwriteOptions],
) -> dict[str, Any]:
    """Write the builds' assets, model cards, index.json and SHA256SUMS in `out`. Return what index.json holds.

    `name` is what `pull` will know the build by, or a name for each build. By default it is the model's.
    With `tuned`, the choices of `tune` go with each build, and so do the variants that were chosen.

    A build that failed parity or has changed raises CheckFailed. One that was not checked, or is untrained, ZooError.
    """
    if not builds:
        raise ZooError("Name the build folders to release.")
    folders = [BuildFolder.open(path) for path in dict.fromkeys(Path(build).expanduser().resolve() for build in builds)]
    names = _names(folders, [name] if isinstance(name, str) else name or [])
    tunings = {own: _choices(build) for own, build in zip(names, folders, strict=True)} if tuned else {}
    for own, build in list(zip(names, folders, strict=True)) if tuned else ():
        for precision in tunings[own].variants:
            names.append(f"{own}-{precision}")
            folders.append(BuildFolder.open(build.folder / TUNED / precision))
    _check_distinct(names)
    progress = progress or (lambda _: None)
    reports = [_fit_to_release(build, allow_untrained) for build in folders]
    folder = Path(out).expanduser()
    with staged(folder, options["overwrite"]) as staging:
        earlier = earlier_release(folder, dict(zip(names, (build.manifest for build in folders), strict=True)))
        staging.check([*earlier.files, INDEX, SUMS], earlier)
        for build in folders:
            _judge_again(build, progress)
        released = []
        for own_name, build, report in zip(names, folders, reports, strict=True):
            progress(f"Packing {own_name}")
            packed = _pack(own_name, build, public_parity(report), licence, staging.new)
            released.append(packed.model_copy(update={"tuning": tunings.get(own_name)}))
        index = Index(builds=tuple(sorted(released, key=lambda build: build.name)))
        write_record(index, staging.new / INDEX)
        (staging.new / SUMS).write_bytes(sums_text(index, staging.new).encode())
        written = [INDEX, SUMS, *(asset.name for asset in index.assets)]
        staging.protect((build.folder / name for build in folders for name in build.manifest.files), written)
        staging.publish(earlier, earlier.files, listed=written)
    return index.model_dump(mode="json")


def _fit_to_release(build: BuildFolder, allow_untrained: bool) -> ParityReport:
    report = read_record(ParityReport, build.folder / PARITY)
    if failed := [result.target for result in report.results if result.failed]:
        raise CheckFailed(f"{build.folder} failed parity for {', '.join(failed)}. Build it again.")
    for target in build.manifest.artifacts:
        if damage := build.damage(target):
            raise CheckFailed(damage)
        status = next((result.status for result in report.results if result.target == target), "skipped")
        if status != "pass":
            remedy = "with --samples" if status == "inconclusive" else "without --no-parity"
            raise ZooError(f"Parity was {status} for {build.path(target)}. Build it again {remedy}.")
    if build.expected() is None:
        raise ZooError(f"{build.folder} has lost its expected.npz. Build it again.")
    if not build.manifest.weights.trained and not allow_untrained:
        raise ZooError(f"{build.folder} has untrained weights. Give --allow-untrained to release it all the same.")
    return report


def _judge_again(build: BuildFolder, progress: Progress) -> None:
    """parity.json may come from an earlier release, whose checks were fewer."""
    try:
        with quiet():
            report = FolderCheck(Check(Settings(), progress=progress), build).run(build.manifest.artifacts)
    except NotInstalled as error:
        progress(f"{build.folder.name} keeps the verdicts of its build. {error}")
        return
    for result in report.results:
        if result.failed:
            raise CheckFailed(f"{build.folder / result.artifact} fails parity. {result.cause} Build it again.")
        if result.status == "skipped":
            progress(f"{result.artifact} keeps the verdict of its build. {result.message}")


def _names(builds: Sequence[BuildFolder], given: Sequence[str]) -> list[str]:
    """A build has its model's name, or its folder's where two are of one model. GitHub renames other characters."""
    models = [build.manifest.model for build in builds]
    chosen = [model if models.count(model) == 1 else b.folder.name for model, b in zip(models, builds, strict=True)]
    if given and len(given) != len(builds):
        raise ZooError(f"Give one --name for each build, in their order: there are {len(builds)}, not {len(given)}.")
    names = [re.sub(r"[^A-Za-z0-9._-]+", "_", name).strip(".-") or "model" for name in given or chosen]
    for wanted, name in zip(given, names, strict=False):
        if wanted != name:
            raise ZooError(
                f"--name '{wanted}' cannot start the name of an asset. Use letters, digits and ._-, as in {name}"
            )
    return names


def _check_distinct(names: Sequence[str]) -> None:
    if len({name.lower() for name in names}) < len(names):
        raise ZooError(f"Two builds would have one name ({', '.join(names)}). Give each another with --name.")


def _choices(build: BuildFolder) -> Tuning:
    """Without the other trials, whose messages may hold this machine's paths."""
    holding = {key: each for key, each in read_tuning(build.folder).machines.items() if each.holds_for(build)}
    if not holding:
        raise ZooError(f"{build.folder} has not been tuned since it was built. Run `zoo tune`, or leave out --tuned.")
    return Tuning(machines={key: each.model_copy(update={"trials": (each.choice,)}) for key, each in holding.items()})


def _asset(path: Path, archived: bool = False) -> Asset:
    if path.stat().st_size >= _LARGEST_ASSET:
        raise ZooError(f"{path.name} is 2 GiB or more, which a GitHub release does not take.")
    return Asset(name=path.name, size=path.stat().st_size, sha256=file_hash(path), archived=archived)


def _pack(name: str, build: BuildFolder, report: ParityReport, licence: str | None, folder: Path) -> Released:
    assets = {}
    for target in build.manifest.artifacts:
        files = build.files(target)
        if archived := len(files) > 1 or files[0].is_dir():
            pack(files, path := folder / f"{name}.{target}.tar.gz")
        else:
            shutil.copyfile(files[0], path := folder / f"{name}{FORMATS[target].suffix}")
        assets[target] = _asset(path, archived)
    shutil.copyfile(build.expected() or "", expected := folder / f"{name}.expected.npz")
    manifest, benchmarks = build.manifest.without_local_paths(), _benchmarks(build)
    licence, accuracy = licence or _licence(manifest), read_accuracy(build)
    (card := folder / f"{name}.md").write_bytes(
        model_card(name, licence, manifest, assets, report, benchmarks, accuracy).encode()
    )
    return Released(
        name=name,
        licence=licence,
        assets=assets,
        expected=_asset(expected),
        card=_asset(card),
        manifest=manifest,
        parity=report,
        benchmarks=benchmarks,
        accuracy=accuracy if accuracy.evaluations else None,
    )


def _licence(manifest: Manifest) -> str:
    if manifest.weights.licence:
        return manifest.weights.licence
    definition = "" if manifest.source_format else f" The definition: {catalog.entry_named(manifest.model)['licence']}."
    return f"Not stated for the weights.{definition}"


def _benchmarks(build: BuildFolder) -> BenchmarkReport | None:
    """Only those of the very bytes that are released."""
    if not (build.folder / BENCHMARK).exists():
        return None
    report = read_record(BenchmarkReport, build.folder / BENCHMARK)
    names = {artifact.sha256: artifact.path for artifact in build.manifest.artifacts.values()}
    own = tuple(
        each.model_copy(update={"artifact": names[each.sha256], "location_hash": None})
        for each in public_timings(report).measurements
        if each.sha256 in names
    )
    return report.model_copy(update={"measurements": own, "comparisons": ()}) if own else None
