"""Frames from a video file or a folder of pictures, and frames to a video file."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from PIL import Image

from zoo._core.errors import ZooError, summary
from zoo._core.files import check_not_a_stub, content_hash, total_size
from zoo._core.libraries import library
from zoo._core.limits import IMAGE_PIXELS
from zoo._core.records import Array
from zoo._inference.pictures import images
from zoo._inference.pictures.bit_depth import BeyondDepth, from_sixteen_bits, to_pixels
from zoo._inference.pictures.decoded_frames import RgbConverter
from zoo._inference.pictures.picture_files import find_frames

_USUAL_RATE = Fraction(30)
_SLACK_SECONDS = 0.25
_MOST_STRIDE = 20


class Video:
    """Reading stops at the first frame that cannot be had, and `problem` then says why."""

    def __init__(self, path: Path, bit_depth: int | None = None) -> None:
        self.path, self.bit_depth, self.rate = path, bit_depth, _USUAL_RATE
        self.problem: str | None = None
        self.skipped: str | None = None
        """Names the pictures of a folder that cannot be read."""
        self._first_warning: str | None = None
        self._warning_count = 0
        self.files = [path]
        if path.is_dir():
            found = find_frames(path)
            self.files, self.declared = found.files, len(found.files)
            if not self.files:
                raise ZooError(f"The folder {path} holds no frames. {found.note or ''}".strip())
            if found.note:
                self.skipped = f"{found.note} They are not counted as frames, so the frames after them come early."
        elif not path.exists():
            raise ZooError(f"{path} does not exist.")
        else:
            check_not_a_stub(path)
            with self._open() as container:
                stream = container.streams.video[0]
                self.rate, self.declared = stream.guessed_rate or stream.average_rate or _USUAL_RATE, stream.frames

    @functools.cached_property
    def sha256(self) -> str:
        """Of the whole content: recordings of one empty cage can agree in their size and in their first frames."""
        return content_hash(self.files)

    @property
    def outline(self) -> list[int | str]:
        """The number of files, their size and a hash of their start: all that the earliest journals record."""
        with self.files[0].open("rb") as file:
            return [len(self.files), total_size(self.files), hashlib.sha256(file.read(2**22)).hexdigest()]

    @property
    def warning(self) -> str | None:
        """One sentence for all the frames so far that may not have been read as they are meant."""
        if self._warning_count > 1:
            return f"{self._first_warning} There are {self._warning_count} such warnings about its frames."
        return self._first_warning

    def _warn(self, text: str) -> None:
        self._first_warning, self._warning_count = self._first_warning or text, self._warning_count + 1

    def _open(self) -> Any:
        av = library("av")
        try:
            # A playlist posing as a video must not reach the network.
            container = av.open(f"file:{self.path}", options={"protocol_whitelist": "file"})
        except av.FFmpegError as error:
            raise ZooError(
                f"{self.path} is not a video, or is cut off before its index ({error.strerror}). An MP4 that keeps "
                "its index at the end cannot be read without it."
            ) from error
        streams = container.streams.video
        if not streams or not streams[0].codec_context or streams[0].width * streams[0].height > IMAGE_PIXELS:
            container.close()
            raise ZooError(f"{self.path} has no video stream that can be decoded, with up to {IMAGE_PIXELS:,} pixels.")
        return container

    def frames(self, skip: int = 0) -> Iterator[Array]:
        if not self.path.is_dir():
            yield from self._decoded(skip)
            return
        for number, file in enumerate(self.files[skip:], skip):
            try:
                yield images.read_picture(file, self.bit_depth, self._warn)
            except BeyondDepth:
                raise  # The frames before it are in doubt too.
            except ZooError as error:
                self.problem = f"{error} The {number} frames before it were kept."
                return

    def sampled(self, count: int) -> Iterator[tuple[int, Array]]:
        """Yield up to about `count` evenly spaced frames of a file, with their numbers.

        Where they lie far apart only key frames are decoded, and their numbers follow from their times.
        """
        with self._open() as container:
            stream = container.streams.video[0]
            total = self.declared or round((container.duration or 0) / 1e6 * self.rate)
            if total > _MOST_STRIDE * count:
                yield from self._key_frames(container, range(0, total, -(-total // count)))
                return
            total = total or sum(1 for _ in container.demux(stream))  # A bare stream declares nothing.
        stride = max(-(-total // count), 1)
        yield from ((index * stride, pixels) for index, pixels in enumerate(self._decoded(0, stride)))

    def _key_frames(self, container: Any, numbers: range) -> Iterator[tuple[int, Array]]:
        stream, last = container.streams.video[0], -1
        start, converter = stream.start_time or 0, RgbConverter()
        for wanted in numbers:
            try:
                container.seek(start + int(wanted / self.rate / stream.time_base), stream=stream)
                frame = next(container.decode(stream), None)
            except library("av").FFmpegError as error:
                self.problem = f"{self.path} is truncated or damaged near frame {wanted}: {summary(error)}."
                return
            if frame is None:
                return
            number = wanted if frame.pts is None else round((frame.pts - start) * stream.time_base * self.rate)
            if number > last:
                yield (last := number), self._pixels(frame, number, converter)

    def _decoded(self, skip: int, stride: int = 1) -> Iterator[Array]:
        """Skipped frames are decoded too, since seeking is not exact in every container."""
        count, last, cause, converter = 0, 0.0, None, RgbConverter()
        with self._open() as container:
            stream = container.streams.video[0]
            try:
                for packet in container.demux(stream):
                    if packet.is_corrupt:
                        cause = "its last packet is incomplete"
                        packet = None  # Flushes the frames that the decoder holds.
                    for frame in stream.codec_context.decode(packet):
                        count, last = count + 1, frame.time or last
                        if count > skip and (count - 1) % stride == 0:
                            yield self._pixels(frame, count - 1, converter)
                    if cause:
                        break
            except library("av").FFmpegError as error:
                cause = error.strerror or summary(error)
            if not cause and (missing := self._missing_seconds(container, count, last)) > 0:
                cause = f"it ends {missing:.1f} s before its declared end"
        if cause:
            self.problem = f"{self.path} is truncated or damaged: {cause}. The {count} frames that were read are kept."

    def _pixels(self, frame: Any, number: int, converter: RgbConverter) -> Array:
        layout = frame.format
        bits = layout.bits_per_pixel if layout.is_bayer else max(component.bits for component in layout.components)
        if bits <= 8:
            return converter.convert(frame)
        stored = from_sixteen_bits(frame.to_ndarray(format="rgb48le"), min(bits, 16), "RGB")
        return to_pixels(stored, f"Frame {number} of {self.path}", self.bit_depth, self._warn)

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


def write_video(pictures: Iterable[Image.Image], path: Path, rate: Fraction) -> None:
    av = library("av")
    with av.open(f"file:{path}", "w", format="mp4") as container:
        codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
        stream = container.add_stream(codec, rate=rate.limit_denominator(1001), options={"preset": "veryfast"})
        for number, picture in enumerate(pictures):
            if not number:
                stream.width, stream.height = (side + side % 2 for side in picture.size)
                stream.pix_fmt = "yuv420p"
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
