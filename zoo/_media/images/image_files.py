"""Finding images in folders and by pattern, and naming those that cannot be read."""

from __future__ import annotations

import glob
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from zoo._core.errors import abridge

# Not EPS, which runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000", "QOI", "PSD", "DDS", "SUN")
# These have no sure signature, so other files could pass for them.
_FORMATS_BY_SUFFIX = {".dib": "DIB", ".pcx": "PCX", ".tga": "TGA"}
# JPEG files under names that Pillow's registry lacks, or has for another format.
_MORE_JPEG_SUFFIXES = (".jfi", ".jif", ".pjpeg", ".pjp", ".mpo")
# Many of these are TIFF inside, and Pillow would give their thumbnail.
CAMERA_RAW = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".kdc", ".mef", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
_UNREADABLE = (
    *(".heic", ".heics", ".heif", ".heifs", ".hif", ".jxl", ".jxr", ".wdp", ".hdp", ".jls", ".jph", ".jpm"),
    *(".exr", ".hdr", ".dpx", ".cin", ".pam", ".bpg", ".flif", ".sgi", ".rgb", ".rgba", ".bw", ".pcd", ".pict", ".pct"),
    *(".dcm", ".dicom", ".fits", ".fit", ".fts", ".czi", ".nd2", ".lif", ".lsm", ".svs", ".ndpi", ".btf"),
    *(".svg", ".svgz", ".eps", ".emf", ".wmf", ".xcf", ".psb", ".ico", ".icns", ".cur", ".xbm", ".xpm", ".wbmp"),
)


class FoundInputs(NamedTuple):
    files: list[Path]
    skipped: list[Path]
    """Images in a folder that are of a kind that cannot be read."""

    @property
    def note(self) -> str | None:
        """A sentence that counts and names the skipped images, if there are any."""
        if not self.skipped:
            return None
        count = "1 image" if len(self.skipped) == 1 else f"{len(self.skipped)} images"
        kinds = ", ".join(sorted({path.suffix.lower() for path in self.skipped}))
        names = abridge([str(path) for path in self.skipped], 10)
        return f"Skipped {count} of a kind that zoo cannot read ({kinds}): {names}. Convert to PNG, TIFF or JPEG."


def natural_order(path: Path) -> list[tuple[int, str]]:
    """frame2 comes before frame10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", path.as_posix())]


def open_image(path: Path) -> Image.Image:
    """Read the header. The content decides the format, since names are often wrong."""
    by_suffix = _FORMATS_BY_SUFFIX.get(path.suffix.lower())
    with warnings.catch_warnings(action="ignore"):
        image = Image.open(path, formats=(*_FORMATS, by_suffix) if by_suffix else _FORMATS)
    image.filename = ""  # Or Pillow maps the file, and scrambles a grey TIFF that is stored on its side.
    return image


def find_inputs(names: Iterable[str | os.PathLike[str]]) -> FoundInputs:
    """Open folders, and the patterns that a Windows shell leaves alone.

    A name that matches nothing stays, and so does a folder with nothing to read: reading either says what is wrong.
    """
    found = FoundInputs([], [])
    for name in names:
        path = Path(name).expanduser()
        for match in matches(path) or [path]:
            inside = _inputs_in(match) if match.is_dir() else FoundInputs([], [])
            found.files.extend(inside.files or [match])
            found.skipped.extend(inside.skipped)
    return found


def find_frames(folder: Path) -> FoundInputs:
    """The images of one folder, without those in its subfolders."""
    return _sort_out((file for file in folder.iterdir() if not file.name.startswith(".")), with_arrays=False)


def _inputs_in(folder: Path) -> FoundInputs:
    files = folder.rglob("*")
    visible = (file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts))
    return _sort_out(visible, with_arrays=True)


def _sort_out(paths: Iterable[Path], with_arrays: bool) -> FoundInputs:
    registered = [suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS]
    found, readable = FoundInputs([], []), {*registered, *_MORE_JPEG_SUFFIXES, *_FORMATS_BY_SUFFIX}
    for path in sorted((path for path in paths if not path.is_dir()), key=natural_order):
        suffix = path.suffix.lower()
        if suffix in readable or (with_arrays and suffix == ".npy"):
            found.files.append(path)
        elif suffix in CAMERA_RAW or suffix == ".npy":
            found.skipped.append(path)
        elif suffix in _UNREADABLE:  # Phones and browsers save JPEG files under such names.
            (found.files if _opens(path) else found.skipped).append(path)
        elif (not suffix or suffix[1:].isdecimal()) and _opens(path):  # frame_0001, frame.0001
            found.files.append(path)
    return found


def _opens(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        open_image(path).close()
    except Image.DecompressionBombError:
        return True  # Reading it names the limit.
    except (OSError, ValueError, NotImplementedError):
        return False
    return True


def matches(pattern: Path) -> list[Path]:
    """A file or folder that exists is itself, whatever its name."""
    if os.path.lexists(pattern):
        return [pattern]
    return sorted(set(_expand(Path(), pattern.parts)), key=natural_order)


def _expand(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    """A part at a time, so that in `run[1]/*.png` the folder is itself and only `*.png` is a pattern."""
    if not parts or parts == ("**",):
        yield folder
        return
    part = parts[0]
    if os.path.lexists(folder / part):
        names = [part]
    elif part == "**":
        names = [".", *_glob("**/", folder)]
    else:  # Brackets are a set of characters only if no name has them as they are.
        names = _glob(part.replace("[", "[[]"), folder) or _glob(part, folder)
    for name in names:
        if len(parts) == 1 or (folder / name).is_dir():
            yield from _expand(folder / name, parts[1:])


def _glob(pattern: str, folder: Path) -> list[str]:
    return glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 - Path.glob matches hidden files.
