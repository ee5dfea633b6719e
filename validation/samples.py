"""Seeded inputs that look like pictures: plain noise averages out, and hides faults in pooling and padding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zoo._errors import ZooError
from zoo._records import Array, Preprocessing, Signature, TensorSpec

BATCHES = (1, 1, 3)
# For free sizes other than the batch: a usual size, then a map that is not square.
_FREE_SIZES = ((224, 224), (224, 224), (256, 288))
_LARGEST_INPUT = 2**28


def texture(random: np.random.Generator, shape: Sequence[int]) -> Array:
    """Return values in (-1, 1) with structure at every scale along every long axis."""
    total = np.zeros(shape, np.float32)
    roughness = random.uniform(0.5, 1.0)
    for octave, cells in enumerate((2, 5, 13, 37, max(shape, default=1))):
        counts = [size if size <= 4 else min(size, cells) for size in shape]
        layer = random.standard_normal(counts, np.float32)
        for axis, (size, count) in enumerate(zip(shape, counts, strict=True)):
            layer = layer.take(np.arange(size) * count // size, axis)
        total += layer * np.float32(roughness**octave)
    return np.asarray(np.tanh(0.5 * total))


def _pictures(random: np.random.Generator, count: int, shape: Sequence[int]) -> Array:
    return np.stack([np.rint(127.5 * (texture(random, shape) + 1)) for _ in range(count)])


def _array(random: np.random.Generator, spec: TensorSpec, batch: int, free: Sequence[int]) -> Array:
    sizes = iter([*free] * len(spec.shape))
    shape = [size if size is not None else next(sizes) if axis else batch for axis, size in enumerate(spec.shape)]
    if np.prod(shape, dtype=float) > _LARGEST_INPUT:
        raise ZooError(f"Input {spec} has more than {_LARGEST_INPUT:,} values, the limit for one input.")
    values = (
        np.stack([texture(random, shape[1:]) for _ in range(shape[0])]) if len(shape) > 1 else texture(random, shape)
    )
    dtype = np.dtype(spec.dtype)
    if dtype.kind in "iu" and dtype.itemsize == 1:
        return np.asarray(np.rint(127.5 * (values + 1)) + np.iinfo(dtype).min, dtype)
    return np.asarray(values if dtype.kind == "f" else values > 0, dtype)


def seeded_samples(signature: Signature, preprocessing: Preprocessing | None, seed: int = 0) -> list[list[Array]]:
    """Return the inputs of several runs, at batch 1 and above where the batch is free."""
    random, runs = np.random.default_rng(seed), []
    for batch, free in zip(BATCHES, _FREE_SIZES, strict=True):
        if preprocessing and len(signature.inputs) == 1:
            spec = signature.inputs[0]
            pictures = _pictures(random, spec.shape[0] or batch, (*preprocessing.size, preprocessing.depth))
            runs.append([preprocessing.apply(pictures).astype(spec.dtype)])
        else:
            runs.append([_array(random, spec, batch, free) for spec in signature.inputs])
    return runs
