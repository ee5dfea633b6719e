"""The interface of an executor, and the one that runs each step in this process."""

from __future__ import annotations

import bisect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from zoo._core.errors import ZooError
from zoo._pose.tracking import tasks
from zoo._pose.tracking.progress import ProgressLog, cause_of
from zoo._pose.tracking.run import Listener
from zoo._pose.tracking.tasks import CannotLoad, Finished, Split, VideoTask

Outcome: TypeAlias = Finished | Split | Exception | None


@dataclass(frozen=True)
class Step:
    """A call of one of the functions in `tasks`."""

    index: int
    """Of the video."""
    function: Callable[..., Outcome]
    task: VideoTask
    arguments: tuple[Any, ...] = ()
    attempt: int = 1

    def run(self, listener: Listener) -> Outcome:
        try:
            return self.function(self.task, listener, *self.arguments)
        except (CannotLoad, ModuleNotFoundError):
            raise
        except Exception as error:  # A decoder may raise anything on a damaged file, and the others go on.
            return ZooError(cause_of(error))


class Executor(ABC):
    def __init__(self, log: ProgressLog) -> None:
        self._log, self._waiting = log, list[Step]()

    def submit(self, step: Step) -> None:
        """Queue a step. Those of earlier videos run first, so that few videos are unfinished at any time."""
        bisect.insort(self._waiting, step, key=lambda each: each.index)

    @abstractmethod
    def completed(self) -> Iterator[tuple[Step, Outcome]]:
        """Run the steps, also those that are submitted meanwhile, and yield each as it ends."""

    @abstractmethod
    def close(self) -> None:
        """Abandon the steps that have not ended."""


class InProcess(Executor):
    def completed(self) -> Iterator[tuple[Step, Outcome]]:
        first = self._waiting[0].task
        self._log.progress("Loading the models")
        for note in tasks.pipeline_of(first.job, first.run_id).untrained_notes:  # Before the hours that it may take.
            self._log.progress(note)
        while self._waiting:
            step = self._waiting.pop(0)
            yield step, step.run(self._log.listener(step.index))

    def close(self) -> None:
        tasks.forget()
