"""`zoo.pull`: builds from a release, as build folders."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import CheckFailed, ZooError, unknown
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.runtimes import best_target
from zoo._options.groups import OverwriteOptions
from zoo._release.index import Index, Released
from zoo._release.sources import Folder, Server, open_source
from zoo._store.archives import unpack
from zoo._store.build_folder import Build, BuildFolder, as_build, build_files, previous_build, publish_build
from zoo._store.json_files import write_record
from zoo._store.manifest import ACCURACY, BENCHMARK, EXPECTED, MANIFEST, PARITY, TUNED
from zoo._store.overwriting import Earlier
from zoo._store.staging import staged
from zoo._store.tuned_choice import add_tuning, read_tuning
from zoo.converters.formats import parse_targets


@takes(OverwriteOptions)
def pull(
    *names: str,
    source: str | os.PathLike[str] | None = None,
    targets: str | Iterable[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Unpack[OverwriteOptions],
) -> list[Build]:
    """Fetch the named builds of a release, or all of them, and check each file's SHA-256 before it is used.

    `source` is `--from`, and `targets` may be "best". With one name, `out` is the build folder. Otherwise each build
    gets a folder in it.
    """
    progress = progress or (lambda _: None)
    origin = open_source(source)
    index = origin.index(progress)
    chosen = _choose(index, names)
    plans = [(build, _targets(build, targets, strict=bool(names))) for build in chosen]
    if not any(wanted for _, wanted in plans):
        raise ZooError(f"The release has nothing in {targets}." if chosen else "The release holds no builds.")
    parent = Path(out).expanduser() if out else Path("artifacts")
    alone = bool(out) and len(names) == 1
    pulled = []
    for build, wanted in plans:
        if wanted:
            folder = parent if alone else parent / build.name
            pulled.append(_pull(origin, build, wanted, folder, options["overwrite"], progress))
            _pull_tuning(origin, index, build, folder, options["overwrite"], progress)
    return pulled


def list_release(
    *names: str, source: str | os.PathLike[str] | None = None, progress: Progress | None = None
) -> list[dict[str, Any]]:
    """Return the named builds of a release, or all of them, as its index.json lists them. Only that is fetched."""
    index = open_source(source).index(progress or (lambda _: None))
    return [build.model_dump(mode="json") for build in _choose(index, names)]


def _choose(index: Index, names: Sequence[str]) -> list[Released]:
    def plain(name: str) -> str:
        return re.sub("[-_]", "", name.lower())

    chosen = {}
    for name in names:
        named = [build for build in index.builds if build.name == name or plain(build.name) == plain(name)]
        found = named or [build for build in index.builds if plain(build.manifest.model) == plain(name)]
        if len(found) > 1:
            raise ZooError(f"The release has several builds of {name}: {', '.join(b.name for b in found)}. Name one.")
        if not found:
            raise unknown("build", name, [build.name for build in index.builds])
        chosen[found[0].name] = found[0]
    return list(chosen.values() or index.builds)


def _targets(build: Released, targets: str | Iterable[str] | None, strict: bool) -> list[str]:
    offered = [target for target in build.assets if target in build.manifest.artifacts]
    word = targets.strip().lower() if isinstance(targets, str) else None
    if targets is None or word == "all" or not offered:
        return offered
    wanted = [best_target(offered)] if word == "best" else [target.name for target in parse_targets(targets)]
    if strict and (absent := [target for target in wanted if target not in offered]):
        raise ZooError(f"{build.name} was not released as {', '.join(absent)}. It has: {', '.join(offered)}.")
    return [target for target in wanted if target in offered]


def _pull(
    source: Folder | Server, build: Released, targets: list[str], folder: Path, overwrite: bool, progress: Progress
) -> Build:
    with staged(folder, overwrite) as staging:
        previous = previous_build(folder)
        # What an earlier pull of this very build left in other targets stays.
        kept = [
            target
            for target, artifact in (previous.artifacts if previous else {}).items()
            if previous
            and artifact == build.manifest.artifacts.get(target)
            and not BuildFolder(folder, previous).damage(target)
        ]
        artifacts = {
            target: artifact for target, artifact in build.manifest.artifacts.items() if target in (*targets, *kept)
        }
        manifest = build.manifest.model_copy(update={"artifacts": artifacts, "expected_sha256": build.expected.sha256})
        names = [*manifest.files, MANIFEST, PARITY]
        staging.check(names, Earlier(build_files(folder, previous), previous.lost_to(manifest) if previous else None))
        if isinstance(source, Folder):
            staging.protect([source.path / asset.name for asset in build.assets.values()], names)
        for target in targets:
            asset, artifact = build.assets[target], artifacts[target]
            progress(f"Fetching {asset.name}")
            file = source.asset(asset, progress)
            if asset.archived:
                unpack(file, staging.new, lambda name, own=artifact.files: name.parts[0] in own)  # type: ignore[misc]
            else:
                shutil.copyfile(file, staging.new / artifact.path)
            if BuildFolder(staging.new, manifest).damage(target):
                raise CheckFailed(f"{asset.name} does not hold the artifact that the index describes.")
        shutil.copyfile(source.asset(build.expected, progress), staging.new / EXPECTED)
        report = build.parity.with_results([result for result in build.parity.results if result.target in artifacts])
        write_record(report, staging.new / PARITY)
        if build.benchmarks and not (folder / BENCHMARK).exists():
            write_record(build.benchmarks, staging.new / BENCHMARK)
        if build.accuracy and not (folder / ACCURACY).exists():
            write_record(build.accuracy, staging.new / ACCURACY)
        publish_build(staging, manifest, previous)
    return as_build(folder, manifest, report)


def _pull_tuning(
    source: Folder | Server, index: Index, build: Released, folder: Path, overwrite: bool, progress: Progress
) -> None:
    """A tuning that was done here and still holds stays, with its variants."""
    own = BuildFolder.open(folder)
    if build.tuning is None or any(tuned.holds_for(own) for tuned in read_tuning(folder).machines.values()):
        return
    for precision in build.tuning.variants:
        (variant,) = _choose(index, [f"{build.name}-{precision}"])
        _pull(source, variant, _targets(variant, None, strict=False), folder / TUNED / precision, overwrite, progress)
    artifacts = {target: artifact.sha256 for target, artifact in own.manifest.artifacts.items()}
    machines = {key: tuned.model_copy(update={"artifacts": artifacts}) for key, tuned in build.tuning.machines.items()}
    add_tuning(folder, machines, overwrite)
