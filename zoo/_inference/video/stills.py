"""Recordings made of pictures: a folder of frames, and a TIFF of many pages. Neither says when a frame was taken."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from PIL.TiffImagePlugin import IMAGEDESCRIPTION, PLANAR_CONFIGURATION

from zoo._core.errors import ZooError, blamed_on, summary
from zoo._core.limits import IMAGE_PIXELS
from zoo._core.records import Array, Progress
from zoo._inference.pictures import images
from zoo._inference.pictures.bit_depth import BeyondDepth
from zoo._inference.pictures.picture_files import find_frames, open_image
from zoo._inference.video.reader import Anchor, CutShort, Frame, Reader

TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DAMAGE = (OSError, ValueError, TypeError, SyntaxError, KeyError, OverflowError, Image.DecompressionBombError)


class Folder(Reader):
    def __init__(self, path: Path) -> None:
        found = find_frames(path)
        self.files, self.declared = found.files, len(found.files)
        if not self.files:
            raise ZooError(f"The folder {path} holds no frames. {found.note or ''}".strip())
        if found.note:
            self.note = f"{found.note} They are not counted as frames, so the frames after them come early."

    def read(self, anchor: Anchor | None) -> Iterator[Frame]:
        for number in range(anchor.number if anchor else 0, len(self.files)):
            yield Frame(number, None, functools.partial(_picture, self.files[number]))


def _picture(file: Path, bit_depth: int | None, warn: Progress) -> Array:
    try:
        return images.read_picture(file, bit_depth, warn)
    except BeyondDepth:
        raise  # The frames before it are in doubt too.
    except ZooError as error:
        raise CutShort(str(error).rstrip(".")) from error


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
            is_deep = any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
            if len(image.getbands()) > 1 and (tags.get(PLANAR_CONFIGURATION) == 2 or is_deep):
                raise ZooError(f"{path} is a stack of deep or planar colour. Save it in 8 bits, or as single pictures.")
            stated = dict(re.findall(r"^(\w+)=(\d+)$", str(tags.get(IMAGEDESCRIPTION, "")), re.MULTILINE))
        if sum(int(stated.get(axis, 1)) > 1 for axis in ("channels", "slices", "frames")) > 1:
            raise ZooError(f"{path} is an ImageJ hyperstack, whose pages are not one series in time. Split it first.")
        self.declared = int(stated.get("images", 0))

    def index(self) -> tuple[list[Anchor], int]:
        """A page is found by walking those before it, so starting in the middle would cost more the longer it is."""
        count = 0
        try:
            for _ in self.read(None):
                count += 1
        except CutShort:
            pass  # Reading says so.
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
            raise CutShort(f"it counts {self.declared} pictures")

    def _pixels(self, image: Image.Image, number: int, bit_depth: int | None, warn: Progress) -> Array:
        try:
            return images.pixels_of(image, bit_depth, warn, f"Frame {number} of {self._path}")
        except _DAMAGE as error:
            raise CutShort(f"page {number} cannot be read ({summary(error)})") from error
