"""The one rule by which values of more than 8 bits become pixels: 255 * value / white, rounded.

White is the greatest value that the file declares, or a lower one that `bit_depth` gives. An image's own range never
counts: a frame would change its brightness whenever something bright came into view. Where 16 bits may hold a camera's
12, `bit_depth` must be given.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import Array

SIXTEEN_BITS, _FOURTEEN_BITS = 65535, 16383
_FEWEST_BITS, _MOST_BITS = 8, 32


class BeyondDepth(ZooError):
    """An image holds a value below black or above white, or leaves its white in doubt."""


class DeepValues(NamedTuple):
    """Values as a file holds them: [H, W] or [H, W, channels]."""

    values: Array
    white: int | None
    """None for floats and 32-bit integers, whose type says nothing about their range."""
    mode: str
    """Pillow's name for the channels: L, LA, RGB, RGBA, RGBa or CMYK."""


def check_bit_depth(bit_depth: int | None) -> None:
    if bit_depth is not None and bit_depth not in range(_FEWEST_BITS, _MOST_BITS + 1):
        raise ZooError(f"--bit-depth is a whole number from {_FEWEST_BITS} to {_MOST_BITS}, not {bit_depth!r}.")


def from_sixteen_bits(values: Array, bits: int, mode: str) -> DeepValues:
    """Undo a decoder's shift of fewer bits to the top of 16."""
    return DeepValues(values >> (16 - bits), 2**bits - 1, mode)


def to_pixels(stored: DeepValues, name: str, bit_depth: int | None) -> Array:
    """Return the values as uint8."""
    check_bit_depth(bit_depth)
    values, white = stored.values, _white(stored, bit_depth)
    colours = values[..., :-1] if stored.mode.endswith(("A", "a")) else values  # Opaque may be any high value.
    low, high = colours.min().item(), colours.max().item()
    if not np.isfinite([low, high]).all():
        raise BeyondDepth(f"{name} holds values that are NaN or infinite.")
    slack = 0.5 * white / 255 if values.dtype.kind == "f" else 0  # What rounds to 0 or to 255.
    if low < -slack:
        raise BeyondDepth(f"{name} holds the value {low:.7g}, and black is 0. Save it without negative values.")
    if high > white + slack:
        raise BeyondDepth(f"{name} holds the value {high:.10g}, and white is {white}. {_remedy(stored, high)}")
    # Cameras of 10 to 14 bits fill at most a quarter of 16 bits.
    if bit_depth is None and white >= SIXTEEN_BITS // 2 and 0 < high <= _FOURTEEN_BITS:
        raise BeyondDepth(
            f"{name} would come out almost black: its brightest value is {high}, and white is {white}. "
            "Give the camera's depth, such as --bit-depth 12, or --bit-depth 16 if it is that dark."
        )
    return np.asarray(np.rint(values * (255 / white)).clip(0, 255), np.uint8)


def _white(stored: DeepValues, bit_depth: int | None) -> int:
    if bit_depth is None:
        return stored.white or (1 if stored.values.dtype.kind == "f" else SIXTEEN_BITS)
    stated = (1 << int(bit_depth)) - 1
    return min(stated, stored.white or stated)


def _remedy(stored: DeepValues, high: float) -> str:
    needed = max(int(high).bit_length(), _FEWEST_BITS)
    if stored.white is not None and high > stored.white:
        return "Its header is wrong, or it is damaged."
    if needed > _MOST_BITS:
        return "Save it with values of 0 to 1."
    return f"Give its real depth with --bit-depth: at least {needed}."
