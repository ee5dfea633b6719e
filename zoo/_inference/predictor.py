"""An artifact that is loaded once, and turns images into labels, boxes, keypoints or masks."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from zoo._core.errors import ZooError, blamed_on, summary
from zoo._core.records import UNTRAINED, Array, Precision, filled
from zoo._inference.results.decoding import Decoder
from zoo._inference.results.predictions import describe_findings, skipped_result
from zoo._inference.runner import Runner
from zoo._inference.tasks import TASKS
from zoo._inference.usage import Usage
from zoo._media.images import arrays, framing, reading
from zoo._media.images.bit_depth import BeyondDepth
from zoo._media.images.image_files import find_inputs

_CPU_BATCH, _GPU_BATCH = 2, 16


class _Item(NamedTuple):
    name: str
    content: Any
    """A path, an image, a row of the model's own input, or the result that stands in for one that cannot be had."""
    is_input: bool = False


class _SizeNotTaken(Exception):
    """It costs only that image's result."""


class Predictor:
    """Made by `zoo.load`. Threads may share it."""

    def __init__(self, runner: Runner, path: Path, usage: Usage, bit_depth: int | None = None) -> None:
        card, signature = runner.card, runner.signature
        self._runner, self._preprocessing = runner, usage.preprocessing(signature, card, runner.usual_sizes)
        # An image input is channels first, whatever the model behind it.
        task, built_in = (card.task, card.built_in) if card else (None, None)
        self._decoder = Decoder.of(usage.task or task, signature, built_in or self._preprocessing, runner.quantization)
        self._bit_depth = bit_depth
        self._labels = usage.labels(signature, card)
        self.info: dict[str, Any] = {
            "artifact": str(path),
            "task": self._decoder and self._decoder.task,
            "trained": card is None or card.weights != UNTRAINED,
            "runtime": runner.runtime,
            "device": runner.settings.device,
            "hardware": runner.hardware,
            "threads": runner.settings.threads,
            "preprocessing": self._preprocessing and self._preprocessing.model_dump(mode="json"),
            "labels": list(self._labels),
            **signature.model_dump(mode="json"),
        }
        """The artifact that was chosen, its task and signature, and where it runs."""

    @property
    def precision(self) -> Precision:
        """'fp32', 'fp16' or 'int8'. It is not in `info`, since another tool's file must be read through to tell."""
        return self._runner.precision

    def run(self, *inputs: Array) -> dict[str, Array]:
        """Run the model on its own inputs, with no preprocessing or decoding. Return its outputs by name."""
        signature = self._runner.signature
        with blamed_on(f"The model takes {'; '.join(map(str, signature.inputs))}"):
            return dict(zip(signature.output_names, self._runner.run(inputs), strict=True))

    def predict(
        self, images: Any, *, top: int | None = None, threshold: float = 0.3, batch: int | None = None
    ) -> list[dict[str, Any]]:
        """Return a result for each image, in order. One that cannot be read has an "error" instead.

        `images` is a path, folder, pattern, .npy file, PIL image or array, or an iterable of those. An array of 8 or
        16 bits holds RGB or grey images; one of floats is the model's own input. `top` limits the labels, boxes,
        poses or masks of an image, and `threshold` is the least score of a box or a pose.
        """
        return list(self.stream(images, top=top, threshold=threshold, batch=batch))

    def stream(
        self, images: Any, *, top: int | None = None, threshold: float = 0.3, batch: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """As `predict`, one result at a time, in memory that does not grow with their number."""
        inputs, settings = self._runner.signature.inputs, self._runner.settings
        if len(inputs) != 1 or not inputs[0].shape:
            raise ZooError(
                f"This model takes {'; '.join(map(str, inputs))}, not one batch. Use zoo.load(...).run(...)."
            )
        if (top is not None and top < 1) or (batch is not None and batch < 1) or not 0 <= threshold <= 1:
            raise ZooError("--top and --batch must be 1 or more, and --threshold from 0 to 1.")
        most = top or (TASKS[self._decoder.task].top if self._decoder else 0)
        usual = settings.batch or (_CPU_BATCH if settings.device == "cpu" else _GPU_BATCH)
        size = inputs[0].shape[0] or (1 if None in inputs[0].shape[1:] else batch or usual)
        if self._preprocessing and self._preprocessing.keeps_size:
            size = 1
        items = self._items(images, itertools.count())
        pending: collections.deque[Future[list[dict[str, Any]]]] = collections.deque()
        # With one stream, a second thread reads the next images meanwhile.
        with ThreadPoolExecutor(max(settings.streams, 2)) as pool:
            try:
                while chunk := list(itertools.islice(items, size)):
                    pending.append(pool.submit(self._predict, chunk, threshold, most))
                    if len(pending) > 2 * settings.streams:
                        yield from pending.popleft().result()
                while pending:
                    yield from pending.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)

    def _items(self, given: Any, numbers: Iterator[int]) -> Iterator[_Item]:
        if isinstance(given, str | os.PathLike):
            found = find_inputs([given])
            for path in found.files:
                try:
                    if arrays.is_array_file(path):
                        yield from self._rows(str(path), arrays.read_array(path))
                    else:
                        yield _Item(str(path), path)
                except ZooError as error:
                    yield _Item(str(path), {"error": str(error)})
            yield from (_Item(str(path), skipped_result(path)) for path in found.skipped)
        elif isinstance(given, Image.Image | np.ndarray):
            name = f"{'image' if isinstance(given, Image.Image) else 'array'} {next(numbers)}"
            try:
                if isinstance(given, Image.Image):
                    yield _Item(name, reading.pixels_of(given, self._bit_depth, name))
                else:
                    yield from self._rows(name, given)
            except BeyondDepth as error:
                yield _Item(name, {"error": str(error)})
        elif isinstance(given, Iterable) and not isinstance(given, bytes):
            for each in given:
                yield from self._items(each, numbers)
        else:
            raise ZooError(f"Cannot predict on a {type(given).__name__}. Give paths, PIL images or NumPy arrays.")

    def _rows(self, name: str, array: Array) -> Iterator[_Item]:
        spec = self._runner.signature.inputs[0]
        # Bytes of the input's very shape are images too: they may still need a crop or another channel order.
        are_images = (
            array.dtype.name == "uint8" and self._preprocessing is not None and self._preprocessing.layout == "NHWC"
        )
        batch = None if are_images else arrays.as_batch(array, spec)
        rows = arrays.images_in(array, name, spec, self._bit_depth) if batch is None else batch
        for index, row in enumerate(rows):
            yield _Item(f"{name}[{index}]" if len(rows) > 1 else name, row, batch is not None)

    def _prepare(self, item: _Item) -> tuple[dict[str, Any], Array | None, framing.Region | None]:
        spec, result = self._runner.signature.inputs[0], dict[str, Any](input=item.name)
        if item.is_input:
            row = np.asarray(item.content, spec.dtype)
            height, width = self._size_of(row)
            return result, row, framing.Region(0, 0, width, height)
        if isinstance(item.content, dict):
            return result | item.content, None, None
        pixels, warnings = item.content, list[str]()
        if isinstance(item.content, Path):
            try:
                pixels = reading.read_image(item.content, self._bit_depth, warnings.append)
            except ZooError as error:
                return result | {"error": str(error)}, None, None
        if warnings:
            result["warning"] = " ".join(warnings)
        preprocessing = arrays.need_scaling(self._preprocessing, item.name)
        if preprocessing.keeps_size:
            own = framing.at_own_size(preprocessing, spec.shape, *pixels.shape[:2])
            free = [side for side, fixed in zip(own.size, own.sides_of(spec.shape), strict=True) if fixed is None]
            # A file that lists or bounds its sizes has a default one.
            if own.rule is None or self._runner.takes([np.empty(filled(spec.shape, 1, free), np.uint8)]):
                preprocessing = own
        fitted, region = framing.fit(pixels, preprocessing)
        return (
            result | {"width": pixels.shape[1], "height": pixels.shape[0]},
            preprocessing.apply(fitted[None], spec.dtype)[0],
            region,
        )

    def _size_of(self, row: Array) -> tuple[int, int]:
        """Return the height and width of one input. Where they are free, each has its own."""
        is_free = None in self._runner.signature.inputs[0].shape[1:]
        if is_free and row.ndim == 3 and self._decoder:
            height, width = row.shape[1:] if self._decoder.channels_first else row.shape[:2]
            return height, width
        return self._decoder.size if self._decoder else (0, 0)

    def _run_at_own_size(self, batch: Array) -> list[Array]:
        """Many a model declares more sizes than it takes."""
        assert self._preprocessing
        try:
            if self._runner.takes([batch]):
                return self._runner.run([batch])
            cause = "that is not among the sizes that the file allows"
        except Exception as error:  # Each runtime has errors of its own.
            cause = summary(error).rstrip(".")
        height, width = self._preprocessing.sides_of(batch.shape)
        remedy = f"Convert it for one size, with --inputs {self._runner.signature.inputs[0].name}:SHAPE"
        if self._preprocessing.rule is None:
            remedy += f". If it lists its sizes or takes multiples of {framing.STRIDE}, "
            remedy += "give --resize letterbox, crop or stretch"
        raise _SizeNotTaken(
            f"the model does not run at a height of {height} and a width of {width}: {cause}. {remedy}."
        )

    def _predict(self, items: Sequence[_Item], threshold: float, most: int) -> list[dict[str, Any]]:
        prepared = list(map(self._prepare, items))
        if rows := [row for _, row, _ in prepared if row is not None]:
            signature, decoder = self._runner.signature, self._decoder
            padded = rows + rows[-1:] * ((signature.inputs[0].shape[0] or 0) - len(rows))
            if self._preprocessing and self._preprocessing.keeps_size and not items[0].is_input:
                try:
                    outputs = self._run_at_own_size(np.stack(padded))
                except _SizeNotTaken as error:
                    return [{"input": items[0].name, "error": f"For {items[0].name}, {error}"}]
            else:
                outputs = list(self.run(np.stack(padded)).values())
            decoder = decoder and dataclasses.replace(decoder, size=self._size_of(rows[0]))
            readable = [(result, region) for result, _, region in prepared if region is not None]
            decoded = decoder.items(outputs) if decoder else None
            for index, (result, region) in enumerate(readable):
                if decoder and decoded:
                    shape = (result["height"], result["width"]) if "height" in result else decoder.size
                    findings = decoder.decode(next(decoded), threshold, most)
                    result |= describe_findings(findings, region, self._labels, shape, most)
                else:
                    own = [x[index] if x.shape[:1] == (len(padded),) else x for x in outputs]
                    result["outputs"] = dict(zip(signature.output_names, own, strict=True))
        return [result for result, _, _ in prepared]
