"""The packets of a video stream, with the signs of damage that show without decoding them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from zoo._core.errors import summary
from zoo._core.libraries import library

_MOST_MATROSKA_FRAMING = 96
"""Bytes between two packets: the end of a block group, and the headers of a cluster and a block."""


class Packet(NamedTuple):
    content: Any
    is_corrupt: bool
    follows_a_gap: bool
    """FFmpeg passed over bytes before it, as it silently does to find the next cluster of a damaged Matroska file."""


class Packets:
    """For one pass, from where the container stands."""

    def __init__(self, container: Any, stream: Any) -> None:
        self._container, self._stream = container, stream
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
        is_matroska, end, has_gap = "matroska" in self._container.format.name, None, False
        try:
            for packet in self._container.demux():
                if not packet.size:
                    continue
                if is_matroska and packet.pos is not None:
                    has_gap |= end is not None and packet.pos - end > _MOST_MATROSKA_FRAMING
                    end = max(end or 0, packet.pos) + packet.size  # Laced packets share their position.
                if packet.pts is not None:
                    self.seconds = max(self.seconds, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream.index == self._stream.index:
                    yield Packet(packet, packet.is_corrupt, has_gap)
                    has_gap = False
        except library("av").error.InvalidDataError as error:
            self.problem = error.strerror or summary(error)
