"""Packing archives reproducibly, and unpacking those that came from elsewhere."""

from __future__ import annotations

import gzip
import shutil
import tarfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

from zoo._core.errors import ZooError
from zoo._core.files import is_litter
from zoo._core.limits import ARCHIVE_MEMBERS, UNPACKED_BYTES


def pack(paths: Sequence[Path], archive: Path) -> None:
    """Write a .tar.gz whose bytes depend only on the names and contents."""

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if is_litter(PurePosixPath(member.name).name):
            return None
        return member.replace(
            mtime=0, mode=0o755 if member.isdir() else 0o644, uid=0, gid=0, uname="", gname="", deep=False
        )

    # Weights hardly compress, so the fastest level costs nothing.
    with (
        archive.open("wb") as file,
        gzip.GzipFile("", "wb", 1, file, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", dereference=True) as tar,
    ):
        for path in paths:
            tar.add(path, path.name, filter=plain)


def unpack(archive: Path, folder: Path, wanted: Callable[[PurePosixPath], bool]) -> None:
    """Write the wanted plain files and folders of a tar archive under `folder`."""
    total = 0
    try:
        with tarfile.open(archive) as tar:
            for count, member in enumerate(tar):
                name, on_windows = PurePosixPath(member.name), PureWindowsPath(member.name)
                if on_windows.anchor or ".." in on_windows.parts:
                    raise ZooError(
                        f"Refused: {archive.name} holds '{member.name}', which would land outside its folder."
                    )
                total += member.size
                if total > UNPACKED_BYTES or count > ARCHIVE_MEMBERS:
                    raise ZooError(
                        f"Refused: {archive.name} unpacks to more than {UNPACKED_BYTES // 2**30} GiB "
                        f"or {ARCHIVE_MEMBERS:,} files, the limit."
                    )
                if not member.isfile() and not member.isdir():
                    raise ZooError(f"Refused: in {archive.name}, '{member.name}' is a link or a device, not a file.")
                if name.parts and wanted(name):
                    (folder / (name if member.isdir() else name.parent)).mkdir(parents=True, exist_ok=True)
                    if content := tar.extractfile(member):
                        with (folder / name).open("wb") as file:
                            shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ZooError(f"{archive} is not a whole tar archive. Remove it and try again.") from error
