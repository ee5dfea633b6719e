"""Norpix .seq files, as StreamPix writes them: a header, and then each frame followed by its time."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import mmap
import struct
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError, summary
from zoo._core.limits import IMAGE_PIXELS
from zoo._core.records import Array
from zoo._media.images import reading
from zoo._media.video.reader import (
    ANCHOR_EVERY,
    USUAL_RATE,
    Anchor,
    CutShort,
    Frame,
    NeedsWholePass,
    Reader,
    Unreadable,
    unreadable,
)

MARK = struct.pack("<I", 0xFEED) + "Norpix seq".encode("utf-16-le")
_HEADER = struct.Struct("<28xiI512x9Id28xI")
_LENGTH, _TIME = struct.Struct("<I"), struct.Struct("<IHH")
_GREY, _BGR, _COLOUR_JPEG, _BAYER = 100, 200, 201, (101, 103)
_COMPRESSED = {102: "JPEG", _COLOUR_JPEG: "JPEG", 1: "PNG", 2: "PNG"}
_JPEG_COMPRESSION = 1
_SIGNATURES = {"JPEG": (b"\xff\xd8\xff", b"\xff\xd9"), "PNG": (b"\x89PNG", b"IEND\xaeB`\x82")}
"""How an image starts and ends."""
_VERSION_5_START = 8192
"""Of the raw frames, though the header still says 1024."""
_PADDING = bytes(8)
_RATE_FRAMES = 64
_MICROSECONDS = 10**6
_DAY = 86_400 * _MICROSECONDS


class _Place(NamedTuple):
    number: int
    offset: int
    length: int
    stamp: int | None
    """Microseconds since 1970. None where the bytes are no time."""


class Seq(Reader):
    def __init__(self, path: Path) -> None:
        self._path, self.files, self._size = path, [path], path.stat().st_size
        with path.open("rb") as file:
            if len(header := file.read(_HEADER.size)) < _HEADER.size:
                raise ZooError(f"{path} is a Norpix file that ends inside its header.")
            self._version, self._start, self._width, self._height, bits, *fields = _HEADER.unpack(header)
            self._real_bits, self._image_bytes, self._format, self.declared, _, self._stored_bytes = fields[:6]
            stated_rate, compression = fields[6:]
            self._codec = _COMPRESSED.get(self._format, "JPEG" if compression == _JPEG_COMPRESSION else None)
            self._depth = (3 if self._format == _BGR else 1, 2 if bits in (16, 48) else 1)
            self._check(bits, compression)
            self.is_colour_jpeg_seq = self._codec == "JPEG" and self._format in (_BGR, _COLOUR_JPEG)
            if self._version >= 5 and not (self._codec and self._length_at(file, self._start)):
                self._start = max(self._start, _VERSION_5_START)
            self._gap = self._padding(file) if self._codec else 0
            self._has_rate = 0.001 < stated_rate < 1e6
            self.rate = Fraction(stated_rate).limit_denominator(1001) if self._has_rate else USUAL_RATE
            stamps = self._first_stamps(file)
        self._origin = 0
        if len(stamps) > 1 and stamps[-1][1] > stamps[0][1]:  # The header's rate is often wrong.
            (first, began), (last, ended) = stamps[0], stamps[-1]
            self.rate = Fraction(_MICROSECONDS * (last - first), ended - began)
            self._origin = began - round(first * _MICROSECONDS / self.rate)
            self.started = self._origin / _MICROSECONDS

    def _check(self, bits: int, compression: int) -> None:
        if self._format not in (_GREY, _BGR, *_COMPRESSED):
            kind = "a Bayer mosaic, whose pattern it does not name" if self._format in _BAYER else "an unknown kind"
            raise ZooError(f"{self._path} holds frames of {kind} (format {self._format}). Export it as grey or colour.")
        if self._version >= 5 and compression and not self._codec:
            raise ZooError(
                f"{self._path} is compressed in a way that zoo does not read (compression {compression}). "
                "Export it uncompressed, as JPEG, or as an AVI."
            )
        pixels = self._width * self._height
        fits = bits == 8 * self._depth[0] * self._depth[1] and pixels * bits // 8 <= self._image_bytes
        is_sound = 0 < pixels <= IMAGE_PIXELS and self._start >= _HEADER.size
        if not is_sound or not (self._codec or (fits and self._image_bytes <= self._stored_bytes)):
            raise ZooError(
                f"The header of {self._path} is damaged, or of a kind that zoo does not read: {self._width} x "
                f"{self._height} pixels of {bits} bits, in {self._image_bytes} bytes."
            )

    def _padding(self, file: BinaryIO) -> int:
        """In some files eight zero bytes follow each time. A frame's length is never zero."""
        file.seek(self._start)
        file.seek(self._start + int.from_bytes(file.read(_LENGTH.size), "little") + _TIME.size)
        return len(_PADDING) if file.read(len(_PADDING)) == _PADDING else 0

    def _first_stamps(self, file: BinaryIO) -> list[tuple[int, int]]:
        """With their frames' numbers, up to the first damaged spot: the numbers after that follow from the rate."""
        stamps: list[tuple[int, int]] = []
        with contextlib.suppress(CutShort):  # Reading says so.
            for place in itertools.islice(self._run(file, 0, self._start), _RATE_FRAMES):
                if place.stamp is not None:
                    stamps.append((place.number, place.stamp))
        starts_at_zero = bool(stamps) and stamps[0][0] == 1 and stamps[0][1] < _DAY  # As a program writes them.
        return [(0, 0), *stamps] if starts_at_zero else stamps

    @property
    def expected(self) -> int:
        return self.declared or (0 if self._codec else max(self._size - self._start, 0) // self._stored_bytes)

    @property
    def reading(self) -> int | None:
        """Earlier releases took the padding of version 5 for frames, and left out its microseconds."""
        return 2 if self._version >= 5 else None

    def _stamp_at(self, file: BinaryIO, offset: int) -> int | None:
        file.seek(offset)
        seconds, milliseconds, microseconds = _TIME.unpack(file.read(_TIME.size).ljust(_TIME.size, b"\0"))
        stamp: int = (1000 * seconds + milliseconds) * 1000 + (microseconds if self._version >= 5 else 0)
        return stamp if stamp and milliseconds <= 1000 else None

    def _length_at(self, file: BinaryIO, offset: int) -> int:
        """Of the frame that starts there. 0 if none does."""
        if not self._codec:
            return int(self._image_bytes)
        file.seek(offset)
        length, opening = int.from_bytes(file.read(_LENGTH.size), "little"), _SIGNATURES[self._codec][0]
        return length if length > _LENGTH.size and file.read(len(opening)) == opening else 0

    def _run(self, file: BinaryIO, number: int, offset: int) -> Iterator[_Place]:
        """Yield the frames that follow each other from here. The header's count may be 0, or stale."""
        while offset < self._size and (length := self._length_at(file, offset)):
            step = length + _TIME.size + self._gap if self._codec else self._stored_bytes
            has_time, is_counted = step >= length + _TIME.size, not 0 < self.declared <= number
            if offset + length + (_TIME.size if has_time else 0) > self._size:
                if is_counted:
                    raise CutShort(f"it ends inside frame {number}")
                return
            stamp = self._stamp_at(file, offset + length) if has_time else None
            if not is_counted and stamp is None:  # Room that the recorder set aside and never filled.
                return
            yield _Place(number, offset, length, stamp)
            number, offset = number + 1, offset + step

    def _places(self, file: BinaryIO, anchor: Anchor | None) -> Iterator[_Place]:
        """After a damaged spot among compressed frames, the time that passed tells how many it took."""
        number, offset = (anchor.number, anchor.place) if anchor else (0, self._start)
        timed: _Place | None = None
        end = offset
        while True:
            for place in self._run(file, number, offset):
                yield place
                number, offset = place.number + 1, place.offset + _LENGTH.size + 1
                end = place.offset + place.length + _TIME.size + self._gap
                timed = timed if place.stamp is None else place
            if not self._codec or (found := self._next_whole_frame(file, offset)) is None:
                break
            if found.stamp is None or timed is None or timed.stamp is None:
                if anchor:
                    raise NeedsWholePass
                raise CutShort(f"frame {number} is damaged, and no time tells the numbers of those after it")
            later = timed.number + round((found.stamp - timed.stamp) * self.rate / _MICROSECONDS)
            if 0 < self.declared <= number and later < number:  # What an earlier recording left in the file.
                break
            if not number <= later <= number + found.offset - offset:
                raise CutShort(f"frame {number} is damaged, and the times after it do not follow on")
            number, offset = later, found.offset
        if number < self.declared:
            raise CutShort(f"its header counts {self.declared} frames")
        if self._codec and not self.declared and file.seek(end) and any(file.read(_LENGTH.size)):
            raise CutShort(f"frame {number} cannot be found")

    def _next_whole_frame(self, file: BinaryIO, offset: int) -> _Place | None:
        assert self._codec
        opening, closing = _SIGNATURES[self._codec]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            while (offset := content.find(opening, offset + _LENGTH.size + 1) - _LENGTH.size) >= 0:
                end = offset + self._length_at(file, offset)
                if offset < end <= self._size - _TIME.size and content[end - len(closing) : end] == closing:
                    return _Place(0, offset, end - offset, self._stamp_at(file, end))
        return None

    def index(self) -> tuple[list[Anchor], int]:
        anchors, count = [], 0
        with self._path.open("rb") as file, contextlib.suppress(CutShort):  # Reading says so.
            for number, offset, _, _ in self._places(file, None):
                if number % ANCHOR_EVERY == 0:
                    anchors.append(Anchor(number, offset))
                count = number + 1
        return anchors, count

    def read(self, anchor: Anchor | None) -> Iterator[Frame]:
        with self._path.open("rb") as file:
            for number, offset, length, stamp in self._places(file, anchor):
                pixels = functools.partial(self._pixels, file, number, offset, length)
                if self.started is None:
                    yield Frame(number, float(number / self.rate) if self._has_rate else None, pixels)
                elif stamp is None and (number or self._origin):  # What took its time took its last pixels too.
                    yield Frame(number, None, unreadable)
                else:
                    yield Frame(number, ((stamp or 0) - self._origin) / _MICROSECONDS, pixels)

    def _pixels(self, file: BinaryIO, number: int, place: int, length: int, bit_depth: int | None) -> Array:
        file.seek(place)
        content, name = file.read(length), f"Frame {number} of {self._path}"
        if self._codec:
            try:
                image = Image.open(io.BytesIO(content[_LENGTH.size :]), formats=[self._codec])
                if image.width * image.height > IMAGE_PIXELS:
                    raise Unreadable(f"{name} has more than {IMAGE_PIXELS:,} pixels.")
                return reading.pixels_of(image, bit_depth, name)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                raise Unreadable(f"{name} cannot be decoded ({summary(error).partition(' <')[0]}).") from error
        channels, size = self._depth
        row = self._width * channels * size
        padded = ceil_div(row, 4) * 4  # As in a Windows bitmap.
        rows = np.frombuffer(content, np.uint8, self._height * (padded if length == self._height * padded else row))
        values = np.ascontiguousarray(rows.reshape(self._height, -1)[:, :row]).view(f"<u{size}")
        depth = bit_depth or (self._real_bits if 8 <= self._real_bits <= 16 else None)
        pixels = reading.as_image(values.reshape(self._height, self._width, channels)[..., ::-1], depth, name)
        assert pixels is not None
        return pixels
