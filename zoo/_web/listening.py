"""The server of `zoo web --serve`."""

import errno
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._inference.browser.serving import FolderServer

_USUAL_PORT = 8000


def listen(folder: Path, host: str, port: int | None) -> FolderServer:
    """Return a server of this folder. Without a port it takes the usual one, or any if that is in use."""
    if port is not None and not 0 <= port < 2**16:
        raise ZooError(f"--port must be from 0 to 65535, not {port}.")
    try:
        return FolderServer(folder, host, _USUAL_PORT if port is None else port)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(folder, host, 0)
        where = host if port is None else f"{host}, port {port}"
        raise ZooError(f"Cannot serve on {where}: {error.strerror}. Choose another --host or --port.") from error
