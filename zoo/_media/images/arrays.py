"""Inputs that come as arrays: images, or a model's own input."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError, blamed_on
from zoo._core.records import Array, Preprocessing, TensorSpec, format_shape
from zoo._media.images import reading


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz")


def read_array(path: Path) -> Array:
    if not path.is_file():
        raise ZooError(f"{path} does not exist.")
    with blamed_on(f"Cannot read {path}"):
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def as_batch(array: Array, spec: TensorSpec) -> Array | None:
    """Return the array as the model's own input, with a batch axis of any length. None if it is not one."""
    if array.dtype.kind not in "fiub":
        return None
    wanted, pixel_kinds = np.dtype(spec.dtype), "iu" if len(spec.shape) == 4 else "u"
    if wanted.kind == "f" and array.dtype.kind in pixel_kinds:
        return None  # Pixels, which still need the preprocessing.
    if wanted.name in ("uint8", "int8") and array.dtype.name in {"uint8", "uint16", "int16"} - {wanted.name}:
        return None  # Pixels too, which a cast would wrap around.
    if wanted.kind != "f" and array.dtype != wanted and not np.array_equal(array, array.astype(wanted)):
        return None  # Such as floats of 0 to 1, which a cast would make black.
    for candidate in (array, array[None]):
        sizes = zip(spec.shape[1:], candidate.shape[1:], strict=False)
        if candidate.size and candidate.ndim == len(spec.shape) and all(size in (None, n) for size, n in sizes):
            return candidate
    return None


def images_in(array: Array, name: str, spec: TensorSpec, bit_depth: int | None = None) -> list[Array]:
    if (image := reading.as_image(array, bit_depth, name=name)) is not None:
        return [image]
    found = (reading.as_image(item, bit_depth, name=name) for item in (array if array.ndim > 2 else []))
    images = [image for image in found if image is not None]
    if not images:
        raise ZooError(
            f"{name} holds {array.dtype.name} {format_shape(array.shape)}: neither images of 8 or 16 bits, "
            f"nor the model's own input, {spec}."
        )
    return images


def need_scaling(preprocessing: Preprocessing | None, name: str) -> Preprocessing:
    if preprocessing is None:
        raise ZooError(
            f"The model does not say how an image such as {name} becomes its input. Give --mean and --std "
            "(for -1 to 1: --mean 127.5 --std 127.5), or the inputs themselves as .npy."
        )
    return preprocessing
