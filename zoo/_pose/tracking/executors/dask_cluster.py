"""Sharing the work through dask.distributed, which does all the scheduling, and repeats a lost worker's task."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import getpass
import hashlib
import itertools
import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from zoo._core import machine
from zoo._core.errors import ZooError, summary
from zoo._core.libraries import library, quiet
from zoo._core.records import Progress
from zoo._core.workers import Crashed, Worker
from zoo._pose.tracking import tasks
from zoo._pose.tracking.job import TrackingJob
from zoo._pose.tracking.progress import ProgressLog
from zoo._pose.tracking.tasks import CannotLoad, Finished, Listener, Split, VideoTask
from zoo._store.opening_builds import tuning_for

_LOOPBACK = "127.0.0.1"
_NO_PAGES = f"{_LOOPBACK}:0"
"""Dask serves some status pages even without its dashboard, by default to every host."""
_CONNECT_SECONDS, _REPORT_SECONDS, _QUIET_SECONDS = 15, 1, 2
_MOST_FALSE_STARTS = 3
_NO_WORKER_LEFT = "No worker is left. Waiting for another; if you stop, the same command goes on from here."
_TLS_REMEDY = "Name its keys in Dask's configuration, or give zoo.track_all the cluster itself as `scheduler`."


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """`scheduler` is an address, the file that a scheduler wrote, or Dask's cluster or client, which stays open.

    Those two carry their TLS keys. For the others, Dask's own configuration gives any.
    """
    distributed = library("distributed")
    if isinstance(scheduler, distributed.Client):
        if scheduler.scheduler is None:
            raise ZooError("The Dask client is closed. Give one that is connected.")
        where = {"address": scheduler.scheduler.address, "security": scheduler.security}
    elif isinstance(scheduler, str | os.PathLike):
        where = {"scheduler_file" if Path(scheduler).is_file() else "address": os.fspath(scheduler)}
    else:
        where = {"address": scheduler}
    try:
        client = distributed.Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:  # TLS without keys is a TypeError.
        remedy = f" {_TLS_REMEDY}" if str(scheduler).startswith("tls://") else ""
        raise ZooError(f"Cannot reach a Dask scheduler at {scheduler}: {summary(error)}{remedy}") from error
    with client:
        yield client


@contextlib.contextmanager
def local(count: int) -> Iterator[Any]:
    """Yield a client of a scheduler in this process.

    Whoever reaches a scheduler can run code on its workers, so it takes only keys that are made for this run. The
    workers are zoo's own processes: they end with this one, and unlike Dask's do not run the caller's script again.
    """
    keepers = [_Keeper() for _ in range(count)]
    try:
        distributed = library("distributed")
        library("cryptography")
        security = distributed.Security.temporary()
        options = {"n_workers": 0, "host": _LOOPBACK, "dashboard_address": _NO_PAGES, "security": security}
        with (
            distributed.LocalCluster(**options, scheduler_kwargs={"dashboard": False}, silence_logs=False) as cluster,
            distributed.Client(cluster, set_as_default=False) as client,
        ):
            try:
                for keeper in keepers:
                    keeper.serve(cluster.scheduler_address, security, client)
                yield client
            finally:
                for keeper in keepers:
                    keeper.stop()
    finally:
        for keeper in keepers:
            keeper.stop()


class _Keeper:
    """Keeps one worker's process alive."""

    def __init__(self) -> None:
        self._process, self._is_stopped, self._turn = Worker(), False, threading.Lock()
        self._thread = threading.Thread(target=self._warm_up, daemon=True)
        self._thread.start()

    def _warm_up(self) -> None:
        with contextlib.suppress(Crashed, ZooError):
            self._process.call(_import_dask)

    def serve(self, address: str, security: Any, client: Any) -> None:
        def keep() -> None:
            self._thread.join()
            false_starts = 0
            while false_starts < _MOST_FALSE_STARTS:
                began = time.monotonic()
                with contextlib.suppress(Exception):  # However it ends, Dask gives its task to another.
                    self._process.call(_serve, address, security)
                false_starts = false_starts + 1 if time.monotonic() < began + _QUIET_SECONDS else 0
                with self._turn:
                    self._process.close()
                    if self._is_stopped:
                        return
                    self._process = Worker()
            client.close()  # Or the work would wait for ever.

        threading.Thread(target=keep, daemon=True).start()

    def stop(self) -> None:
        with self._turn:
            self._is_stopped = True
            self._process.close()


def _import_dask() -> None:
    library("distributed")


def _serve(address: str, security: Any) -> None:
    async def serve() -> None:
        options = {"nthreads": 1, "host": _LOOPBACK, "dashboard_address": _NO_PAGES, "memory_limit": 0}
        # It spills nothing, and a folder of its own would outlive a process that is killed.
        async with library("distributed").Worker(address, security=security, data={}, **options) as worker:
            await worker.finished()

    asyncio.run(serve())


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


class _Abandoned(Exception):
    """The command that asked for this task has gone."""


def _on_worker(step: Callable[..., Any], task: VideoTask, index: int, *arguments: Any) -> tuple[Any, int]:
    """Return the step's result or its error, and how many of its frames have not been reported."""
    worker = library("distributed").get_worker()
    key, frames, reported = worker.get_current_task(), 0, time.monotonic()

    def on_frame() -> None:
        nonlocal frames, reported
        frames += 1
        if time.monotonic() > reported + _REPORT_SECONDS:
            if getattr(worker.state.tasks.get(key), "state", None) == "cancelled":
                raise _Abandoned
            worker.log_event(task.run_id, (index, frames))
            frames, reported = 0, time.monotonic()

    try:
        if _uses_a_gpu(task.job, task.run_id):
            _take_a_gpu()
        return step(task, Listener(on_frame, lambda _: None), *arguments), frames
    except (ZooError, OSError) as error:
        return error, frames


@contextlib.contextmanager
def _watching_workers(client: Any, progress: Progress) -> Iterator[None]:
    """Say when there is no worker. Dask waits for one, which is right where a batch system may still start it."""
    is_over = threading.Event()

    def watch(had_workers: bool) -> None:
        with contextlib.suppress(Exception):  # The futures tell of a scheduler that has gone.
            while not is_over.wait(_REPORT_SECONDS):
                has_workers = bool(client.nthreads())
                if has_workers != had_workers and not is_over.is_set():
                    progress("A worker has joined" if has_workers else _NO_WORKER_LEFT)
                had_workers = has_workers

    if not (has_workers := bool(client.nthreads())):
        progress("Waiting for a worker")
    threading.Thread(target=watch, args=[has_workers], daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def run_on(client: Any, work: dict[int, VideoTask], log: ProgressLog, piece_frames: int | None) -> None:
    """Earlier videos come first, so that few are unfinished at any time."""
    distributed = library("distributed")
    pending, steps = distributed.as_completed(loop=client.loop), {}
    unfinished_pieces: Counter[int] = Counter()

    def submit(step: Callable[..., Any], index: int, *arguments: Any) -> None:
        future = client.submit(_on_worker, step, work[index], index, *arguments, pure=False, priority=-index)
        steps[future.key] = step, index
        pending.add(future)

    run_id = next(iter(work.values())).run_id
    client.subscribe_topic(run_id, lambda event: log.advance(*event[1]))
    for index in work:
        submit(tasks.begin, index, True, piece_frames)
    with quiet(), _watching_workers(client, log.progress):
        for future in pending:
            step, index = steps.pop(future.key)
            result = _result_of(future, index, log)
            if step is tasks.track_piece:
                unfinished_pieces[index] -= 1
                if not unfinished_pieces[index]:
                    submit(tasks.join, index)
            elif isinstance(result, Split):
                work[index], unfinished_pieces[index] = result.task, len(result.pieces)
                for piece in result.pieces:
                    submit(tasks.track_piece, index, piece)
            else:
                log.settle(index, result)


def _result_of(future: Any, index: int, log: ProgressLog) -> Finished | Split | Exception:
    distributed = library("distributed")
    try:
        result, frames = future.result()
    except distributed.KilledWorker:
        return ZooError("Each worker that took it has died. It may be damaged, or need more memory than they have.")
    except ModuleNotFoundError as error:
        raise ZooError(
            f"A worker lacks {error.name}. Give the workers the same environment as this command."
        ) from error
    except Exception as error:
        if future.cancelled():
            raise ZooError("The scheduler or the workers are gone. The same command goes on from here.") from error
        return error
    if isinstance(result, CannotLoad):
        raise result
    log.advance(index, frames)
    outcome: Finished | Split | Exception = result
    return outcome
