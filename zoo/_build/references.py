"""The source's answers, against which every artifact of a build is judged."""

from __future__ import annotations

import copy
import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from zoo._build.loss_limit import LossCheck
from zoo._build.request import Request
from zoo._build.sources.source import LoadedSource
from zoo._core.errors import ZooError
from zoo.validation.inputs import samples
from zoo.validation.inputs.free_sizes import Sizes
from zoo.validation.inputs.seeded import GATE_SCENES, QUANTIZED_SCENES, seeded_samples
from zoo.validation.parity.reference import Reference

_TITLES = {None: "the definition before any pass", "pytorch": "the source in evaluation mode"}


@dataclass(frozen=True)
class References:
    stored: Reference
    """On seeded samples, which may go into a release."""
    judged: Reference
    calibration: Sequence[samples.Sample]
    loss_check: LossCheck | None


class Recorder:
    def __init__(
        self, loaded_source: LoadedSource, request: Request, sizes: Sequence[Sizes], unwanted: threading.Event
    ) -> None:
        """Once `unwanted` is set, no further sample is run."""
        if settings := loaded_source.model.loop_settings:
            raise ZooError(
                f"A loop depends on {', '.join(settings)}, and zoo cannot guess a value to check it with. Hold each, "
                f"as in --inputs {settings[0]}=VALUE, or leave them as inputs with --no-parity."
            )
        request.progress("Running the source")
        self._loaded_source, self._request, self._sizes, self._unwanted = loaded_source, request, sizes, unwanted
        self._signature, self._preprocessing = loaded_source.origin.signature, loaded_source.origin.preprocessing
        self._runner = loaded_source.open_reference()
        self._in_fp32 = not any(rounding.includes("fp16") for rounding in self._runner.rounding)

    def seeded(self) -> Reference:
        """This loads no library, so it may run in a thread."""
        return self._record(
            seeded_samples(self._signature, self._preprocessing, other_ranges=self._in_fp32, sizes=self._sizes)
        )

    def complete(self, stored: Reference) -> References:
        request, signature, preprocessing, judged = self._request, self._signature, self._preprocessing, stored
        calibration: Sequence[samples.Sample] = ()
        if request.calibration:
            with request.calibration.files_for(signature, request.progress) as images:
                calibration, held_out = samples.calibration_split(images, signature, preprocessing)
            judged = self._record(held_out)
            judged.notes += images.notes
        elif request.samples:
            judged = self._record(samples.samples_from(request.samples, signature, preprocessing))
        elif request.precision != "fp32" or self._runner.is_quantized:
            scenes = QUANTIZED_SCENES if self._runner.is_quantized else GATE_SCENES
            judged = self._record(
                seeded_samples(signature, preprocessing, scenes, other_ranges=False, sizes=self._sizes)
            )
        judged.notes += request.samples.notes
        if problem := judged.nan_problem:
            raise ZooError(problem)
        return References(stored, judged, calibration, self._loss_check())

    def _record(self, chosen: Sequence[samples.Sample]) -> Reference:
        if self._request.image_input and self._preprocessing:
            chosen = samples.on_whole_pixels(chosen, self._preprocessing)
        wanted = itertools.takewhile(lambda _: not self._unwanted.is_set(), chosen)
        title = _TITLES.get(self._loaded_source.origin.source_format, "the source file")
        return Reference.record(self._runner, wanted, title, self._preprocessing)

    def _loss_check(self) -> LossCheck | None:
        loaded_source, request = self._loaded_source, self._request
        if request.loss_limit is None:
            return None
        request.progress(f"Running the source on {request.loss_limit.labels.name}")
        # The source is used as its artifacts will be, whatever its own file says.
        described = copy.copy(self._runner)
        described.card = loaded_source.origin.card({}, image_input=False).model_copy(
            update={"labels": loaded_source.labels}
        )
        return request.loss_limit.check_against("the source", described, request.calibration.images.paths)
