"""`zoo.web`: a static site on which anyone can check and time builds in their own browser."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Unpack

from zoo._api.pull import pull
from zoo._core.errors import ZooError
from zoo._core.libraries import quiet
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.browser.packages import WEB_RUNTIMES
from zoo._inference.browser.serving import FolderServer
from zoo._options.groups import OverwriteOptions
from zoo._release.index import INDEX
from zoo._store.build_folder import BuildFolder, is_build_folder
from zoo._store.manifest import MANIFEST
from zoo._web.site import write_site

_LOOPBACK, _USUAL_PORT = "127.0.0.1", 8000
_REMOTE = re.compile(r"(https?|file|github|hf|huggingface):", re.IGNORECASE)


@takes(OverwriteOptions)
def web(
    *builds: str | os.PathLike[str],
    out: str | os.PathLike[str] = "site",
    serve: bool = False,
    host: str | None = None,
    port: int | None = None,
    ready: Callable[[dict[str, Any]], None] | None = None,
    progress: Progress | None = None,
    **options: Unpack[OverwriteOptions],
) -> dict[str, Any]:
    """Write the site of these build folders, folders of them, or releases. Return what it holds.

    With `serve` it is then served until Ctrl-C, so `ready` is first called with the result, whose "url" is its address.
    """
    if not builds:
        raise ZooError("Name the build folders or the release to make a site of.")
    if not serve and (host is not None or port is not None):
        raise ZooError("--host and --port need --serve.")
    progress, folder = progress or (lambda _: None), Path(out).expanduser()
    with _listening(folder, host or _LOOPBACK, port) if serve else contextlib.nullcontext() as server:
        with tempfile.TemporaryDirectory() as pulled, quiet():
            result = write_site(_named_builds(builds, Path(pulled), progress), folder, options["overwrite"], progress)
        result["url"] = server.url if server else None
        if server and not server.is_private:
            result["notes"].append(
                "Anyone who reaches this machine can download these models. Over plain HTTP another device gets only "
                "WASM on one thread: publish the folder on HTTPS for the rest."
            )
        with contextlib.suppress(KeyboardInterrupt):
            if ready:
                ready(result)
            if server:
                server.serve_forever()
    return result


def _listening(folder: Path, host: str, port: int | None) -> FolderServer:
    if port is not None and not 0 <= port < 2**16:
        raise ZooError(f"--port must be from 0 to 65535, not {port}.")
    try:
        return FolderServer(folder, host, _USUAL_PORT if port is None else port)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listening(folder, host, 0)
        where = host if port is None else f"{host}, port {port}"
        raise ZooError(f"Cannot serve on {where}: {error.strerror}. Choose another --host or --port.") from error


def _named_builds(
    given: Sequence[str | os.PathLike[str]], pulled: Path, progress: Progress
) -> list[tuple[str, BuildFolder]]:
    folders: dict[Path, Path] = {}
    for number, source in enumerate(given):
        path = Path(source).expanduser()
        if is_build_folder(path):
            found = [path]
        elif _REMOTE.match(os.fspath(source)) or (path / INDEX).is_file() or path.name == INDEX:
            fetched = pull(source=source, targets=",".join(WEB_RUNTIMES), out=pulled / str(number), progress=progress)
            found = [build.folder for build in fetched]
        elif path.is_file():
            raise ZooError(f"{path} is not a build folder. `zoo convert {path} --targets onnx --out DIR` makes one.")
        else:
            inside = (manifest.parent for manifest in sorted(path.glob(f"*/{MANIFEST}")))
            found = list(filter(is_build_folder, inside)) or [path]  # Opening it says what is wrong.
        folders |= {folder.resolve(): folder for folder in found}
    return [(place.name, BuildFolder.open(folder)) for place, folder in folders.items()]
