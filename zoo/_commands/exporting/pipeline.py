"""From a source to a build folder: take each target from the cache or export it, then publish them together."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from zoo._commands.exporting.request import Request, Source
from zoo._core.errors import CheckFailed, ZooError
from zoo._core.files import content_hash, file_hash
from zoo._core.installed import library_versions
from zoo._core.libraries import quiet
from zoo._store.build_cache import BuildCache
from zoo._store.build_folder import FAILED, Build, BuildFolder, as_build, previous_build
from zoo._store.exported import Exported
from zoo._store.json_files import read_record, write_record
from zoo._store.manifest import EXPECTED, MANIFEST, PARITY, Artifact, Manifest, Origin
from zoo._store.staging import staged
from zoo._store.usage_notes import write_readme
from zoo.validation.results import ArtifactResult, ParityReport


def produce(source: Source, request: Request, folder: Path) -> Build:
    with staged(folder) as staging, quiet():
        previous = previous_build(staging)
        ours = previous.files if previous else []
        planned = [file.name for t in request.targets for file in t.files(Path(f"{source.name}{t.suffix}"))]
        staging.refuse_to_overwrite([*planned, EXPECTED], ours)
        _protect(source.files, [folder / name for name in (*ours, FAILED)])
        exported, refused = _gather(source, request, staging.new)
        reasons = "\n".join(dict.fromkeys(map(str, refused.values())))
        if not exported:
            raise ZooError(reasons) from next(iter(refused.values()))
        first = next(iter(exported.values()))
        origin = first.origin.model_copy(update={"weights": first.origin.weights.model_copy(update=source.location)})
        kept, carried = _still_valid(previous, origin, exported, folder)
        artifacts = {name: entry.artifact for name, entry in exported.items() if entry.artifact}
        expected = previous.expected_sha256 if previous and kept else None
        if (staging.new / EXPECTED).exists():
            expected = file_hash(staging.new / EXPECTED)
        if previous and kept and previous.is_from_first_release:
            from zoo._commands.exporting.upgrade import brought_up_to_date

            kept, carried = brought_up_to_date(BuildFolder(folder, previous), kept, carried, staging.new / EXPECTED)
        manifest = Manifest(
            **dict(origin),
            artifacts=kept | artifacts,
            expected_sha256=expected,
            notes=first.notes,
            libraries=library_versions(),
        )
        report = ParityReport.of(origin.model, [*carried, *(entry.result for entry in exported.values())])
        failed = [entry.result for entry in exported.values() if entry.result.failed]
        if failed:
            _set_aside(request, failed, report, staging.new)
        # A build in which everything failed does not replace a good one.
        replaces = bool(artifacts) or previous is None or not previous.artifacts
        if replaces:
            write_record(manifest, staging.new / MANIFEST)
            write_record(report, staging.new / PARITY)
            if manifest.artifacts:
                write_readme(manifest, staging)
        else:
            (staging.new / EXPECTED).unlink(missing_ok=True)
        staging.publish([FAILED, *(set(ours) - set(manifest.files) if replaces else ())])
    build = as_build(folder, manifest, report)
    causes = "\n".join(f"  {result.target}: {result.cause}" for result in failed)
    failure = f"{origin.model} failed; see {folder / FAILED}\n{causes}" if failed else ""
    if refused:
        raise ZooError(f"Not written: {', '.join(refused)}.\n{reasons}\n{failure}".rstrip(), build)
    if failed:
        raise CheckFailed(failure, build)
    return build


def _gather(source: Source, request: Request, folder: Path) -> tuple[dict[str, Exported], dict[str, ZooError]]:
    """Return the targets that were written, and those that were refused."""
    cache = BuildCache(request.identity(source)) if request.cache else None
    exported = {t.name: entry for t in request.targets if cache and (entry := cache.restore(t, folder))}
    if exported:
        request.progress(f"Unchanged, so taken from the cache: {', '.join(exported)}")
    refused = {}
    if missing := [target for target in request.targets if target.name not in exported]:
        source.screen()
        from zoo._commands.exporting.export import Exporter

        outcomes = Exporter(source, dataclasses.replace(request, targets=missing), folder).export()
        for target in missing:
            if isinstance(outcome := outcomes[target.name], ZooError):
                refused[target.name] = outcome
                continue
            exported[target.name] = outcome
            if cache:
                cache.store(target, outcome, folder)
    return {t.name: exported[t.name] for t in request.targets if t.name in exported}, refused


def _set_aside(request: Request, failed: Sequence[ArtifactResult], report: ParityReport, folder: Path) -> None:
    (folder / FAILED).mkdir()
    targets = {target.name: target for target in request.targets}
    for result in failed:
        for file in filter(Path.exists, targets[result.target].files(folder / result.artifact)):
            file.rename(folder / FAILED / f"{file.name}.failed")
    write_record(report, folder / FAILED / PARITY)


def _still_valid(
    previous: Manifest | None, origin: Origin, exported: Mapping[str, Exported], folder: Path
) -> tuple[dict[str, Artifact], list[ArtifactResult]]:
    """Return the artifacts of other targets that an earlier build of the very same model left here."""
    kept, results = {}, []
    if previous is not None and previous.has_origin(origin):
        with contextlib.suppress(OSError, ZooError):
            for result in read_record(ParityReport, folder / PARITY).results:
                artifact = previous.artifacts.get(result.target)
                paths = [folder / name for name in artifact.files] if artifact and result.target not in exported else []
                if artifact and paths and all(map(Path.exists, paths)) and content_hash(paths) == artifact.sha256:
                    kept[result.target] = artifact
                    results.append(result)
    return kept, results


def _protect(sources: Sequence[Path], replaced: Sequence[Path]) -> None:
    for source in sources:
        if any(source.resolve().is_relative_to(path.resolve()) for path in replaced):
            raise ZooError(f"{source} is part of the build that this one would replace. Choose another --out.")
