"""`zoo.web`: a static site on which anyone can check and time builds in their own browser."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import ZooError
from zoo._core.libraries import quiet
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.browser.packages import WEB_RUNTIMES
from zoo._options.groups import PathLike
from zoo._options.per_command import WebOptions
from zoo._release.pulling import Puller
from zoo._release.sources import is_release
from zoo._store.build_folder import is_build_folder
from zoo._web.listening import listen
from zoo._web.site import builds_at, write_site


@takes(WebOptions)
def web(
    *builds: PathLike,
    ready: Callable[[dict[str, Any]], None] | None = None,
    progress: Progress | None = None,
    **options: Unpack[WebOptions],
) -> dict[str, Any]:
    """Write the site of these build folders, folders of them, or releases. Return what it holds.

    With `serve` it is then served until Ctrl-C, so `ready` is first called with the result, whose "url" is its address.
    """
    if not builds:
        raise ZooError("Name the build folders or the release to make a site of.")
    serve, host, port = options["serve"], options["host"], options["port"]
    if not serve and (host is not None or port is not None):
        raise ZooError("--host and --port need --serve.")
    progress, folder = progress or (lambda _: None), Path(options["out"]).expanduser()
    with listen(folder, host or "127.0.0.1", port) if serve else contextlib.nullcontext() as server:
        with tempfile.TemporaryDirectory() as pulled, quiet():
            found = []
            for number, source in enumerate(builds):
                found += _build_folders(source, Path(pulled, str(number)), progress)
            result = write_site(found, folder, options["overwrite"], progress)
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


def _build_folders(source: PathLike, pulled: Path, progress: Progress) -> list[Path]:
    """A release is first pulled into `pulled`."""
    if is_build_folder(path := Path(source).expanduser()) or not is_release(source):
        return builds_at(path)
    builds = Puller(source, False, progress).pull((), ",".join(WEB_RUNTIMES), pulled)
    return [build.folder for build in builds]
