"""Turning a decoder's frames of 8 bits into RGB, which for a small network takes as long as the network."""

from __future__ import annotations

from typing import Any

import numpy as np

from zoo._core.libraries import library
from zoo._core.records import Array

_PLANAR_YUV = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p")
_NO_COLOUR = 128


class RgbConverter:
    """For one video, on one thread. Setting FFmpeg's converter up costs as much as a frame, so it is kept.

    Most labs film in grey, and store it as colour. Such a frame goes through a table of what FFmpeg makes of each
    level, and its three channels are one array, read-only.
    """

    def __init__(self) -> None:
        self._reformatter = library("av.video.reformatter").VideoReformatter()
        self._tables: dict[tuple[Any, ...], Array | None] = {}

    def convert(self, frame: Any) -> Array:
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
