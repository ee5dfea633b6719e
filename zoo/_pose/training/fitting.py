"""Training one network until its time or its steps are spent, with progress, and saved so that it can go on."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from zoo._core.records import Progress
from zoo._pose.training.examples import Examples
from zoo._pose.training.folder import Plan

if TYPE_CHECKING:
    from zoo._pose.training.learner import Learner

_RATE = 7e-3
"""For batches of 4. It grows with the root of the batch, up to 8."""
_WARM_UP = 0.04
_LEAST_STEPS = 20
_REPORT_SECONDS, _SAVE_SECONDS = 5, 10


class Clock:
    """The seconds of the budget that are spent, over all the runs of one command."""

    def __init__(self) -> None:
        self._began = time.monotonic()

    def go_on_from(self, seconds: float) -> None:
        self._began = time.monotonic() - seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began


@dataclass(frozen=True)
class Budget:
    clock: Clock
    until: float
    """On the clock."""
    steps: int | None
    """If given, it counts instead of the clock, and the result depends on the seed alone."""


def fit(
    learner: Learner,
    examples: Examples,
    plan: Plan,
    budget: Budget,
    done: float,
    rate_factor: float,
    save: Callable[[dict[str, Any]], None],
    progress: Progress,
) -> None:
    """`done` is the share of the schedule behind it. The rest is spread over what is left of the budget."""
    clock, loss = budget.clock, None
    peak = _RATE * rate_factor * math.sqrt(min(plan.lanes * plan.batch, 8) / 4)
    began = reported = saved = clock.seconds
    done_before, steps_before = done, learner.steps
    with ThreadPoolExecutor(plan.lanes) as pool:
        while done < 1:
            rate = peak * min(done / _WARM_UP + 0.02, 1) * (1 + math.cos(math.pi * done)) / 2
            latest = learner.step(examples, rate, pool, plan.lanes)
            loss, now = latest if loss is None else loss + 0.05 * (latest - loss), clock.seconds
            if learner.steps == steps_before + 1:
                began = now  # The first step compiles the graph.
            if budget.steps:
                done = learner.steps / budget.steps
            else:
                spent = (now - began) / (budget.until - began) if budget.until > began else 1
                done = min(done_before + (1 - done_before) * spent, learner.steps / _LEAST_STEPS)
            if done >= 1 or now > saved + _SAVE_SECONDS:
                saved = now
                save(learner.state() | {"done": done})
            if now > reported + _REPORT_SECONDS and done_before < done < 1 and now > began:
                reported, left = now, round((now - began) * (1 - done) / (done - done_before))
                progress(f"{done:.0%}, step {learner.steps}, loss {loss:.3g}, {left // 60}:{left % 60:02} left")
