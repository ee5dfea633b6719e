"""Recordings made of images: a folder of frames, and a TIFF of many pages. Neither says when a frame was taken."""

from __future__ import annotations

import bisect
import contextlib
import functools
import itertools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from PIL.TiffImagePlugin import IMAGEDESCRIPTION, PLANAR_CONFIGURATION

from zoo._core.counting import ceil_div
from zoo._core.errors import ZooError, abridge, blamed_on, summary
from zoo._core.limits import IMAGE_PIXELS
from zoo._core.records import Array
from zoo._media.images import reading
from zoo._media.images.bit_depth import BeyondDepth
from zoo._media.images.deep_images import is_deep_colour_tiff
from zoo._media.images.image_files import find_frames, open_image
from zoo._media.video.reader import Anchor, CutShort, Frame, Reader, Unreadable
from zoo._media.video.series import Series, series_in

TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DAMAGE = (OSError, ValueError, TypeError, SyntaxError, KeyError, OverflowError, Image.DecompressionBombError)


class FrameFolder(Reader):
    """Its names are read as a series only when the order matters, which it does not for a sample."""

    def __init__(self, path: Path) -> None:
        self._path, self._found = path, find_frames(path)
        if not self._found.files:
            raise ZooError(f"The folder {path} holds no frames. {self._found.note or ''}".strip())

    @functools.cached_property
    def _series(self) -> Series:
        """An image that cannot be read keeps its place, unless it is the camera's raw copy of one that can."""
        files, skipped = self._found
        stems = {file.stem for file in files}
        return series_in(self._path, [*files, *(file for file in skipped if file.stem not in stems)])

    @functools.cached_property
    def _numbers(self) -> list[int]:
        skipped = set(self._found.skipped)
        if not (numbers := [number for number, file in self._series.frames.items() if file not in skipped]):
            raise ZooError(f"The folder {self._path} holds no frames. {self._found.note}")
        return numbers

    @functools.cached_property
    def files(self) -> list[Path]:  # type: ignore[override]
        return [self._series.frames[number] for number in self._numbers]

    @functools.cached_property
    def first(self) -> int:  # type: ignore[override]
        return min(self._series.frames)

    @functools.cached_property
    def declared(self) -> int:  # type: ignore[override]
        return self._numbers[-1] + 1

    @functools.cached_property
    def note(self) -> str | None:  # type: ignore[override]
        others = abridge([file.name for file in self._series.others])
        left_out = others and f"Left out of {self._path.name}, since they are not named as its frames are: {others}."
        return " ".join(filter(None, [self._found.note, left_out])) or None

    @property
    def reading(self) -> int | None:
        """Earlier releases counted the files from 0. A checksum, since other numbers make another result."""
        return None if self.declared == len(self.files) else zlib.crc32(str(self._numbers).encode())

    def read(self, anchor: Anchor | None) -> Iterator[Frame]:
        for place in range(bisect.bisect_left(self._numbers, anchor.number if anchor else 0), len(self.files)):
            yield _frame(self._numbers[place], self.files[place])
        if (last := max(self._series.frames)) >= self.declared:
            raise CutShort(f"{self._series.frames[last].name} cannot be read")

    def spread(self, count: int) -> Iterator[Frame]:
        files = self._found.files
        for place in range(0, len(files), ceil_div(len(files), count)):
            yield _frame(place, files[place])


def _frame(number: int, file: Path) -> Frame:
    warnings: list[str] = []

    def pixels(bit_depth: int | None) -> Array:
        try:
            return reading.read_image(file, bit_depth, warnings.append)
        except BeyondDepth:
            raise  # The frames before it are in doubt too.
        except ZooError as error:
            raise Unreadable(str(error)) from error

    return Frame(number, None, pixels, warnings=warnings)


def is_stack(path: Path) -> bool:
    """Whether a TIFF has a second page of the first one's size. A smaller one is a thumbnail."""
    try:
        with open_image(path) as image:
            size = image.size
            image.seek(1)
            return image.format == "TIFF" and image.size == size
    except (EOFError, *_DAMAGE):
        return False


class Stack(Reader):
    def __init__(self, path: Path) -> None:
        self._path, self.files = path, [path]
        with blamed_on(f"Cannot read {path}"), open_image(path) as image:
            tags = getattr(image, "tag_v2", {})
            if image.width * image.height > IMAGE_PIXELS:
                raise ZooError(f"{path} has more than {IMAGE_PIXELS:,} pixels, the limit for one frame.")
            if is_deep_colour_tiff(image) or (len(image.getbands()) > 1 and tags.get(PLANAR_CONFIGURATION) == 2):
                raise ZooError(f"{path} is a stack of deep or planar colour. Save it in 8 bits, or as single images.")
            stated = dict(re.findall(r"^(\w+)=(\d+)$", str(tags.get(IMAGEDESCRIPTION, "")), re.MULTILINE))
        if sum(int(stated.get(axis, 1)) > 1 for axis in ("channels", "slices", "frames")) > 1:
            raise ZooError(f"{path} is an ImageJ hyperstack, whose pages are not one series in time. Split it first.")
        self.declared = int(stated.get("images", 0))

    def index(self) -> tuple[list[Anchor], int]:
        """A page is found by walking those before it, so starting in the middle would cost more the longer it is."""
        count = 0
        with contextlib.suppress(CutShort):  # Reading says so.
            for _ in self.read(None):
                count += 1
        return [], count

    def read(self, anchor: Anchor | None) -> Iterator[Frame]:
        with open_image(self._path) as image:
            size = image.size
            for number in itertools.count():
                try:
                    image.seek(number)
                except EOFError:
                    break
                except _DAMAGE as error:
                    raise CutShort(f"page {number} cannot be read ({summary(error)})") from error
                if image.size != size:
                    raise CutShort(f"page {number} has another size than the first")
                yield Frame(number, None, functools.partial(self._pixels, image, number))
        if number < self.declared:
            raise CutShort(f"it counts {self.declared} images")

    def _pixels(self, image: Image.Image, number: int, bit_depth: int | None) -> Array:
        try:
            return reading.pixels_of(image, bit_depth, f"Frame {number} of {self._path}")
        except _DAMAGE as error:
            raise Unreadable(f"Page {number} of {self._path} cannot be read ({summary(error)}).") from error
