"""`--scheduler`: dask.distributed, which does all the scheduling, and repeats a lost worker's step."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError, summary
from zoo._core.libraries import library
from zoo._pose.tracking.executors.base import Executor, Outcome, Step
from zoo._pose.tracking.executors.worker import REPORT_SECONDS, WORKERS_DIED, run_on_worker
from zoo._pose.tracking.progress import ProgressLog
from zoo._pose.tracking.tasks import CannotLoad

_CONNECT_SECONDS = 15
_NO_WORKER_LEFT = "No worker is left. Waiting for another; if you stop, the same command goes on from here."
_TLS_REMEDY = "Name its keys in Dask's configuration, or give zoo.track_all the cluster itself as `scheduler`."


class DaskCluster(Executor):
    def __init__(self, scheduler: Any, run_id: str, log: ProgressLog) -> None:
        super().__init__(log)
        self._client, self._is_closed = _connect(scheduler), threading.Event()
        self._client.subscribe_topic(run_id, lambda event: log.advance(*event[1]))
        self._futures = library("distributed").as_completed(loop=self._client.loop)
        self._steps: dict[str, Step] = {}

    def submit(self, step: Step) -> None:
        future = self._client.submit(_run, step, pure=False, priority=-step.index)
        self._steps[future.key] = step
        self._futures.add(future)

    def completed(self) -> Iterator[tuple[Step, Outcome]]:
        if not (has_workers := bool(self._client.nthreads())):
            self._log.progress("Waiting for a worker")
        threading.Thread(target=self._watch_workers, args=[has_workers], daemon=True).start()
        for future in self._futures:
            step = self._steps.pop(future.key)
            outcome, frames = _result_of(future)
            self._log.advance(step.index, frames)
            yield step, outcome

    def close(self) -> None:
        self._is_closed.set()
        self._client.close()

    def _watch_workers(self, had_workers: bool) -> None:
        """Say when there is no worker. Dask waits for one, which is right where a batch system may still start it."""
        with contextlib.suppress(Exception):  # The futures tell of a scheduler that has gone.
            while not self._is_closed.wait(REPORT_SECONDS):
                has_workers = bool(self._client.nthreads())
                if has_workers != had_workers and not self._is_closed.is_set():
                    self._log.progress("A worker has joined" if has_workers else _NO_WORKER_LEFT)
                had_workers = has_workers


def _connect(scheduler: Any) -> Any:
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
        return distributed.Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:  # TLS without keys is a TypeError.
        remedy = f" {_TLS_REMEDY}" if str(scheduler).startswith("tls://") else ""
        raise ZooError(f"Cannot reach a Dask scheduler at {scheduler}: {summary(error)}{remedy}") from error


def _run(step: Step) -> tuple[Outcome, int]:
    worker = library("distributed").get_worker()
    key = worker.get_current_task()

    def report(frames: int) -> None:
        if getattr(worker.state.tasks.get(key), "state", None) == "cancelled":
            raise ZooError("The command that asked for this step has gone.")
        worker.log_event(step.task.run_id, (step.index, frames))

    return run_on_worker(step, report)


def _result_of(future: Any) -> tuple[Outcome, int]:
    try:
        outcome, frames = future.result()
    except library("distributed").KilledWorker:
        return ZooError(WORKERS_DIED), 0
    except CannotLoad:
        raise
    except ModuleNotFoundError as error:
        raise ZooError(
            f"A worker lacks {error.name}. Give the workers the same environment as this command."
        ) from error
    except Exception as error:
        if future.cancelled():
            raise ZooError("The scheduler or the workers are gone. The same command goes on from here.") from error
        return error, 0
    return outcome, frames
