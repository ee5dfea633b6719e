"""Unpacking archives that came from elsewhere."""

from __future__ import annotations

import shutil
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath, PureWindowsPath

from zoo._errors import ZooError

LARGEST_UNPACKED = 2**33


def unpack(archive: Path, folder: Path, wanted: Callable[[PurePosixPath], bool] = lambda _: True) -> None:
    """Write the wanted plain files of a tar archive under `folder`."""
    total = 0
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                name = PurePosixPath(member.name)
                if (
                    name.is_absolute()
                    or PureWindowsPath(member.name).anchor
                    or ".." in PureWindowsPath(member.name).parts
                ):
                    raise ZooError(
                        f"Refused: {archive.name} holds '{member.name}', which would land outside its folder."
                    )
                if member.isdir() or not wanted(name):
                    continue
                content = tar.extractfile(member) if member.isfile() else None
                if content is None:
                    raise ZooError(f"Refused: in {archive.name}, '{member.name}' is a link or a device, not a file.")
                total += member.size
                if total > LARGEST_UNPACKED:
                    raise ZooError(f"Refused: {archive.name} unpacks to more than {LARGEST_UNPACKED // 2**30} GiB.")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ZooError(f"{archive} is not a whole tar archive. Remove it and try again.") from error
