"""The source's outputs, against which every artifact of a build is judged."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from zoo._build.loss_limit import LossCheck
from zoo._build.request import Request
from zoo._build.sources.source import LoadedSource
from zoo._core.errors import ZooError
from zoo.validation.inputs import samples
from zoo.validation.inputs.free_sizes import USUAL, Sizes, has_free_sizes, sizes_to_check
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
    """Runs the source. The main thread calls `start`, `finish` and `close`; other threads wait in `references`."""

    def __init__(self, loaded: LoadedSource, request: Request) -> None:
        self._loaded, self._request = loaded, request
        self._signature, self._preprocessing = loaded.origin.signature, loaded.origin.preprocessing
        self.sizes: tuple[Sizes, ...] = (request.sizes.usual, USUAL[1])
        if request.parity and has_free_sizes(self._signature) and not loaded.model.loop_settings:
            self.sizes = sizes_to_check(loaded.open_reference(), self._signature, request.sizes)
        self._thread = ThreadPoolExecutor(1)
        self._seeded: Future[Reference] = Future()
        self._references: Future[References | None] = Future()

    def start(self) -> None:
        """Run the seeded samples in a thread, since preparing the targets takes only one core.

        The source is opened first, because no library may be imported in that thread. `finish` raises any refusal.
        """
        if not self._request.parity:
            return
        try:
            if settings := self._loaded.model.loop_settings:
                raise ZooError(
                    f"A loop depends on {', '.join(settings)}, and zoo cannot guess a value to check it with. Hold "
                    f"each, as in --inputs {settings[0]}=VALUE, or leave them as inputs with --no-parity."
                )
            self._request.progress("Running the source")
            self._runner = self._loaded.open_reference()
            in_fp32 = not any(rounding.includes("fp16") for rounding in self._runner.rounding)
        except ZooError as refusal:
            self._seeded.set_exception(refusal)
            return
        self._seeded = self._thread.submit(
            lambda: self._record(
                seeded_samples(self._signature, self._preprocessing, other_ranges=in_fp32, sizes=self.sizes)
            )
        )

    def finish(self) -> References | None:
        self._references.set_result(self._complete(self._seeded.result()) if self._request.parity else None)
        return self.references()

    def references(self) -> References | None:
        """Wait for `finish`. Without parity there are none."""
        return self._references.result()

    def close(self) -> None:
        """Unless it has finished, run no further sample and release the threads that wait."""
        self._references.cancel()
        self._thread.shutdown()

    def _complete(self, stored: Reference) -> References:
        request, signature, preprocessing, judged = self._request, self._signature, self._preprocessing, stored
        reduction = request.reduction
        calibration: Sequence[samples.Sample] = ()
        if reduction and reduction.calibration:
            with reduction.calibration.files_for(signature, request.progress) as images:
                calibration, held_out = samples.calibration_split(images, signature, preprocessing)
            judged = self._record(held_out)
            judged.notes += images.notes
        elif request.samples:
            judged = self._record(samples.samples_from(request.samples, signature, preprocessing))
        elif reduction or self._runner.is_quantized:
            scenes = QUANTIZED_SCENES if self._runner.is_quantized else GATE_SCENES
            judged = self._record(
                seeded_samples(signature, preprocessing, scenes, other_ranges=False, sizes=self.sizes)
            )
        judged.notes += request.samples.notes
        if problem := judged.nan_problem:
            raise ZooError(problem)
        return References(stored, judged, calibration, self._loss_check())

    def _record(self, chosen: Sequence[samples.Sample]) -> Reference:
        if self._request.image_input and self._preprocessing:
            chosen = samples.on_whole_pixels(chosen, self._preprocessing)
        wanted = itertools.takewhile(lambda _: not self._references.cancelled(), chosen)
        title = _TITLES.get(self._loaded.origin.source_format, "the source file")
        return Reference.record(self._runner, wanted, title, self._preprocessing)

    def _loss_check(self) -> LossCheck | None:
        loaded, reduction = self._loaded, self._request.reduction
        if reduction is None or reduction.loss_limit is None:
            return None
        self._request.progress(f"Running the source on {reduction.loss_limit.labels.name}")
        # The source is used as its artifacts will be, whatever its own file says.
        described = copy.copy(self._runner)
        described.card = loaded.origin.card({}, image_input=False).model_copy(update={"labels": loaded.labels})
        return reduction.loss_limit.check_against("the source", described, reduction.calibration.images.paths)
