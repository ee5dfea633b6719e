"""What a worker does with a step, on this machine or on a cluster."""

from __future__ import annotations

import contextlib
import functools
import getpass
import hashlib
import itertools
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import filelock

from zoo._core import machine
from zoo._pose.tracking.executors.base import Outcome, Step
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.run import Listener
from zoo._store.opening_builds import tuning_for

REPORT_SECONDS = 1
WORKERS_DIED = "Each worker that took it has died. It may be damaged, or need more memory than they have."


def run_on_worker(step: Step, report: Callable[[int], None]) -> tuple[Outcome, int]:
    """Run a step, and `report` its new frames now and then. Return its outcome, and the frames not yet reported."""
    frames, reported = 0, time.monotonic()

    def on_frame() -> None:
        nonlocal frames, reported
        frames += 1
        if time.monotonic() > reported + REPORT_SECONDS:
            report(frames)
            frames, reported = 0, time.monotonic()

    if _uses_a_gpu(step.task.job, step.task.run_id):
        _take_a_gpu()
    return step.run(Listener(on_frame, lambda _: None)), frames


@functools.lru_cache(maxsize=1)
def _uses_a_gpu(job: TrackingJob, _run_id: str) -> bool:
    """Asked on the worker, since `zoo tune` chooses for each kind of machine."""
    models = [job.pipeline.pose.model, *(animal.detector for animal in job.pipeline.animals if animal.detector)]
    tunings = filter(None, map(tuning_for, models if job.may_tune else ()))
    return job.settings.device != "cpu" or any(tuned.choice.device != "cpu" for tuned in tunings)


@functools.cache
def _take_a_gpu() -> filelock.BaseFileLock | None:
    """The workers that see the same NVIDIA cards take them in turn. Each holds its turn by a lock while it lives."""
    cards = machine.visible_nvidia_cards()
    # A batch system may give each job on a machine other cards, and number them all from 0.
    group = hashlib.sha256(f"{getpass.getuser()} {machine.nvidia_cards()} {cards}".encode()).hexdigest()[:16]
    for turn in itertools.count() if len(cards) > 1 else ():
        with contextlib.suppress(filelock.Timeout):
            lock = filelock.FileLock(Path(tempfile.gettempdir(), f"zoo-gpu-{group}-{turn}.lock"), thread_local=False)
            lock.acquire(timeout=0)
            os.environ["CUDA_VISIBLE_DEVICES"] = cards[turn % len(cards)]
            return lock
    return None
