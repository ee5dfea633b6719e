"""Inputs for a comparison, from the user's files."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo._core.errors import ZooError, blamed_on
from zoo._core.files import file_hash
from zoo._core.limits import check_zip
from zoo._core.records import Array, Preprocessing, Signature
from zoo._media.images import framing, reading
from zoo._media.images.arrays import as_batch, images_in, is_array_file, need_scaling, read_array

_MOST_FROM_FILES = 64
_AT_OWN_SIZE, _MOST_PIXELS = 3, 1080 * 2560
_CALIBRATION, _HELD_OUT = (24, 256), (32, 128)  # Crops make up the least; more than the most are left out.


class Sample(NamedTuple):
    """The inputs of one run."""

    name: str
    inputs: Sequence[Array]
    is_seeded: bool = False
    is_optional: bool = False
    """It may lie outside what the model takes, as an odd size or a guessed range may. The source decides."""
    scaling: str = ""
    """For a seeded one whose range is not the model's known range: which it is."""
    is_basic: bool = False
    """One of the few that every check runs and that a build stores."""


@dataclass(frozen=True)
class InputFiles:
    """What --samples or --calibration names."""

    paths: Sequence[Path] = ()
    bit_depth: int | None = None
    notes: list[str] = field(default_factory=list)
    """Which images were skipped, and which may not have been read as meant."""

    def __bool__(self) -> bool:
        return bool(self.paths)

    def absolute(self) -> InputFiles:
        return InputFiles([path.absolute() for path in self.paths], self.bit_depth)

    def warn(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def on_whole_pixels(samples: Sequence[Sample], preprocessing: Preprocessing) -> list[Sample]:
    """An image input takes bytes, so its source must get what those bytes stand for."""
    return [
        sample._replace(
            inputs=[
                preprocessing.apply(np.rint(preprocessing.undo(x)).clip(0, 255), x.dtype.name) for x in sample.inputs
            ]
        )
        for sample in samples
    ]


def _file_samples(
    path: Path, among: InputFiles, signature: Signature, preprocessing: Preprocessing | None, crops: int = 1
) -> Iterator[Sample]:
    spec = signature.inputs[0]
    if path.suffix.lower() == ".npz":
        with blamed_on(f"Cannot read the inputs {', '.join(signature.input_names)} from {path}"):
            check_zip(path)
            with np.load(path, allow_pickle=False) as arrays:
                yield Sample(path.name, [arrays[spec.name].astype(spec.dtype) for spec in signature.inputs])
        return
    if len(signature.inputs) > 1:
        raise ZooError(f"This model has several inputs. Give .npz files that hold {', '.join(signature.input_names)}.")
    count = (spec.shape or (1,))[0] or 1
    array = read_array(path) if is_array_file(path) else None
    if array is not None and (batch := as_batch(array, spec)) is not None:
        for start in range(0, len(batch), count):
            rows = batch.take(range(start, start + count), 0, mode="wrap").astype(spec.dtype)
            yield Sample(f"{path.name}[{start}]" if len(batch) > count else path.name, [rows])
        return
    if array is None:
        images = [reading.read_image(path, among.bit_depth, among.warn)]
    else:
        images = images_in(array, str(path), spec, among.bit_depth)
    preprocessing = need_scaling(preprocessing, path.name)
    for number, image in enumerate(images):
        whole = f"{path.name}[{number}]" if len(images) > 1 else path.name
        for index, crop in enumerate(_crops(image, math.ceil(crops / len(images)))):
            name = f"{whole} (crop {index})" if index else whole
            yield Sample(
                name, [preprocessing.apply(np.stack([framing.fit(crop, preprocessing)[0]] * count), spec.dtype)]
            )


def _crops(image: Array, count: int) -> Iterator[Array]:
    """The whole image, then seeded parts of it, every other one mirrored."""
    yield image
    random, size = np.random.default_rng(image.shape), np.array(image.shape[:2])
    for index in range(1, count):
        height, width = np.ceil(size * random.uniform(0.6, 0.95)).astype(int)
        top, left = random.integers(size - (height, width) + 1)
        yield image[top : top + height, left : left + width][:, :: -1 if index % 2 else 1]


def _spread(items: Sequence[Path], most: int) -> list[Path]:
    return [items[index * len(items) // most] for index in range(most)] if len(items) > most else list(items)


def samples_from(files: InputFiles, signature: Signature, preprocessing: Preprocessing | None) -> list[Sample]:
    """Where the batch is free, a last run holds the first two together."""
    found = (
        s
        for path in _spread(files.paths, _MOST_FROM_FILES)
        for s in _file_samples(path, files, signature, preprocessing)
    )
    samples = list(itertools.islice(found, _MOST_FROM_FILES))
    if len(samples) == 1:  # It takes two to see that a model responds to its input.
        mirrored = [np.flip(x, int(np.argmax(x.shape))).copy() if x.ndim else x for x in samples[0].inputs]
        samples.append(Sample(f"{samples[0].name}, mirrored", mirrored))
    first, second = samples[:2]
    if preprocessing and preprocessing.keeps_size:  # As `zoo run` feeds them.
        for path in [path for path in files.paths if path.suffix.lower() not in (".npy", ".npz")][:_AT_OWN_SIZE]:
            height, width = reading.read_image(path, files.bit_depth, files.warn).shape[:2]
            own = framing.at_own_size(preprocessing, signature.inputs[0].shape, height, width)
            if math.prod(own.size) <= _MOST_PIXELS:
                sample = next(_file_samples(path, files, signature, own))
                samples.append(sample._replace(name=f"{sample.name} at its own size", is_optional=True))
    pairs = list(zip(first.inputs, second.inputs, strict=True))
    if all(spec.shape[:1] == (None,) for spec in signature.inputs) and all(a.shape == b.shape for a, b in pairs):
        samples.append(Sample(f"{first.name} with {second.name}", [np.concatenate(pair) for pair in pairs]))
    return samples


def calibration_split(
    given: InputFiles, signature: Signature, preprocessing: Preprocessing | None
) -> tuple[list[Sample], list[Sample]]:
    """Return samples to calibrate on, and samples of every third file, which calibration never sees."""
    files = list({file_hash(f) if f.is_file() else str(f): f for f in _spread(given.paths, 3 * _HELD_OUT[1])}.values())
    if len(files) == 1:  # An array of many inputs is split in the same way.
        rows = list(itertools.islice(_file_samples(files[0], given, signature, preprocessing), 3 * _HELD_OUT[1]))
        if len(rows) < 2:
            raise ZooError("--calibration needs at least two different images: some are held out to judge the result.")
        return [row for index, row in enumerate(rows) if index % 3 != 1], rows[1::3]

    def take(chosen: Sequence[Path], least: int, most: int) -> list[Sample]:
        crops = math.ceil(least / len(chosen))
        found = (sample for file in chosen for sample in _file_samples(file, given, signature, preprocessing, crops))
        return list(itertools.islice(found, most))

    calibrating = [file for index, file in enumerate(files) if index % 3 != 1]
    return take(calibrating, *_CALIBRATION), take(files[1::3], *_HELD_OUT)
