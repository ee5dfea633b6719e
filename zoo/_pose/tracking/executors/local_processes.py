"""`--workers`: processes on this machine. Unlike multiprocessing's, loky's do not run the caller's script again."""

from __future__ import annotations

import contextlib
import dataclasses
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection

import loky

from zoo._core.errors import ZooError
from zoo._core.libraries import claim_process, silenced
from zoo._pose.tracking.executors.base import Executor, Outcome, Step
from zoo._pose.tracking.executors.worker import REPORT_SECONDS, WORKERS_DIED, run_on_worker
from zoo._pose.tracking.progress import ProgressLog

_MOST_ATTEMPTS = 3
# loky would take the loaded models for a leak, and replace the process.
_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
_parent: Connection
"""In a worker: its end of the pipe."""


class LocalProcesses(Executor):
    def __init__(self, count: int, log: ProgressLog) -> None:
        super().__init__(log)
        self._workers = [_Worker() for _ in range(count)]

    def completed(self) -> Iterator[tuple[Step, Outcome]]:
        idle = list(self._workers)
        running: dict[Future[tuple[Outcome, int]], tuple[_Worker, Step]] = {}
        while self._waiting or running:
            while self._waiting and idle:
                worker, step = idle.pop(), self._waiting.pop(0)
                running[worker.submit(step)] = worker, step
            done, _ = wait(running, REPORT_SECONDS, FIRST_COMPLETED)
            for worker, step in running.values():
                while worker.pipe.poll():
                    self._log.advance(step.index, worker.pipe.recv())
            for future in done:
                worker, step = running.pop(future)
                idle.append(worker)
                if not isinstance(future.exception(), BrokenProcessPool):
                    outcome, frames = future.result()
                    self._log.advance(step.index, frames)
                    yield step, outcome
                elif step.attempt < _MOST_ATTEMPTS:
                    self.submit(dataclasses.replace(step, attempt=step.attempt + 1))
                else:
                    yield step, ZooError(WORKERS_DIED)

    def close(self) -> None:
        for worker in self._workers:
            worker.pool.shutdown(kill_workers=True)


class _Worker:
    """One process in a pool of its own, since a process that dies breaks its whole pool."""

    def __init__(self) -> None:
        self.pipe, self._far_end = multiprocessing.Pipe()
        self._start()

    def _start(self) -> None:
        with _safe_path():
            self.pool = loky.ProcessPoolExecutor(1, initializer=_set_up, initargs=[self._far_end], env=_ENVIRONMENT)
            self.pool.submit(int)  # The process starts with its first call, and can import while it has no step.

    def submit(self, step: Step) -> Future[tuple[Outcome, int]]:
        future: Future[tuple[Outcome, int]]
        try:
            future = self.pool.submit(_run, step)
        except BrokenProcessPool:
            self._start()
            future = self.pool.submit(_run, step)
        return future


@contextlib.contextmanager
def _safe_path() -> Iterator[None]:
    """Keep the working folder off the path of the processes that loky starts, or they would run a user's random.py."""
    before = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = before or "1"
    try:
        yield
    finally:
        if not before:
            os.environ.pop("PYTHONSAFEPATH", None)


def _set_up(parent: Connection) -> None:
    global _parent
    _parent = parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what an interruption ends.
    claim_process()
    threading.Thread(target=_exit_with_the_parent, daemon=True).start()


def _exit_with_the_parent() -> None:
    """The parent sends nothing, so the wait ends when its end closes, as it does even if it is killed."""
    try:
        _parent.recv()
    finally:
        os._exit(0)


def _run(step: Step) -> tuple[Outcome, int]:
    with silenced():
        return run_on_worker(step, _parent.send)
