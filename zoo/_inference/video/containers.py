"""Video files that FFmpeg reads."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError, summary
from zoo._core.libraries import library
from zoo._core.limits import IMAGE_PIXELS
from zoo._core.records import Array, Progress
from zoo._inference.pictures.bit_depth import from_sixteen_bits, to_pixels
from zoo._inference.video.decoded_frames import RgbConverter
from zoo._inference.video.reader import USUAL_RATE, Anchor, CutShort, Frame, Reader

_SLACK_SECONDS = 0.25
_MOST_STRIDE = 20
_MATROSKA_SEGMENT = bytes.fromhex("18538067")


class Container(Reader):
    def __init__(self, path: Path) -> None:
        self._path, self.files = path, [path]
        with self._open() as container:
            stream = container.streams.video[0]
            self.rate, self.declared = stream.guessed_rate or stream.average_rate or USUAL_RATE, stream.frames
            self._seconds = (container.duration or 0) / 1e6
            # AVI stores no times of showing, so with reordered frames those that FFmpeg makes up are out of order.
            self._has_times = not (container.format.name == "avi" and stream.codec_context.has_b_frames)

    @property
    def expected(self) -> int:
        return self.declared or round(self._seconds * self.rate)

    def _open(self) -> Any:
        av = library("av")
        try:
            # A playlist posing as a video must not reach the network.
            container = av.open(f"file:{self._path}", options={"protocol_whitelist": "file"})
        except av.FFmpegError as error:
            raise ZooError(
                f"{self._path} is not a video, or is cut off before its index ({error.strerror}). An MP4 that keeps "
                "its index at the end cannot be read without it."
            ) from error
        streams = container.streams.video
        if not streams or not streams[0].codec_context or streams[0].width * streams[0].height > IMAGE_PIXELS:
            container.close()
            raise ZooError(f"{self._path} has no video stream that can be decoded, with up to {IMAGE_PIXELS:,} pixels.")
        return container

    def index(self) -> tuple[list[Anchor], int]:
        """The key frames. A frame's number is its rank in time, which holds as long as each packet is one frame."""
        times, keys = [], []
        with self._open() as container:
            try:
                for packet in container.demux(container.streams.video[0]):
                    if packet.size and not packet.is_discard:
                        times.append(packet.pts)
                        keys += [packet.pts] * packet.is_keyframe
            except library("av").FFmpegError:
                pass  # Reading will stop there too, and say why.
        if None in times or not self._has_times:
            return [], len(times)
        times.sort()
        return [Anchor(bisect.bisect_left(times, key), key, times[0]) for key in sorted(keys)], len(times)

    def read(self, anchor: Anchor | None) -> Iterator[Frame]:
        number, first, last = (anchor.number, anchor.first_place, 0.0) if anchor else (0, None, 0.0)
        with self._open() as container:
            stream, decoding = container.streams.video[0], _Decoding(self._path)
            for frame in self._decoded(container, anchor):
                first, last = frame.pts if first is None else first, frame.time or last
                is_timed = self._has_times and frame.pts is not None and first is not None
                time = (frame.pts - first) * stream.time_base if is_timed else number / self.rate
                yield Frame(number, float(time), functools.partial(decoding.pixels, frame, number))
                number += 1
            if (missing := self._missing_seconds(container, number, last)) > 0:
                raise CutShort(f"it ends {missing:.1f} s before its declared end")
            if "matroska" in container.format.name and (missing := _missing_matroska_bytes(self._path)) > 0:
                raise CutShort(f"it ends {missing:,} bytes before its declared end")

    def _decoded(self, container: Any, anchor: Anchor | None) -> Iterator[Any]:
        stream = container.streams.video[0]
        try:
            if anchor:
                # The first packet names the encoder. Without that, FFmpeg garbles 4:4:4 video from an old x264.
                stream.codec_context.decode(next(container.demux(stream)))
                container.seek(anchor.place, stream=stream)
            for packet in container.demux(stream):
                # No packet flushes the frames that the decoder holds.
                for frame in stream.codec_context.decode(None if packet.is_corrupt else packet):
                    if not anchor or frame.pts is None or frame.pts >= anchor.place:
                        yield frame
                if packet.is_corrupt:
                    raise CutShort("its last packet is incomplete")
        except library("av").FFmpegError as error:
            raise CutShort(error.strerror or summary(error)) from error

    def spread(self, count: int) -> Iterator[Frame]:
        """Where they lie far apart only key frames are decoded, and their numbers follow from their times."""
        if self.expected <= _MOST_STRIDE * count:
            yield from super().spread(count)
            return
        with self._open() as container:
            stream, decoding, last = container.streams.video[0], _Decoding(self._path), -1
            start = stream.start_time or 0
            for wanted in range(0, self.expected, -(-self.expected // count)):
                try:
                    container.seek(start + int(wanted / self.rate / stream.time_base), stream=stream)
                    frame = next(container.decode(stream), None)
                except library("av").FFmpegError as error:
                    raise CutShort(f"{summary(error)} near frame {wanted}") from error
                if frame is None:
                    return
                number = wanted if frame.pts is None else round((frame.pts - start) * stream.time_base * self.rate)
                if number > last:
                    yield Frame(last := number, None, functools.partial(decoding.pixels, frame, number))

    def _missing_seconds(self, container: Any, count: int, last: float) -> float:
        stream = container.streams.video[0]
        start = float((stream.start_time or 0) * stream.time_base)
        if self.declared:
            # An edit list or dropped frames make the count larger than what plays, so the time must be short too.
            duration = max(
                float((stream.duration or 0) * stream.time_base),
                0 if "mp4" in container.format.name else float(self.declared / self.rate),
            )
            missing = start + duration - last - 1.5 / self.rate
            return float(missing if count < self.declared else 0)
        alone = len(container.streams) == 1  # Otherwise the duration may be the sound's.
        return float(start + (container.duration or 0) / 1e6 - last - 1 / self.rate - _SLACK_SECONDS if alone else 0)


def _missing_matroska_bytes(path: Path) -> int:
    """Matroska counts no frames, but a finished file states its length. The first set bit ends that number's width."""
    with path.open("rb") as file:
        before, mark, after = file.read(1024).partition(_MATROSKA_SEGMENT)
    width = 9 - after[0].bit_length() if after else 0
    unknown = 2 ** (7 * width) - 1
    length = int.from_bytes(after[:width], "big") & unknown
    return 0 if length == unknown else len(before + mark) + width + length - path.stat().st_size


class _Decoding:
    """For the frames of one pass through a video."""

    def __init__(self, path: Path) -> None:
        self._path, self._converter = path, RgbConverter()
        self._matrix: Array | None = None

    def pixels(self, frame: Any, number: int, bit_depth: int | None, warn: Progress) -> Array:
        layout = frame.format
        bits = layout.bits_per_pixel if layout.is_bayer else max(component.bits for component in layout.components)
        if bits <= 8:
            return self._upright(self._converter.convert(frame), frame)
        stored = from_sixteen_bits(frame.to_ndarray(format="rgb48le"), min(bits, 16), "RGB")
        return self._upright(to_pixels(stored, f"Frame {number} of {self._path}", bit_depth, warn), frame)

    def _upright(self, pixels: Array, frame: Any) -> Array:
        """A phone stores a picture on its side, with a matrix by which (x, y) is shown at (ax + cy, bx + dy)."""
        # Once, since a frame that was asked for its side data waits for the garbage collector.
        if self._matrix is None:
            stored = frame.side_data.get("DISPLAYMATRIX")
            self._matrix = np.frombuffer(bytes(stored), np.int32)[[0, 1, 3, 4]] if stored else np.array([1, 0, 0, 1])
        a, b, c, d = self._matrix.tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
