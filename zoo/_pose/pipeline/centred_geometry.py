"""The arithmetic of trained pipelines: square crops that keep the animal's shape, and peaks between the cells.

Positions here are measured from the image's corner, so the first pixel's centre is at 0.5. Labels and results put
it at 0, as DeepLabCut does. Boxes are normalised xmin, ymin, xmax, ymax, and may reach beyond the image.
"""

from __future__ import annotations

import numpy as np
from PIL import Image

from zoo._core.records import Array

PIXEL_CENTRE = 0.5
_AROUND = np.arange(-2, 3)
_FLOOR = 0.3
"""Of a peak's height. Only what rises above it counts, so that the window's edge does not pull at the peak."""


def square(centre: Array, side: float, frame_size: Array) -> Array:
    """Return the box of whole pixels around a centre. Centre, side and `frame_size` (width, height) are pixels."""
    side = max(round(side), 2)
    corner = np.rint(centre - side / 2)
    return np.concatenate([corner / frame_size, (corner + side) / frame_size])


def window(box: Array, margin: float, frame_size: Array) -> Array:
    low, high = box[:2] * frame_size, box[2:] * frame_size
    return square((low + high) / 2, margin * float(np.abs(high - low).max()), frame_size)


def crop(frame: Array, box: Array) -> Array:
    """What lies beyond the frame is black, so that the animal stays in the middle."""
    height, width = frame.shape[:2]
    left, top, right, bottom = np.rint(box * (width, height, width, height)).astype(int).tolist()
    inside = frame[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if inside.shape[:2] == (bottom - top, right - left):
        return inside
    if frame.strides[2] == 0:  # A grey frame stays one plane, which is a third of the work.
        inside = inside[..., :1]
    padded = np.zeros((bottom - top, right - left, inside.shape[2]), frame.dtype)
    row, column = max(-top, 0), max(-left, 0)
    padded[row : row + inside.shape[0], column : column + inside.shape[1]] = inside
    return np.broadcast_to(padded, (*padded.shape[:2], frame.shape[2]))


def resized(pixels: Array, height: int, width: int) -> Image.Image:
    """With antialiasing. Blocks of pixels are averaged first, which takes a third of the time."""
    is_grey = pixels.strides[2] == 0  # As a grey video's frames are.
    image = Image.fromarray(pixels[..., 0] if is_grey else pixels)
    image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1.0)
    return image.convert("RGB") if is_grey else image


def refined(maps: Array, rows: Array, columns: Array) -> Array:
    """For maps [count, height, width] and a cell of each, return the peak's centre of mass as shares (x, y)."""
    count, height, width = maps.shape
    near_rows, near_columns = rows[:, None] + _AROUND, columns[:, None] + _AROUND
    padded = np.zeros((count, height + 4, width + 4), np.float32)
    padded[:, 2:-2, 2:-2] = maps
    mass = padded[np.arange(count)[:, None, None], near_rows[:, :, None] + 2, near_columns[:, None, :] + 2]
    mass = np.maximum(mass - _FLOOR * np.abs(mass[:, 2:3, 2:3]), 0).astype(np.float64)
    total = np.maximum(mass.sum(axis=(1, 2)), 1e-12)
    x, y = columns + mass.sum(axis=1) @ _AROUND / total, rows + mass.sum(axis=2) @ _AROUND / total
    return np.column_stack([(x + 0.5) / width, (y + 0.5) / height])


def is_peak(maps: Array) -> Array:
    """For maps [count, height, width]: whether no neighbour of each cell is higher."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(maps, ((0, 0), (1, 1), (1, 1))), maps.shape[1:], (1, 2))
    return np.asarray(maps >= around.max(axis=(1, 2)))


def peaks(maps: Array, is_allowed: Array | None = None) -> tuple[Array, Array]:
    """Return the highest peak of each map [count, height, width] as shares (x, y), and its height from 0 to 1."""
    maps = np.nan_to_num(maps)
    flat = (maps if is_allowed is None else np.where(is_allowed, maps, -np.inf)).reshape(len(maps), -1)
    rows, columns = np.divmod(flat.argmax(axis=1), maps.shape[2])
    return refined(maps, rows, columns), flat.max(axis=1).clip(0, 1).astype(np.float64)
