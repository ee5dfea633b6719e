"""Video files that FFmpeg reads."""

from __future__ import annotations

import bisect
import functools
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError
from zoo._core.libraries import library
from zoo._core.limits import IMAGE_PIXELS
from zoo._media.video.decoded_frames import RgbConverter
from zoo._media.video.numbering import Numbering
from zoo._media.video.packets import Packets
from zoo._media.video.reader import USUAL_RATE, Anchor, CutShort, Frame, NeedsWholePass, Reader, unreadable

_SLACK_SECONDS = 0.25
_MOST_STRIDE = 20
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
# A playlist posing as a video must not reach the network. With `sortdts` an AVI is read by its index: without it,
# the frames after a damaged spot come early.
_OPTIONS = {"protocol_whitelist": "file", "fflags": "+sortdts"}


class Container(Reader):
    def __init__(self, path: Path) -> None:
        self._path, self.files = path, [path]
        with self._open() as container:
            stream, *others = _video_streams(container)
            self.rate, self.declared = stream.guessed_rate or stream.average_rate or USUAL_RATE, stream.frames
            self._is_matroska = "matroska" in container.format.name
            self._can_have_gaps = self._is_matroska or container.format.name in ("mpegts", "nut")
            # Matroska's duration counts from 0, also in a piece of a longer recording.
            start = (container.start_time or 0) if self._is_matroska else 0
            self._seconds = max((container.duration or 0) - start, 0) / 1e6
            is_bare = bool(container.format.flags & library("av.format").Flags.no_timestamps.value)
            # AVI stores no times of showing, so with reordered frames those that FFmpeg makes up are out of order.
            self._has_times = not (container.format.name == "avi" and stream.codec_context.has_b_frames)
            self._has_rate = not is_bare or bool(stream.codec_context.framerate)
            if others:
                dropped = ", ".join(f"stream {each.index} ({each.width} x {each.height})" for each in others)
                self.note = (
                    f"{path.name} has {len(others) + 1} video streams. Stream {stream.index} is read, and not "
                    f"{dropped}. To track one of those, copy it to a file of its own: "
                    f'ffmpeg -i "{path.name}" -map 0:{others[0].index} -c copy other.mkv'
                )

    @property
    def expected(self) -> int:
        return self.declared or round(self._seconds * self.rate)

    @property
    def reading(self) -> int | None:
        """Earlier releases made up the times of a bare stream, and counted on across a gap."""
        if self._can_have_gaps:
            with self._open() as container:
                if any(packet.follows_a_gap for packet in Packets(self._path, container, _video_streams(container)[0])):
                    return 2
        return None if self._has_rate else 2

    def _open(self) -> Any:
        av = library("av")
        try:
            container = av.open(f"file:{self._path}", container_options=_OPTIONS)
        except av.FFmpegError as error:
            raise ZooError(
                f"{self._path} is not a video, or is cut off before its index ({error.strerror}). An MP4 that keeps "
                "its index at the end cannot be read without it."
            ) from error
        streams = _video_streams(container)
        if not streams or not streams[0].codec_context or streams[0].width * streams[0].height > IMAGE_PIXELS:
            container.close()
            raise ZooError(f"{self._path} has no video stream that can be decoded, with up to {IMAGE_PIXELS:,} pixels.")
        return container

    def index(self) -> tuple[list[Anchor], int]:
        """The key frames before any damage. A frame's number is its rank in time, if each packet is one frame."""
        times, keys = [], []
        with self._open() as container:
            for packet, is_corrupt, follows_a_gap in Packets(self._path, container, _video_streams(container)[0]):
                if is_corrupt or follows_a_gap:
                    break
                if not packet.is_discard:
                    times.append(packet.pts)
                    if packet.is_keyframe:
                        keys.append(packet.pts)
        if None in times or not self._has_times:
            return [], len(times)
        times.sort()
        return [Anchor(bisect.bisect_left(times, key), key, times[0]) for key in sorted(keys)], len(times)

    def read(self, anchor: Anchor | None) -> Iterator[Frame]:
        with self._open() as container:
            stream, converter, last = _video_streams(container)[0], RgbConverter(self._path), 0.0
            start, origin = (anchor.number, anchor.first_place) if anchor else (0, None)
            period, hides_losses = 1 / (self.rate * stream.time_base), not (self.declared or self._is_matroska)
            numbering = Numbering(start, origin, period, self.expected, hides_losses)
            packets = Packets(self._path, container, stream)
            if anchor:
                # The first packet names the encoder. Without that, FFmpeg garbles 4:4:4 video from an old x264.
                _decode(stream, next(container.demux(stream)))
                container.seek(anchor.place, stream=stream)
            for frame in self._decoded(stream, packets, numbering, anchor):
                ticks = frame.pts if self._has_times else None
                if anchor and (frame.is_corrupt or numbering.is_in_doubt):
                    raise NeedsWholePass
                if (number := numbering.add_frame(ticks, is_key=frame.key_frame, is_bad=frame.is_corrupt)) is None:
                    continue
                last = last if frame.pts is None else float(frame.pts * stream.time_base)
                time = number / self.rate if ticks is None else (ticks - numbering.origin) * stream.time_base
                pixels = functools.partial(converter.pixels, frame, number)
                yield Frame(number, float(time) if self._has_rate else None, pixels, numbering.is_damaged)
            if anchor and numbering.is_in_doubt:
                raise NeedsWholePass
            if packets.problem or numbering.failed:
                raise CutShort(packets.problem or "its end cannot be decoded")
            if (missing := self._missing_seconds(container, numbering.next, last, packets.seconds)) > 0:
                raise CutShort(f"it ends {missing:.1f} s before its declared end")
            if self._is_matroska and (missing := _missing_matroska_bytes(self._path)) > 0:
                raise CutShort(f"it ends {missing:,} bytes before its declared end")
            # An MP4 in fragments counts none of their frames, and FFmpeg ends silently at a damaged one.
            is_fragmented = "mp4" in container.format.name and numbering.next > self.declared
            if is_fragmented and _holds_a_fragment(self._path, packets.end):
                raise CutShort("a fragment cannot be read")

    def _decoded(self, stream: Any, packets: Packets, numbering: Numbering, anchor: Anchor | None) -> Iterator[Any]:
        def is_wanted(each: Any) -> bool:
            return not anchor or each.pts is None or each.pts >= anchor.place

        for packet, is_corrupt, follows_a_gap in packets:
            frames = _decode(stream, packet)
            if is_wanted(packet):
                ticks = packet.pts if self._has_times and not packet.is_discard else None
                is_bad = is_corrupt or frames is None
                numbering.add_packet(ticks, is_key=packet.is_keyframe, is_bad=is_bad, follows_a_gap=follows_a_gap)
                numbering.failed += frames is None
            yield from filter(is_wanted, frames or ())
        failed = numbering.failed
        yield from filter(is_wanted, _decode(stream, None) or ())
        numbering.failed = failed  # What the decoder still held came before them.

    def spread(self, count: int) -> Iterator[Frame]:
        """Where they lie far apart only key frames are decoded, and their numbers follow from their times."""
        if self.expected <= _MOST_STRIDE * count:
            yield from super().spread(count)
            return
        with self._open() as container:
            stream, converter, last = _video_streams(container)[0], RgbConverter(self._path), -1
            start = stream.start_time or 0
            for wanted in range(0, self.expected, ceil_div(self.expected, count)):
                try:
                    container.seek(start + int(wanted / self.rate / stream.time_base), stream=stream)
                    frame = next(container.decode(stream), None)
                except library("av").FFmpegError:
                    yield Frame(wanted, None, unreadable)
                    continue
                if frame is None:
                    return
                number = wanted if frame.pts is None else round((frame.pts - start) * stream.time_base * self.rate)
                if number > last:
                    last = number
                    yield Frame(number, None, functools.partial(converter.pixels, frame, number), frame.is_corrupt)

    def _missing_seconds(self, container: Any, count: int, last: float, end_of_packets: float) -> float:
        stream = _video_streams(container)[0]
        if not self.declared:  # Some formats count their duration from 0, and others from their first frame.
            return float((container.duration or 0) / 1e6 - end_of_packets - 1 / self.rate - _SLACK_SECONDS)
        # An edit list or dropped frames make the count larger than what plays, so the time must be short too.
        duration = max(
            float((stream.duration or 0) * stream.time_base),
            0 if "mp4" in container.format.name else float(self.declared / self.rate),
        )
        missing = float((stream.start_time or 0) * stream.time_base) + duration - last - 1.5 / self.rate
        return float(missing if count < self.declared else 0)


def _video_streams(container: Any) -> list[Any]:
    """Without cover art."""
    cover = library("av.stream").Disposition.attached_pic
    return [stream for stream in container.streams.video if not stream.disposition & cover]


def _decode(stream: Any, packet: Any) -> list[Any] | None:
    """None if the decoder refuses the packet. No packet flushes the frames that it holds."""
    try:
        return list(stream.codec_context.decode(packet))
    except library("av").FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        return None


def _holds_a_fragment(path: Path, start: int) -> bool:
    """Whether an MP4 has the header of a fragment after this byte."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"moof\0\0\0\x10mfhd", start) >= 0


def _missing_matroska_bytes(path: Path) -> int:
    """Matroska counts no frames, but a finished file states its length. The first set bit ends that number's width."""
    with path.open("rb") as file:
        before, mark, after = file.read(1024).partition(_MATROSKA_SEGMENT)
    width = 9 - after[0].bit_length() if after else 0
    unknown = 2 ** (7 * width) - 1
    length = int.from_bytes(after[:width], "big") & unknown
    return 0 if length == unknown else len(before + mark) + width + length - path.stat().st_size
