"""`--workers`: processes on this machine."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from zoo._core.errors import ZooError
from zoo._core.workers import Crashed, Worker, notify
from zoo._pose.tracking.executors.base import Executor, Outcome, Step
from zoo._pose.tracking.executors.worker import REPORT_SECONDS, WORKERS_DIED, run_on_worker
from zoo._pose.tracking.progress import ProgressLog

_MOST_ATTEMPTS = 3


class LocalProcesses(Executor):
    def __init__(self, count: int, log: ProgressLog) -> None:
        super().__init__(log)
        self._workers, self._callers = [Worker() for _ in range(count)], ThreadPoolExecutor(count)
        for worker in self._workers:
            worker.start(_import_tracking)

    def completed(self) -> Iterator[tuple[Step, Outcome]]:
        idle = list(self._workers)
        running: dict[Future[Outcome], tuple[Worker, Step]] = {}
        while self._waiting or running:
            while self._waiting and idle:
                worker, step = idle.pop(), self._waiting.pop(0)
                running[self._callers.submit(self._run, worker, step)] = worker, step
            # Without a timeout, Windows would not deliver Ctrl-C.
            for future in wait(running, REPORT_SECONDS, FIRST_COMPLETED).done:
                worker, step = running.pop(future)
                if not isinstance(future.exception(), Crashed):
                    idle.append(worker)
                    yield step, future.result()
                    continue
                idle.append(replacement := Worker())
                self._workers.append(replacement)
                if step.attempt < _MOST_ATTEMPTS:
                    self.submit(dataclasses.replace(step, attempt=step.attempt + 1))
                else:
                    yield step, ZooError(WORKERS_DIED)

    def _run(self, worker: Worker, step: Step) -> Outcome:
        advance = functools.partial(self._log.advance, step.index)
        outcome, frames = worker.call(run_on_worker, step, notify, listener=advance)
        advance(frames)
        return outcome

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._callers.shutdown()


def _import_tracking() -> None:
    """Receiving this function imports its module, so a worker does that while it has no step."""
