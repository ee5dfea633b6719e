"""A server of one folder, with the headers that give a page threads."""

from __future__ import annotations

import http.server
import ipaddress
import socket
import socketserver
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
    "Cache-Control": "no-cache",
    "X-Content-Type-Options": "nosniff",
}


def file_in(folder: Path, names: list[str]) -> Path | None:
    """Not a hidden file, such as those of .git, nor one that a link puts outside the folder."""
    if any(name.startswith(".") or set(name) & set("\\:\0") for name in names):
        return None
    try:
        path = folder.joinpath(*names).resolve()
        return path if path.is_relative_to(folder.resolve()) and path.is_file() else None
    except (OSError, RuntimeError):
        return None


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class FileHandler(http.server.SimpleHTTPRequestHandler):
    server: FolderServer
    disable_nagle_algorithm = True
    # Windows takes these from its registry, where they may be wrong.
    extensions_map = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".wasm": "application/wasm"}

    @property
    def names(self) -> list[str]:
        return unquote(self.path.partition("?")[0]).split("/")[1:]

    def send_head(self) -> Any:
        # Another site could point its own name at this machine, and so read what is served to this machine alone.
        if self.server.is_private and not _is_loopback(urlsplit(f"//{self.headers.get('Host', '')}").hostname):
            return self.send_error(403, "Open this page as localhost, or serve it with --host")
        if self.server.find(self.names) is None:
            return self.send_error(404)
        return super().send_head()

    def translate_path(self, path: str) -> str:
        return str(self.server.find(self.names))

    def end_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are no news."""


class FolderServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = not hasattr(socket, "SO_EXCLUSIVEADDRUSE")  # On Windows it would take a port in use.
    request_queue_size = 64

    def __init__(self, folder: Path, host: str, port: int, handler: type[FileHandler] = FileHandler) -> None:
        self.folder, self.is_private = folder, _is_loopback(host)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), handler)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}/"

    def find(self, names: list[str]) -> Path | None:
        return file_in(self.folder, ["index.html"] if names == [""] else names)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that cancels a download closes its connection."""
