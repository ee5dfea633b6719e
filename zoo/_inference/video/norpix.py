"""Norpix .seq files, as StreamPix writes them: a header, and then each frame followed by its time."""

from __future__ import annotations

import functools
import io
import itertools
import struct
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from zoo._core.errors import ZooError, summary
from zoo._core.limits import IMAGE_PIXELS
from zoo._core.records import Array, Progress
from zoo._inference.pictures import images
from zoo._inference.video.reader import USUAL_RATE, Anchor, CutShort, Frame, Reader

MARK = struct.pack("<I", 0xFEED) + "Norpix seq".encode("utf-16-le")
_HEADER = struct.Struct("<32xI512x9Id")
_LENGTH, _TIME = struct.Struct("<I"), struct.Struct("<IH2x")
_GREY, _BGR, _BAYER = 100, 200, (101, 103)
_COMPRESSED = {102: "JPEG", 201: "JPEG", 1: "PNG", 2: "PNG"}
_PADDING = bytes(8)
_ANCHOR_EVERY = _RATE_FRAMES = 64


class Seq(Reader):
    def __init__(self, path: Path) -> None:
        self._path, self.files, self._size = path, [path], path.stat().st_size
        with path.open("rb") as file:
            if len(header := file.read(_HEADER.size)) < _HEADER.size:
                raise ZooError(f"{path} is a Norpix file that ends inside its header.")
            self._start, self._width, self._height, bits, self._real_bits, *fields = _HEADER.unpack(header)
            self._image_bytes, self._format, self.declared, _, self._stored_bytes, stated_rate = fields
            self._depth = (3 if self._format == _BGR else 1, 2 if bits in (16, 48) else 1)
            self._check(bits)
            self._gap = self._padding(file) if self._format in _COMPRESSED else 0
            stamps = self._first_stamps(file)
        self._first = stamps[0] if stamps else 0
        if len(stamps) > 1 and stamps[-1] > stamps[0]:  # The header's rate is often wrong.
            self.rate, self.started = Fraction(1000 * (len(stamps) - 1), stamps[-1] - stamps[0]), stamps[0] / 1000
        else:
            self.rate = Fraction(stated_rate).limit_denominator(1001) if 0.001 < stated_rate < 1e6 else USUAL_RATE

    def _check(self, bits: int) -> None:
        if self._format not in (_GREY, _BGR, *_COMPRESSED):
            kind = "a Bayer mosaic, whose pattern it does not name" if self._format in _BAYER else "an unknown kind"
            raise ZooError(f"{self._path} holds frames of {kind} (format {self._format}). Export it as grey or colour.")
        pixels, is_raw = self._width * self._height, self._format not in _COMPRESSED
        fits = bits == 8 * self._depth[0] * self._depth[1] and pixels * bits // 8 <= self._image_bytes
        is_sound = 0 < pixels <= IMAGE_PIXELS and self._start >= _HEADER.size
        if not is_sound or (is_raw and not (fits and self._image_bytes <= self._stored_bytes)):
            raise ZooError(
                f"The header of {self._path} is damaged, or of a kind that zoo does not read: {self._width} x "
                f"{self._height} pixels of {bits} bits, in {self._image_bytes} bytes."
            )

    def _padding(self, file: BinaryIO) -> int:
        """In some files eight zero bytes follow each time. A frame's length is never zero."""
        file.seek(self._start)
        file.seek(self._start + int.from_bytes(file.read(_LENGTH.size), "little") + _TIME.size)
        return len(_PADDING) if file.read(len(_PADDING)) == _PADDING else 0

    def _first_stamps(self, file: BinaryIO) -> list[int]:
        stamps = []
        try:
            for *_, stamp in itertools.islice(self._places(file, Anchor(0, self._start)), _RATE_FRAMES):
                stamps.append(stamp)
        except CutShort:
            pass  # Reading says so.
        return stamps

    @property
    def expected(self) -> int:
        return self.declared or (0 if self._format in _COMPRESSED else (self._size - self._start) // self._stored_bytes)

    def _places(self, file: BinaryIO, anchor: Anchor) -> Iterator[tuple[int, int, int, int]]:
        """Yield each frame's number, place, length and time in milliseconds. The header's count may be 0, or stale."""
        number, place = anchor.number, anchor.place
        while place < self._size:
            length, step = self._image_bytes, self._stored_bytes
            if self._format in _COMPRESSED:
                file.seek(place)
                length = int.from_bytes(file.read(_LENGTH.size), "little")
                step = length + _TIME.size + self._gap
            if length <= _LENGTH.size and self._format in _COMPRESSED:
                break
            file.seek(place + length)
            stored = file.read(_TIME.size) if step >= length + _TIME.size else bytes(_TIME.size)
            if len(stored) < _TIME.size or place + length > self._size:
                if not 0 < self.declared <= number:
                    raise CutShort(f"it ends inside frame {number}")
                break
            seconds, milliseconds = _TIME.unpack(stored)
            if 0 < self.declared <= number and not seconds:  # Room that the recorder set aside and never filled.
                break
            yield number, place, length, 1000 * seconds + milliseconds
            number, place = number + 1, place + step
        if number < self.declared:
            raise CutShort(f"its header counts {self.declared} frames")

    def index(self) -> tuple[list[Anchor], int]:
        anchors, count = [], 0
        with self._path.open("rb") as file:
            try:
                for number, place, _, _ in self._places(file, Anchor(0, self._start)):
                    anchors += [Anchor(number, place)] * (number % _ANCHOR_EVERY == 0)
                    count += 1
            except CutShort:
                pass  # Reading says so.
        return anchors, count

    def read(self, anchor: Anchor | None) -> Iterator[Frame]:
        with self._path.open("rb") as file:
            for number, place, length, stamp in self._places(file, anchor or Anchor(0, self._start)):
                time = float(number / self.rate) if self.started is None else (stamp - self._first) / 1000
                yield Frame(number, time, functools.partial(self._pixels, file, number, place, length))

    def _pixels(
        self, file: BinaryIO, number: int, place: int, length: int, bit_depth: int | None, warn: Progress
    ) -> Array:
        file.seek(place)
        content, name = file.read(length), f"Frame {number} of {self._path}"
        if self._format in _COMPRESSED:
            try:
                image = Image.open(io.BytesIO(content[_LENGTH.size :]), formats=[_COMPRESSED[self._format]])
                if image.width * image.height > IMAGE_PIXELS:
                    raise CutShort(f"frame {number} has more than {IMAGE_PIXELS:,} pixels")
                return images.pixels_of(image, bit_depth, warn, name)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                raise CutShort(f"frame {number} cannot be decoded ({summary(error).partition(' <')[0]})") from error
        channels, size = self._depth
        row = self._width * channels * size
        padded = -(-row // 4) * 4  # As in a Windows bitmap.
        rows = np.frombuffer(content, np.uint8, self._height * (padded if length == self._height * padded else row))
        values = np.ascontiguousarray(rows.reshape(self._height, -1)[:, :row]).view(f"<u{size}")
        depth = bit_depth or (self._real_bits if 8 <= self._real_bits <= 16 else None)
        picture = images.as_picture(values.reshape(self._height, self._width, channels)[..., ::-1], depth, warn, name)
        assert picture is not None
        return picture
