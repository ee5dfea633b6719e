"""Finding the recordings among files, patterns and folders, in depth."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo._media.images.image_files import find_frames, matches, natural_order
from zoo._media.video.stills import is_stack

_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".asf", ".flv", ".ogv", ".3gp", ".mxf"),
    *(".mts", ".m2ts", ".ts", ".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".mj2", ".y4m", ".nut", ".dv"),
    ".seq",
)
_STRAY_PER_VIDEO, _STRAY = 3, 10


class Recording(NamedTuple):
    path: Path
    folder: Path
    """Where it lies below what all the given names have in common."""


def is_video_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return (suffix in _SUFFIXES or (suffix in (".tif", ".tiff") and is_stack(path))) and not path.is_dir()


def find_recordings(
    names: Iterable[str | os.PathLike[str]], is_result: Callable[[Path], bool] = lambda _: False
) -> list[Recording]:
    """Each once. A name that leads to none stays, since reading it says what is wrong.

    `is_result` tells the files and folders that an earlier run left there.
    """
    found, tops = dict[Path, Path](), []
    for name in names:
        path = Path(name).expanduser()
        is_pattern = not os.path.lexists(path)
        own = [each for match in matches(path) for each in _recordings_at(match, is_pattern, is_result)] or [path]
        for each in own:
            found.setdefault(each.resolve(), each)
        # A pattern's top is what it spells out, so that a folder that is added later moves no result.
        top = next(
            folder for folder in (path, *path.parents) if (folder.is_dir() and folder not in own) or not folder.name
        )
        tops += [Path(os.path.abspath(folder)) for folder in (top, *(each / ".." for each in own))]  # noqa: PTH100
    try:
        common = Path(os.path.commonpath(tops)) if tops else Path()
    except ValueError:  # On several drives.
        common = None
    return [Recording(path, _below(Path(os.path.abspath(path)).parent, common)) for path in found.values()]  # noqa: PTH100


def _below(folder: Path, common: Path | None) -> Path:
    return folder.relative_to(common) if common else Path(re.sub(r"\W", "", folder.drive), *folder.parts[1:])


def _recordings_at(path: Path, is_matched: bool, is_result: Callable[[Path], bool]) -> Sequence[Path]:
    if is_matched and is_result(path):
        return []
    if not path.is_dir():
        return [path] if not is_matched or is_video_file(path) else []
    inside = list(_recordings_in(path, is_result, {path.resolve()}))
    return inside or ([] if is_matched else [path])


def _recordings_in(folder: Path, is_result: Callable[[Path], bool], seen: set[Path]) -> Iterator[Path]:
    entries = sorted((each for each in folder.iterdir() if not each.name.startswith(".")), key=natural_order)
    videos = [each for each in entries if is_video_file(each) and not is_result(each)]
    below: list[Path] = []
    for inner in (each for each in entries if each.is_dir() and not is_result(each)):
        if inner.resolve() not in seen and os.access(inner, os.R_OK | os.X_OK):  # Links can lead in a circle.
            seen.add(inner.resolve())
            below += _recordings_in(inner, is_result, seen)
    if _holds_frames(folder, set(videos), len(videos) + len(below)):
        yield folder
    yield from (*videos, *below)


def _holds_frames(folder: Path, videos: set[Path], recordings: int) -> bool:
    """Frames are numbered alike. Beside other recordings they must be too many for thumbnails and snapshots."""
    names = Counter(re.sub(r"\d+", "0", file.name) for file in find_frames(folder).files if file not in videos)
    series = max(names.values(), default=0)
    return series > (_STRAY + _STRAY_PER_VIDEO * recordings if recordings else 1)
