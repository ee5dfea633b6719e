"""The packets of a video stream, with the signs of damage that show without decoding them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core.errors import summary
from zoo._core.libraries import library

_MOST_FRAMING = 96
"""Bytes between two packets. In Matroska: the end of a block group, and the headers of a cluster and a block."""
_TRANSPORT_SIZES, _SYNC_BYTE = (188, 192, 204), b"G"


class Packet(NamedTuple):
    content: Any
    is_corrupt: bool
    follows_a_gap: bool
    """Data before it is lost. FFmpeg passes over that silently in Matroska and NUT, and often in a transport stream."""


class Packets:
    """For one pass, from where the container stands."""

    def __init__(self, path: Path, container: Any, stream: Any) -> None:
        self._path, self._container, self._stream = path, container, stream
        self.end = 0
        """The byte after the last packet of any stream."""
        self.problem: str | None = None
        """After the last: why the file ended early."""
        self.seconds = 0.0
        """When the last packet of any stream ends."""

    def __iter__(self) -> Iterator[Packet]:
        was_corrupt = False
        for packet, following in itertools.pairwise(itertools.chain(self._demuxed(), [None])):
            assert packet
            if packet.is_corrupt and following is None:
                self.problem = "its last packet is incomplete"
                return
            # FFmpeg's parsers put the mark on the packet before the damaged one.
            yield packet._replace(is_corrupt=packet.is_corrupt or was_corrupt)
            was_corrupt = packet.is_corrupt

    def _demuxed(self) -> Iterator[Packet]:
        kind, has_gap, previous = self._container.format.name, False, None
        try:
            for packet in self._container.demux():
                if not packet.size:
                    if packet.dts is None:  # PyAV's own, at the end. It fails on those of streams that came late.
                        return
                    continue
                if packet.pos is not None:
                    has_gap |= kind in ("matroska,webm", "nut") and 0 < self.end < packet.pos - _MOST_FRAMING
                    self.end = max(self.end, packet.pos) + packet.size  # Laced packets share their position.
                if packet.pts is not None:
                    self.seconds = max(self.seconds, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream.index == self._stream.index:
                    if kind in ("mpegts", "nut") and packet.pos is not None and packet.dts is not None:
                        is_late = bool(previous and packet.dts - previous.dts > 1.5 * (previous.duration or 0))
                        # NUT repeats its headers between packets, so a distance alone is no loss.
                        has_gap = is_late and (has_gap if kind == "nut" else not self._is_continuous(previous, packet))
                        previous = packet
                    yield Packet(packet, packet.is_corrupt, has_gap)
                    has_gap = False
        except library("av").error.InvalidDataError as error:
            self.problem = error.strerror or summary(error)

    def _is_continuous(self, first: Any, second: Any) -> bool:
        """Tell a camera's pause from a loss: each transport packet of a stream counts on by one, modulo 16."""
        distance = second.pos - first.pos
        with self._path.open("rb") as file:
            file.seek(first.pos)
            content = file.read(max(distance, 0) + 8)
        for size, start in itertools.product(_TRANSPORT_SIZES, (0, 4)):  # An .m2ts has four bytes before each.
            if distance % size == 0 and not content[start::size].strip(_SYNC_BYTE):
                headers = (int.from_bytes(content[at : at + 4]) for at in range(start, len(content), size))
                counts = [each & 15 for each in headers if each >> 8 & 0x1FFF == self._stream.id and each & 16]
                return all((b - a) % 16 <= 1 for a, b in itertools.pairwise(counts))
        return False
