"""Writing each target in a worker, reloading it there, and judging its answers against the source's."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo import _workers
from zoo._building import writing
from zoo._building.made import Made
from zoo._building.request import Job, Request, Source
from zoo._errors import ZooError, summary
from zoo._files import content_hash, total_size
from zoo._libraries import usable_cores
from zoo._manifest import EXPECTED, UNTRAINED, Artifact
from zoo._records import Card, TensorSpec
from zoo.converters.formats import Format
from zoo.converters.model import TensorFlowModel
from zoo.converters.refusal import Untranslatable
from zoo.validation import parity, samples
from zoo.validation.diagnosis import diagnose
from zoo.validation.precision_gate import Gate
from zoo.validation.recording import Recording, Reference
from zoo.validation.results import ArtifactResult
from zoo.validation.runners import open_runner
from zoo.validation.runners.adapters import unscaled
from zoo.validation.tasks import Decoder

Call = Callable[..., Any]
# What a worker needs: its libraries, and several copies of the weights.
_WORKER_BYTES, _COPIES = 2**30, 8
_LARGE_MODEL = 2**26


@dataclass(frozen=True)
class _References:
    stored: Reference
    """On seeded samples, which may go into a release."""
    judged: Reference
    gate: Gate | None
    decoder: Decoder | None


class Maker:
    def __init__(self, source: Source, request: Request, folder: Path) -> None:
        self.source, self.request, self.folder = source, request, folder.absolute()
        self._job: Future[Job] = Future()
        self._forms: dict[str, Future[Any]] = {target.name: Future() for target in request.targets}
        self._references: Future[_References | None] = Future()
        self._slots = threading.Semaphore(0)
        self._model_bytes = 0
        self._workers: set[_workers.Worker] = set()
        self._judging = threading.Lock()
        self._abandoned = False

    def make(self) -> dict[str, Made]:
        """Raises ZooError with every target's refusal, if there is one."""
        targets, jobs = self.request.targets, self.request.jobs
        with ThreadPoolExecutor(usable_cores() if jobs is None else max(jobs, 1)) as pool:
            try:
                pending = [pool.submit(self._make, target) for target in targets]
                self._lead()
                outcomes = [future.exception() or future.result() for future in pending]
            except BaseException as error:
                self._abandon(error)
                raise
        if self._model_bytes > _LARGE_MODEL:
            _workers.retire_idle()
        if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
            if not all(isinstance(error, ZooError) for error in errors):
                raise next(error for error in errors if not isinstance(error, ZooError))
            raise ZooError("\n".join(dict.fromkeys(map(str, errors)))) from errors[0]
        if references := self._references.result():
            references.stored.save(self.folder / EXPECTED)
        return {t.name: made for t, made in zip(targets, outcomes, strict=True) if isinstance(made, Made)}

    def _abandon(self, error: BaseException) -> None:
        self._abandoned = True
        for future in (self._job, *self._forms.values(), self._references):
            if not future.done():
                future.set_exception(error)
        self._slots.release(len(self.request.targets))
        for worker in list(self._workers):
            worker.close()

    def _lead(self) -> None:
        """This process's share: read the model, make the forms that writers take, and run the source."""
        job = self.source.prepare()
        _check(job, self.request)
        self._job.set_result(job)
        self._open_slots(job)
        for target in sorted(self.request.targets, key=lambda target: target.form != "graph"):
            self.request.progress(f"Preparing {target.name}")
            try:
                self._forms[target.name].set_result(_forms_for(job, target, self.request))
            except Exception as failure:
                self._forms[target.name].set_exception(failure)
        if refusals := [error for form in self._forms.values() if isinstance(error := form.exception(), ZooError)]:
            self._references.set_exception(refusals[0])
        else:
            self._references.set_result(_record_references(job, self.request) if self.request.parity else None)

    def _open_slots(self, job: Job) -> None:
        import psutil

        model = job.model
        if isinstance(model, TensorFlowModel):
            self._model_bytes = sum(value.nbytes for value in model.source.weights().values())
        else:
            self._model_bytes = model.onnx.ByteSize()
        spare = psutil.virtual_memory().available - _COPIES * self._model_bytes
        self._slots.release(max(spare // (_WORKER_BYTES + _COPIES * self._model_bytes), 1))

    @contextlib.contextmanager
    def _caller(self) -> Iterator[Call]:
        if self._abandoned:
            raise ZooError("The build was abandoned.")
        if self.request.jobs == 0:
            self._references.exception()  # Not beside the leader: libraries redirect this process's output.
            yield lambda function, *arguments: function(*arguments)
            return
        with _workers.borrowed() as worker:
            self._workers.add(worker)
            try:
                yield worker.call
            finally:
                self._workers.discard(worker)

    def _make(self, target: Format) -> Made:
        """One target's failure is its result: it does not lose the others."""
        path = self.folder / f"{self.source.name}{target.suffix}"
        error = None
        try:
            with self._caller() as call:
                call(writing.import_libraries, target, self.request.parity)
                forms = self._forms[target.name].result()
                with self._slots:
                    result, error = self._write_and_judge(call, target, forms, path)
        except Untranslatable as refusal:
            with self._judging:
                raise self._job.result().model.refusal_in(target.form, refusal.problems, refusal.target) from None
        except (ZooError, OSError, ModuleNotFoundError):
            raise
        except Exception as failure:
            result = ArtifactResult(status="error", precision=self.request.precision, message=summary(failure))
        job = self._job.result()
        result = result.model_copy(update={"target": target.name, "artifact": path.name})
        artifact = None
        if not result.failed:
            files = target.files(path)
            artifact = Artifact(
                path=path.name,
                companions=tuple(file.name for file in files[1:]),
                size=total_size(files),
                sha256=content_hash(files),
                names=target.stored_names(job.origin.signature, self.request.safe_names),
                image_input=self.request.image_input and target.takes_images,
                precision="int8" if job.model.quantized else self.request.precision,
                expected_error=error,
            )
        return Made(origin=job.origin, notes=tuple(job.model.notes), result=result, artifact=artifact)

    def _write_and_judge(
        self, call: Call, target: Format, forms: Any, path: Path
    ) -> tuple[ArtifactResult, float | None]:
        """Return the result, and for an artifact in fp16 or int8 its error on the stored samples."""
        job, request = self._job.result(), self.request
        card = _card(job, target, request)
        request.progress(f"Writing {path.name}")
        if request.precision == "fp32":
            call(writing.write, target, forms, job.origin.signature, path, card)
        references = self._references.result()
        if references is None:
            return ArtifactResult(status="skipped"), None
        try:
            if references.gate:
                request.progress(f"Gating {path.name}; finding the layers to keep in float can take minutes")
                result = call(writing.write_reduced, target, forms, job.origin.signature, path, card, references.gate)
                rough = call(writing.record_reduced, path, references.stored.samples, request.precision)
                return result, _error_on(references.stored, rough)
            request.progress(f"Checking {path.name}")
            recording = call(writing.record, path, references.judged.samples)
        except Untranslatable:
            raise
        except ZooError as error:  # Not a refusal: what was written does not load.
            raise RuntimeError(str(error)) from error
        with self._judging:
            if problem := parity.signature_problem(recording.signature, card.signature):
                return ArtifactResult(status="fail", runtime=recording.runtime, message=problem), None
            if job.model.quantized:
                from zoo.validation import quantized

                rough = [call(writing.record, path, references.stored.samples)]
                return quantized.compare(references.judged, open_runner(path)), _error_on(references.stored, rough)
            result = parity.compare(references.judged, recording, references.decoder)
            return diagnose(result, references.judged, unscaled(open_runner(path))) if result.failed else result, None


def _error_on(reference: Reference, recordings: Sequence[Recording]) -> float:
    outputs = range(len(reference.signature.outputs))
    return min(max(parity.rms_error(r.output(n), reference.output(n)) for r in recordings for n in outputs), 1e30)


def _check(job: Job, request: Request) -> None:
    if request.image_input and job.origin.preprocessing is None:
        raise ZooError("--image-input needs the scaling to build in. Give --mean and --std.")
    if job.model.quantized and request.precision != "fp32":
        raise ZooError("This model is quantised already. Leave out --precision.")
    if job.model.quantized and (others := [t.name for t in request.targets if not t.holds_quantized]):
        raise ZooError(
            f"A quantised model converts to onnx only: {', '.join(others)} could not be checked against its integer "
            "arithmetic. For a float model with its weights, use `zoo build MODEL --weights FILE`."
        )


def _forms_for(job: Job, target: Format, request: Request) -> Any:
    form = getattr(job.model, target.form)
    if request.precision == "fp32":
        return form
    try:
        proto = job.model.translated  # Folded, which a quantiser needs and someone else's ONNX may not be.
    except ZooError:
        if target.form != "onnx":
            raise
        proto = form
    return (form if target.form == "graph" else None), proto


def _record_references(job: Job, request: Request) -> _References:
    request.progress("Running the source")
    origin, runner = job.origin, job.open_reference()
    signature, how = origin.signature, origin.preprocessing
    title = "the source file" if origin.source_format else "the definition before any pass"
    decoder = Decoder.of(origin.task, signature, how, job.model.quantization)
    stored = judged = Reference.record(runner, samples.seeded_samples(signature, how), title)
    if request.precision == "fp32":
        if request.samples:
            judged = Reference.record(runner, samples.samples_from(request.samples, signature, how), title)
        return _References(stored, judged, None, decoder)
    calibration: Sequence[samples.Sample] = ()
    if request.calibration:
        calibration, held_out = samples.calibration_split(request.calibration, signature, how)
    elif request.samples:
        held_out = samples.samples_from(request.samples, signature, how)
    else:
        held_out = samples.seeded_samples(signature, how, count=16)
    answers = dataclasses.replace(Reference.record(runner, held_out, title), runner=None)
    return _References(stored, judged, Gate(calibration, answers, decoder, request.min_agreement), decoder)


def _card(job: Job, target: Format, request: Request) -> Card:
    origin, image_input = job.origin, request.image_input and target.takes_images
    names = target.stored_names(origin.signature, request.safe_names)
    signature, preprocessing = origin.signature.renamed(names), origin.preprocessing
    if image_input and preprocessing:
        pixels = TensorSpec(name=signature.inputs[0].name, shape=(1, preprocessing.depth, *preprocessing.size))
        outputs = tuple(s.model_copy(update={"shape": (s.shape[0] or 1, *s.shape[1:])}) for s in signature.outputs)
        signature = signature.model_copy(update={"inputs": (pixels,), "outputs": outputs})
        preprocessing = preprocessing.model_copy(update={"layout": "NCHW", "mean": (0.0,), "std": (1.0,)})
    return Card(
        model=origin.model,
        weights=origin.weights.file_name if origin.weights.trained else UNTRAINED,
        signature=signature,
        task=origin.task,
        preprocessing=preprocessing,
        labels=job.labels,
        precision="int8" if job.model.quantized else request.precision,
        quantization={names.get(name, name): scale for name, scale in job.model.quantization.items()},
        built_in=origin.preprocessing if image_input else None,
    )
