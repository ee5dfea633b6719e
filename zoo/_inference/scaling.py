"""`--mean` and `--std`, which are for pixels of 0 to 255."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import Array, Preprocessing
from zoo._inference.quantization import Scale, real_values

Numbers = str | float | Sequence[float] | None
# No data set's deviation is this small. Caffe's and OpenCV's factors, such as 1/255 and 0.017, are.
_LARGEST_FACTOR = 0.02


def parse_scaling(mean: Numbers, std: Numbers) -> dict[str, tuple[float, ...]]:
    """Return those of the two that were given."""
    scaling = {name: _numbers(name, given) for name, given in (("mean", mean), ("std", std)) if given is not None}
    if 0 in scaling.get("std", ()):
        raise ZooError("--std cannot be 0.")
    _refuse_other_scales(scaling.get("mean", (0.0,)), scaling.get("std", (1.0,)))
    return scaling


def _numbers(name: str, given: str | float | Sequence[float]) -> tuple[float, ...]:
    cells = re.split(r"\s*[,;]\s*|\s+", given.strip(" \t\n[](){}\"'")) if isinstance(given, str) else given
    try:
        values = np.array(cells, float).ravel()
    except (TypeError, ValueError):
        values = np.array([])
    if len(values) not in (1, 3) or not np.isfinite(values).all():
        raise ZooError(f"--{name} takes one number or three, such as 127.5 or 123.7,116.3,103.5; not '{given}'.")
    return tuple(values.tolist())


def _refuse_other_scales(mean: Sequence[float], std: Sequence[float]) -> None:
    """On pixels of 0 to 255, no model subtracts a fraction of one level, or divides by less than 1."""
    mean_is_small, std_is_small = any(map(_is_fraction, mean)), any(map(_is_fraction, std))
    if not mean_is_small and not std_is_small:
        return
    right_mean = [255 * value if _is_fraction(value) else value for value in mean]
    if all(abs(value) < _LARGEST_FACTOR for value in std):
        raise ZooError(
            f"--std {_typed(std)} looks like a factor, and zoo divides: the input is (pixel - mean) / std, for pixels "
            f"of 0 to 255. Give --mean {_typed(right_mean)} --std {_typed([1 / value for value in std])}"
        )
    right_std = [255 * value if abs(value) <= 1 else value for value in std]
    wrong = f"--mean {_typed(mean)} --std {_typed(std)}: these numbers are"
    if not mean_is_small and any(mean):
        wrong = f"--std {_typed(std)} is"
    elif max(map(abs, std)) > 1 and not std_is_small:
        wrong = f"--mean {_typed(mean)} is"
    raise ZooError(
        f"{wrong} for pixels of 0 to 1, and zoo's are 0 to 255. "
        f"Give --mean {_typed(right_mean)} --std {_typed(right_std)}"
    )


def _is_fraction(value: float) -> bool:
    return 0 < abs(value) < 1


def _typed(values: Sequence[float]) -> str:
    return ",".join(f"{value:.6g}" for value in values)


def as_flags(preprocessing: Preprocessing) -> str:
    """Return the scaling and the channel order as one would type them."""
    mean, std = (
        ",".join(f"{round(value, 4) + 0:.6g}" for value in (values[:1] if np.ptp(values) < 1e-4 else values))
        for values in (preprocessing.mean, preprocessing.std)
    )
    return f"--mean {mean} --std {std}" + (" --bgr" if preprocessing.channels == "BGR" else "")


def _black_and_white(preprocessing: Preprocessing, scale: Scale) -> Array:
    """Return what they become in each channel."""
    values = (np.array([[0.0], [255.0]]) - np.resize(preprocessing.mean, 3)) / np.resize(preprocessing.std, 3)
    return np.asarray(real_values(values, scale))


def same_scaling(found: Preprocessing, expected: Preprocessing, scales: tuple[Scale, Scale] = (None, None)) -> bool:
    """`scales` are those of quantised inputs, which agree with a float one within a step or so."""
    ours, theirs = _black_and_white(found, scales[0]), _black_and_white(expected, scales[1])
    step = 0.0 if scales[0] == scales[1] else max(scale[0] for scale in scales if scale)
    return bool(np.abs(ours - theirs).max() <= max(1.5 * step, 1e-5 * np.abs(theirs).max()))
