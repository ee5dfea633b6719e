"""Finding the images that a label file names, often by the paths of another machine."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from PIL import ExifTags, Image

from zoo._core.errors import ZooError, abridge, summary
from zoo._media.images.image_files import find_inputs, open_image

_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations.


def steps_of(stored: PureWindowsPath) -> tuple[str, ...]:
    return stored.parts[1:] if stored.anchor else stored.parts


def places_of(stored: PureWindowsPath, roots: Sequence[Path], least_steps: int = 1) -> list[Path]:
    """Where a path of another machine may lie: as it is, unless on a network, then ever shorter ends of it."""
    steps = steps_of(stored)
    places = [Path(stored.as_posix())] if stored.anchor and not stored.drive.startswith("\\") else []
    starts = range(len(steps) + 1 - min(least_steps, max(len(steps), 1)))
    return places + [root.joinpath(*steps[start:]) for start in starts for root in roots]


class ImageFinder:
    """Each folder that the labels name stands for one folder here, so a missing image is never taken from another.

    That folder is the longest end of the named path that exists under one of `roots`.
    """

    def __init__(self, names: Sequence[str], roots: Sequence[Path]) -> None:
        files: dict[PureWindowsPath, list[str]] = {}
        for path in map(PureWindowsPath, names):  # It splits at either kind of slash.
            files.setdefault(path.parent, []).append(path.name)
        self._roots = roots
        # Every video has an img0001.png, so a file's name alone identifies it only if there is one folder.
        self._folders = {folder: self._locate(folder, inside, len(files) == 1) for folder, inside in files.items()}

    def _locate(self, folder: PureWindowsPath, files: Sequence[str], by_name_alone: bool) -> Path | None:
        candidates = list(filter(os.path.isdir, places_of(folder, self._roots)))  # Unlike Path.is_dir, it never raises.
        if not steps_of(folder) or (by_name_alone and not candidates):
            candidates += self._roots
        holding = (path for path in candidates if any(os.path.isfile(path / file) for file in files))  # noqa: PTH113
        return next(holding, None)

    def find(self, name: str, origin: str) -> Path:
        path = PureWindowsPath(name)
        folder = self._folders[path.parent]
        if folder is None:
            raise ZooError(
                f"{origin}: the image '{name}' is missing: it is not in or near {self._roots[0]}. "
                "Keep the labels in their project, beside their images, or correct the path."
            )
        if not os.path.isfile(folder / path.name):  # noqa: PTH113
            raise ZooError(f"{origin}: the image {folder / path.name} is missing. Restore it, or remove its labels.")
        return folder / path.name


def images_in(*paths: Path) -> list[Path]:
    """Of files, or of folders with their subfolders. None is passed over, or the figures would be of other data."""
    found = find_inputs(paths)
    if unreadable := [*found.skipped, *(file for file in found.files if file.suffix.lower() == ".npy")]:
        raise ZooError(
            f"zoo cannot read these as images: {abridge(list(map(str, unreadable)))}. "
            "Convert them to PNG, TIFF or JPEG, or remove them."
        )
    return [file for file in found.files if not file.is_dir()]


def image_size(path: Path, origin: str) -> tuple[int, int]:
    """The width and height of the upright image, from its header."""
    try:
        with open_image(path) as image:
            # Pillow turns a TIFF upright by itself, and would decode a whole PNG to look for EXIF data.
            has_exif = image.format != "TIFF" and "exif" in image.info
            if has_exif and image.getexif().get(ExifTags.Base.Orientation) in _ON_ITS_SIDE:
                return image.height, image.width
            return image.width, image.height
    except (OSError, ValueError, SyntaxError, NotImplementedError, Image.DecompressionBombError) as error:
        raise ZooError(
            f"{origin}: cannot read the image {path} ({summary(error)}). Restore it, or remove its labels."
        ) from error


def check_declared_size(path: Path, declared: Sequence[float], origin: str) -> tuple[int, int]:
    """Return the image's size. Labels in pixels are of no use on a copy of another size."""
    size = image_size(path, origin)
    if len(declared) == 2 and tuple(declared) != size:
        raise ZooError(
            f"{origin}: the labels are for an image of {declared[0]:g}x{declared[1]:g}, and {path} is "
            f"{size[0]}x{size[1]}. Use the image that was labelled."
        )
    return size
