"""Turning a decoder's frames into upright RGB, which for a small network takes as long as the network."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.libraries import library
from zoo._core.records import Array
from zoo._media.images.bit_depth import from_sixteen_bits, to_pixels

_PLANAR_YUV = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p")
_NO_COLOUR = 128


class RgbConverter:
    """For one pass through a video, on one thread. Setting FFmpeg's converter up costs a frame, so it is kept.

    Most labs film in grey, and store it as colour. Such a frame goes through a table of what FFmpeg makes of each
    level, and its three channels are one array, read-only.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._reformatter = library("av.video.reformatter").VideoReformatter()
        self._tables: dict[tuple[Any, ...], Array | None] = {}
        self._matrix: Array | None = None

    def pixels(self, frame: Any, number: int, bit_depth: int | None) -> Array:
        layout = frame.format
        bits = layout.bits_per_pixel if layout.is_bayer else max(component.bits for component in layout.components)
        if bits <= 8:
            return self._upright(self._from_eight_bits(frame), frame)
        stored = from_sixteen_bits(frame.to_ndarray(format="rgb48le"), min(bits, 16), "RGB")
        return self._upright(to_pixels(stored, f"Frame {number} of {self._path}", bit_depth), frame)

    def _upright(self, pixels: Array, frame: Any) -> Array:
        """A phone stores an image on its side, with a matrix by which (x, y) is shown at (ax + cy, bx + dy)."""
        # Once, since a frame that was asked for its side data waits for the garbage collector.
        if self._matrix is None:
            stored = frame.side_data.get("DISPLAYMATRIX")
            self._matrix = np.frombuffer(bytes(stored), np.int32)[[0, 1, 3, 4]] if stored else np.array([1, 0, 0, 1])
        a, b, c, d = self._matrix.tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]

    def _from_eight_bits(self, frame: Any) -> Array:
        if frame.format.name in _PLANAR_YUV and all(map(_is_neutral, frame.planes[1:])):
            kind = (frame.format.name, frame.color_range, frame.colorspace, frame.width, frame.height)
            if kind not in self._tables:
                self._tables[kind] = self._table_for(frame)
            if (table := self._tables[kind]) is not None:
                grey = table.take(_values(frame.planes[0]))
                return np.broadcast_to(grey[..., None], (*grey.shape, 3))
        return self._by_ffmpeg(frame)

    def _by_ffmpeg(self, frame: Any) -> Array:
        return np.asarray(self._reformatter.reformat(frame, format="rgb24").to_ndarray())

    def _table_for(self, frame: Any) -> Array | None:
        """None unless FFmpeg gives each level one grey, wherever it lies in a frame like this one."""
        ramp = library("av").VideoFrame(frame.width, frame.height, frame.format.name)
        ramp.color_range, ramp.colorspace = frame.color_range, frame.colorspace
        for index, plane in enumerate(ramp.planes):
            plane.update(np.resize(np.arange(257) if index == 0 else _NO_COLOUR, plane.buffer_size).astype(np.uint8))
        levels, rgb, table = _values(ramp.planes[0]), self._by_ffmpeg(ramp), np.zeros(256, np.uint8)
        table[levels] = rgb[..., 0]
        return table if len(np.unique(levels)) == len(table) and (table[levels][..., None] == rgb).all() else None


def _values(plane: Any) -> Array:
    return np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)[:, : plane.width]


def _is_neutral(plane: Any) -> bool:
    return plane.line_size > 0 and bool((_values(plane) == _NO_COLOUR).all())
