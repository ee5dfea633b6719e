"""Writing each target in a worker, reloading it there, and judging its answers against the source's."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from zoo._build import in_worker
from zoo._build.describing import card_for, classifier_for, notes_for, precision_of
from zoo._build.references import Recorder, References
from zoo._build.remote import Call, loaded_through
from zoo._build.request import Request, Source
from zoo._build.sources.loaded import LoadedSource
from zoo._core import workers
from zoo._core.errors import ZooError, summary
from zoo._core.files import content_hash, remove, total_size
from zoo._core.libraries import return_free_memory, usable_cores
from zoo._core.records import Classifier, FreeSizes, Signature
from zoo._inference.decoding import Decoder
from zoo._inference.runner import Runner
from zoo._quantize.keeping_float import Gate
from zoo._store.exported import Exported
from zoo._store.manifest import EXPECTED, Artifact
from zoo.converters.formats.format import Format
from zoo.converters.refusal import Untranslatable
from zoo.validation.inputs.free_sizes import USUAL, Sizes, has_free_sizes, sizes_to_check
from zoo.validation.parity.judge import Terms, judge
from zoo.validation.parity.results import ArtifactResult
from zoo.validation.parity.rules import gate

# What a worker needs: its libraries, and several copies of the weights.
_WORKER_BYTES, _COPIES = 2**30, 8
_LARGE_MODEL = 2**26


class Exporter:
    def __init__(self, source: Source, request: Request, folder: Path) -> None:
        self.source, self.request, self.folder = source, request, folder.absolute()
        self._loaded_source: Future[LoadedSource] = Future()
        self._prepared: dict[str, Future[None]] = {target.name: Future() for target in request.targets}
        self._forms: dict[str, Any] = {}
        """Of each target, from when it is prepared until its writer takes it."""
        self._beside, self._unwanted = ThreadPoolExecutor(1), threading.Event()
        self._references: Future[References | None] = Future()
        self._slots = threading.Semaphore(0)
        self._model_bytes = 0
        self._classifier: Classifier | None = None
        self._sizes: tuple[Sizes, ...] = (request.sizes.usual, USUAL[1])
        self._workers: set[workers.Worker] = set()
        self._refusing, self._measuring = threading.Lock(), threading.Lock()
        self._measured: Any = None
        self._abandoned = False

    def export(self) -> dict[str, Exported | ZooError]:
        """Return each target's result, or its refusal."""
        targets, jobs = self.request.targets, self.request.jobs
        with self._beside, ThreadPoolExecutor(usable_cores() if jobs is None else max(jobs, 1)) as pool:
            try:
                pending = [pool.submit(self._export, target) for target in targets]
                self._lead()
                outcomes = [future.exception() or future.result() for future in pending]
            except BaseException as error:
                self._abandon(error)
                raise
        if self._model_bytes > _LARGE_MODEL:
            workers.retire_idle()
        results: dict[str, Exported | ZooError] = {}
        for target, outcome in zip(targets, outcomes, strict=True):
            if not isinstance(outcome, Exported | ZooError):
                raise outcome
            results[target.name] = outcome
            if isinstance(outcome, ZooError):
                for file in target.files(self._path(target)):
                    remove(file)
        if self._references.exception() is None and (references := self._references.result()):
            references.stored.save(self.folder / EXPECTED)
        return results

    def _path(self, target: Format) -> Path:
        return self.folder / f"{self.source.name}{target.suffix}"

    def _writes_here(self, target: Format) -> bool:
        return target.writes_without_framework and self.request.precision == "fp32"

    def _abandon(self, error: BaseException) -> None:
        self._abandoned = True
        self._unwanted.set()
        futures: list[Future[Any]] = [self._loaded_source, *self._prepared.values(), self._references]
        for future in futures:
            if not future.done():
                future.set_exception(error)
        self._slots.release(len(self.request.targets))
        for worker in list(self._workers):
            worker.close()

    def _lead(self) -> None:
        """This process's share: read the model, make the forms that writers take, and run the source."""
        loaded_source = self.source.prepare()
        self.request.check_model(loaded_source.model.quantized, loaded_source.origin.preprocessing)
        _check_sizes(loaded_source.origin.signature, self.request.sizes)
        self._loaded_source.set_result(loaded_source)
        self._open_slots(loaded_source)
        self._classifier = classifier_for(loaded_source, self.request)
        if (
            self.request.parity
            and has_free_sizes(loaded_source.origin.signature)
            and not loaded_source.model.loop_settings
        ):
            self._sizes = sizes_to_check(
                loaded_source.open_reference(), loaded_source.origin.signature, self.request.sizes
            )
        if not self.request.parity:
            self._make_forms(loaded_source)
            self._references.set_result(None)
            return
        try:
            recorder = Recorder(loaded_source, self.request, self._sizes, self._unwanted)
        except ZooError:
            if self._make_forms(loaded_source):
                raise
            self._references.set_result(None)  # The refusals say more.
            return
        # Translating is Python on one core, and the source's runtime takes the others.
        seeded = self._beside.submit(recorder.seeded)
        if self._make_forms(loaded_source):
            self._references.set_result(recorder.complete(seeded.result()))
        else:
            self._unwanted.set()
            self._references.set_result(None)

    def _make_forms(self, loaded_source: LoadedSource) -> bool:
        """Return whether any target is not refused."""
        for target in sorted(self.request.targets, key=lambda target: "graph" not in target.form):
            self.request.progress(f"Preparing {target.name}")
            try:
                self._forms[target.name] = _forms_for(loaded_source, target, self.request)
                self._prepared[target.name].set_result(None)
            except Exception as failure:
                self._prepared[target.name].set_exception(failure)
        loaded_source.model.forget_forms()
        return not all(isinstance(prepared.exception(), ZooError) for prepared in self._prepared.values())

    def _open_slots(self, loaded_source: LoadedSource) -> None:
        import psutil

        self._model_bytes = loaded_source.model.weight_bytes
        spare = psutil.virtual_memory().available - _COPIES * self._model_bytes
        self._slots.release(max(spare // (_WORKER_BYTES + _COPIES * self._model_bytes), 1))

    @contextlib.contextmanager
    def _caller(self) -> Iterator[Call]:
        if self._abandoned:
            raise ZooError("The build was abandoned.")
        if self.request.jobs == 0:
            self._references.exception()  # Not beside the leader: libraries redirect this process's output.
            yield _call_here
            return
        with workers.borrowed() as worker:
            self._workers.add(worker)
            try:
                yield worker.call
            finally:
                self._workers.discard(worker)

    def _export(self, target: Format) -> Exported:
        """One target's failure is its result: it does not lose the others."""
        path, error = self._path(target), None
        try:
            with self._caller() as call:
                call(in_worker.import_libraries, target, not self._writes_here(target), self.request.parity)
                self._prepared[target.name].result()
                with self._slots:
                    result, error = self._write_and_judge(call, target, path)
        except Untranslatable as refusal:
            with self._refusing:
                raise self._loaded_source.result().model.refusal_in(
                    target.form, refusal.problems, refusal.target
                ) from None
        except (ZooError, OSError, ModuleNotFoundError):
            raise
        except Exception as failure:
            result = ArtifactResult(status="error", precision=self.request.precision, message=summary(failure))
        loaded_source = self._loaded_source.result()
        notes = (*result.notes, *notes_for(loaded_source, target, self.request))
        result = result.model_copy(update={"target": target.name, "artifact": path.name, "notes": notes})
        artifact = None
        if not result.failed:
            files = target.files(path)
            artifact = Artifact(
                path=path.name,
                companions=tuple(file.name for file in files[1:]),
                size=total_size(files),
                sha256=content_hash(files),
                names=target.stored_names(loaded_source.origin.signature, self.request.safe_names),
                image_input=self.request.image_input and target.takes_images,
                precision=precision_of(loaded_source.model, target, self.request),
                expected_error=error,
            )
        return Exported(
            origin=loaded_source.origin.with_labels(loaded_source.labels),
            notes=tuple(loaded_source.model.notes),
            result=result,
            artifact=artifact,
        )

    def _write_and_judge(self, call: Call, target: Format, path: Path) -> tuple[ArtifactResult, float | None]:
        """Return the result, and for an artifact in fp16 or int8 its error on the stored samples."""
        loaded_source, request = self._loaded_source.result(), self.request
        card = card_for(loaded_source, target, request, self._sizes[0], self._classifier)
        request.progress(f"Writing {path.name}")
        if request.precision == "fp32":
            write = _call_here if self._writes_here(target) else call
            write(in_worker.write, target, self._forms.pop(target.name), loaded_source.origin.signature, path, card)
            return_free_memory()
        references = self._references.result()
        if references is None:
            return ArtifactResult(status="skipped"), None
        origin, judged = loaded_source.origin, references.judged
        decoder = Decoder.of(origin.task, origin.signature, origin.preprocessing, loaded_source.model.quantization)
        terms = Terms(
            precision=request.precision, decoder=decoder, min_agreement=request.min_agreement, card=card, is_own=True
        )
        try:
            if request.precision == "fp32":
                request.progress(f"Checking {path.name}")
                with loaded_through(call, path) as runner:
                    return _judge_exact(references, runner, terms)
            request.progress(f"Gating {path.name}; finding the layers to keep in float can take minutes")
            held_out = dataclasses.replace(judged, runner=None)
            gating = Gate(references.calibration, held_out, terms, references.loss_check)
            forms = self._forms.pop(target.name)
            measured = self._shared_calibration(call, target, forms, references)
            result = call(in_worker.write_reduced, target, forms, origin.signature, path, card, gating, measured)
            if result.failed:
                return result, None
            errors = []
            # As a CPU rounds, and as a GPU does.
            for precision in ("fp32", "fp16") if request.precision == "fp16" else ("fp32",):
                with loaded_through(call, path, precision) as runner:
                    errors.append(gate.stored_error(references.stored, runner))
            return result, max(errors)
        except Untranslatable:
            raise
        except ZooError as error:  # Not a refusal: what was written does not load.
            raise RuntimeError(str(error)) from error

    def _shared_calibration(self, call: Call, target: Format, forms: Any, references: References) -> Any:
        """Of the targets that are quantised alike, the first to come runs the calibration inputs for all."""
        if self.request.precision != "int8" or not target.quantized_as_onnx:
            return None
        with self._measuring:
            if self._measured is None:
                signature = self._loaded_source.result().origin.signature
                self._measured = call(in_worker.measure, target, forms, signature, references.calibration)
            return self._measured


def _call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _judge_exact(references: References, runner: Runner, terms: Terms) -> tuple[ArtifactResult, float | None]:
    stored, result = references.stored, judge(references.judged, runner, terms)
    if result.failed:
        return result, None
    if stored.is_quantized:
        return result, gate.stored_error(stored, runner)
    # A later check has only the stored samples, and needs the source's noise on them, which judging measures.
    if stored is not references.judged and (seeded := judge(stored, runner, terms)).failed:
        note = f"On seeded data it fails, as `zoo verify` will without --samples: {seeded.cause}"
        result = result.model_copy(update={"notes": (*result.notes, note)})
    return result, None


def _forms_for(loaded_source: LoadedSource, target: Format, request: Request) -> Any:
    if request.precision == "fp32" and target.name in loaded_source.model.originals:
        return loaded_source.model.originals[target.name]
    form = getattr(loaded_source.model, target.form)
    if request.precision == "fp32":
        return form
    if target.form == "simplified":
        return None, form
    try:
        proto = loaded_source.model.translated  # Folded, which a quantiser needs and someone else's ONNX may not be.
    except ZooError:
        if target.form != "onnx":
            raise
        proto = form
    return (form if "graph" in target.form else None), proto


def _check_sizes(signature: Signature, sizes: FreeSizes) -> None:
    counts = {spec.shape[1:].count(None) for spec in signature.inputs} - {0}
    if (sizes.listed or sizes.most) and counts != {len(sizes.usual)}:
        raise ZooError(
            f"--coreml-sizes needs a number for each free size after the batch, and gives {len(sizes.usual)}. "
            f"The model takes {', '.join(map(str, signature.inputs))}."
        )
