"""Choosing what to run or to time, and with how many threads."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.libraries import quiet, usable_cores
from zoo._core.records import Progress
from zoo._inference.opening import open_runner, ways_to_run
from zoo._inference.runner import Runner, Settings
from zoo._inference.runtimes import best_target, can_be_timed, is_hidden
from zoo._store.build_folder import BuildFolder, is_build_folder
from zoo._store.manifest import TUNING
from zoo._store.tuned_choice import Tuned, tuned_here
from zoo.converters.formats.detection import identify

_MOST_STREAMS = 4


def tuning_for(path: Path) -> Tuned | None:
    """Of a build folder or an artifact. An artifact that was named is never exchanged, or run in bf16."""
    folder = path if is_build_folder(path) else path.parent
    tuned = tuned_here(BuildFolder.open(folder)) if (folder / TUNING).exists() and is_build_folder(folder) else None
    applies = tuned and (folder == path or (tuned.choice.path(folder) == path and not tuned.choice.bf16))
    return tuned if tuned and applies and not is_hidden(tuned.choice.device) else None


def open_for_use(path: Path, settings: Settings, may_tune: bool, parallel: bool) -> tuple[Runner, Path]:
    """Return the runner and its artifact."""
    is_folder = is_build_folder(path)
    folder = path if is_folder else path.parent
    if tuned := may_tune and tuning_for(path):
        path, settings = tuned.choice.path(folder), _as_tuned(tuned, settings, parallel)
    elif is_folder:
        build = BuildFolder.open(folder)
        able = [target for target in build.manifest.artifacts if ways_to_run(target, settings)]
        path = build.path(best_target(able or build.manifest.artifacts))
    if parallel and settings.device == "cpu" and not settings.threads:
        # On a few cores, one run on each wastes less than all of them on one run.
        cores = usable_cores()
        streams, threads = (cores, 1) if cores <= _MOST_STREAMS else (2, cores - 1)
        settings = dataclasses.replace(settings, streams=streams, threads=threads)
    with quiet():
        return open_runner(path, settings=settings), path


def _as_tuned(tuned: Tuned, asked: Settings, parallel: bool) -> Settings:
    chosen, split = tuned.choice.settings, tuned.throughput
    if asked.threads:
        return dataclasses.replace(chosen, threads=asked.threads, streams=asked.streams)
    if parallel and split:
        return dataclasses.replace(chosen, threads=split.threads, streams=split.streams, batch=split.batch)
    return dataclasses.replace(chosen, threads=0) if parallel else chosen


def ways_to_time(path: Path, ways: Sequence[Settings], progress: Progress) -> list[tuple[Path, Settings]]:
    """Of a build folder, what cannot be timed as asked is left out. A named file is refused."""
    if is_build_folder(path):
        build = BuildFolder.open(path)
        files = {build.path(target): target for target in build.manifest.artifacts}
    else:
        kind, path = identify(path)
        files = {path: kind.name}
    if not any(map(can_be_timed, files.values())):
        raise ZooError(f"{path} is Core ML, which can be timed only on macOS. Our reader's speed would say nothing.")
    for file in [file for file, target in files.items() if not can_be_timed(target)]:
        progress(f"Not timed off macOS: {file.name}")
        del files[file]
    entries = [(file, way) for file, target in files.items() for way in ways if ways_to_run(target, way)]
    return entries or [(next(iter(files)), ways[0])]  # Opening it says why it cannot run.
