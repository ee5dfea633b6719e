"""Frames to an MP4 file."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from PIL import Image

from zoo._core.libraries import library

_TICKS = 60_000
"""In a second. The usual rates divide it, and MPEG-4 takes no more than 65,535."""


def write_video(images: Iterable[Image.Image], path: Path, rate: Fraction, times: Iterable[float | None] = ()) -> None:
    """Each image is shown at its time in seconds. Those without one follow at `rate`."""
    av, first, last = library("av"), None, -1
    with av.open(f"file:{path}", "w", format="mp4") as container:
        codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
        stream = container.add_stream(codec, rate=rate.limit_denominator(1001), options={"preset": "veryfast"})
        # x264's output depends on its number of threads, which would follow the machine.
        stream.codec_context.time_base, stream.codec_context.thread_count = Fraction(1, _TICKS), 2
        endless_times = itertools.chain(times, itertools.repeat(None))
        for number, (image, time) in enumerate(zip(images, endless_times, strict=False)):
            time = float(number / rate) if time is None else time
            if first is None:
                first, stream.pix_fmt = time, "yuv420p"
                stream.width, stream.height = (side + side % 2 for side in image.size)
            frame = av.VideoFrame.from_image(image)
            frame.time_base = Fraction(1, _TICKS)
            frame.pts = last = max(round((time - first) * _TICKS), last + 1)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
