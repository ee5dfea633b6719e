"""--data with --max-loss, where they decide whether fp16, int8 or a tuned choice may stand in for its source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from zoo._core.errors import ZooError
from zoo._core.files import file_hash
from zoo._core.options import flag
from zoo._inference.runner import Runner
from zoo._options.groups import LossOptions

if TYPE_CHECKING:  # Every build imports this file, and few have labels.
    from zoo._options.labelled_data import LabelledData
    from zoo.validation.accuracy.loss import Baseline, MaxLoss
    from zoo.validation.accuracy.results import Loss


@dataclass(frozen=True)
class LossLimit:
    labels: LabelledData
    max_loss: MaxLoss

    @classmethod
    def parse(cls, options: LossOptions, bit_depth: int | None) -> LossLimit | None:
        if not options["data"]:
            given = {name: options.get(name) for name in LossOptions.__annotations__ if name != "data"}
            if idle := [name for name, value in given.items() if value is not None]:
                raise ZooError(f"{flag(idle[0])} needs labelled images. Give them with --data PATH.")
            return None
        if options["max_loss"] is None:
            raise ZooError("--data needs --max-loss: how much accuracy may be lost, such as 1% or 0.5px.")
        from zoo._options.labelled_data import LabelledData
        from zoo.validation.accuracy.loss import MaxLoss

        return cls(LabelledData.parse(options, bit_depth), MaxLoss.parse(options["max_loss"]))

    def check_against(self, name: str, source: Runner, calibration: Sequence[Path]) -> LossCheck:
        from zoo._media.video.single_frames import still_hash
        from zoo.validation.accuracy.loss import Baseline
        from zoo.validation.accuracy.models import model_of_runner

        model = model_of_runner(name, source, self.labels.bit_depth)
        scorer = self.labels.scorer(model.finds)
        self.max_loss.check_fits(scorer.headline)
        scorer.check(model)
        score = scorer.score(model)
        notes = list(score.notes)
        calibrating = set(map(file_hash, calibration))
        if calibrating and (shared := sum(still_hash(image) in calibrating for image in scorer.images)):
            notes.append(f"{shared} of these images are also among those of --calibration.")
        return LossCheck(Baseline(name, scorer, score, self.max_loss, tuple(notes)), self.labels.bit_depth)


@dataclass(frozen=True)
class LossCheck:
    """It holds no model, so it can be sent to a worker."""

    baseline: Baseline
    bit_depth: int | None

    def __call__(self, name: str, runner: Runner) -> Loss:
        from zoo.validation.accuracy.models import model_of_runner

        model = model_of_runner(name, runner, self.bit_depth)
        return self.baseline.loss_of(name, self.baseline.scorer.score(model))
