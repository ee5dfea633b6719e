"""A headless browser that does what it is asked. Its page, driver.js, fetches each request and posts the reply."""

from __future__ import annotations

import contextlib
import itertools
import queue
import secrets
import subprocess
import threading
import time
import weakref
from pathlib import Path
from typing import Any

import psutil

from zoo._core.errors import ZooError
from zoo._inference.browser import messages
from zoo._inference.browser.launching import BROWSER_KEY, find_browser, launch
from zoo._inference.browser.packages import WEB_RUNTIMES
from zoo._inference.browser.serving import FileHandler, FolderServer, file_in
from zoo._inference.runner import NoDevice

PAGE = Path(__file__).with_name("page")
ENGINE = PAGE / "engine"
"""The modules that run a model. The page of `zoo web` imports them too."""
_POLL_SECONDS = 1
_LONGEST_SILENCE = 90
"""The page polls while its workers compute, so a silent one has crashed."""


class PageError(Exception):
    """What the page or its runtime raised."""


class _Handler(FileHandler):
    server: _Mailbox

    def do_POST(self) -> None:
        server = self.server
        if self.names[:1] != [server.secret]:
            return self.send_error(404)
        body, response = self.rfile.read(int(self.headers.get("Content-Length", 0))), b""
        server.last_heard = time.monotonic()
        if self.names[1:] == ["next"]:
            with contextlib.suppress(queue.Empty):
                response = server.requests.get(timeout=_POLL_SECONDS)
        elif waiting := server.replies.get(self.names[-1]):
            waiting.put(body)
        self.send_response(200)
        self.send_header("Content-Length", str(len(response)))
        self.end_headers()
        self.wfile.write(response)
        return None


class _Mailbox(FolderServer):
    def __init__(self) -> None:
        super().__init__(PAGE, "127.0.0.1", 0, _Handler)
        self.secret = secrets.token_hex(16)
        """The start of every path, so that no page in the user's own browser can reply in this one's place."""
        self.requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.replies: dict[str, queue.SimpleQueue[bytes]] = {}
        self.last_heard = time.monotonic()
        self.is_needed, self.timeout = True, _POLL_SECONDS

    def serve_while_needed(self) -> None:
        """`shutdown` would wait for this thread, in which the garbage collector may be the one to call it."""
        with self:
            while self.is_needed:
                self.handle_request()

    def find(self, names: list[str]) -> Path | None:
        if names[:1] != [self.secret]:
            return None
        for runtime in WEB_RUNTIMES.values():
            if names[1:3] == ["runtimes", runtime.name]:
                return file_in(runtime.folder, names[3:])
        return file_in(PAGE, names[1:])


class Browser:
    """It ends when nothing refers to it any more, or with this process."""

    def __init__(self, program: str) -> None:
        self.program, self._numbers, self._mailbox = program, itertools.count(), _Mailbox()
        threading.Thread(target=self._mailbox.serve_while_needed, daemon=True).start()
        self._guardian = launch(program, f"{self._mailbox.url}{self._mailbox.secret}/driver.html")
        self.close = weakref.finalize(self, _end, self._guardian, self._mailbox)
        try:
            self.facts: dict[str, Any] = self.ask("describe")
            """Its name, and for each device its hardware or why it is missing."""
        except BaseException as error:
            self.close()
            if isinstance(error, ZooError | PageError):
                raise NoDevice(f"{error} Set {BROWSER_KEY} to another browser") from error
            raise

    @property
    def is_alive(self) -> bool:
        return self._guardian.poll() is None

    def tell(self, action: str, number: str | None = None, **arguments: Any) -> None:
        self._mailbox.requests.put(messages.pack({"action": action, "number": number, **arguments}))

    def ask(self, action: str, **arguments: Any) -> Any:
        number = str(next(self._numbers))
        self._mailbox.replies[number] = replies = queue.SimpleQueue[bytes]()
        try:
            self.tell(action, number, **arguments)
            reply = messages.unpack(self._wait_for(replies))
        finally:
            del self._mailbox.replies[number]
        if "error" in reply:
            raise PageError(reply["error"])
        return reply.get("result")

    def _wait_for(self, replies: queue.SimpleQueue[bytes]) -> bytes:
        while True:
            with contextlib.suppress(queue.Empty):
                return replies.get(timeout=0.2)
            if not self.is_alive:
                errors = self._guardian.stderr
                said = errors.read().decode(errors="replace").strip() if errors and not errors.closed else ""
                raise ZooError(f"{self.program} ended by itself ({said.splitlines()[-1] if said else 'in silence'}).")
            if time.monotonic() - self._mailbox.last_heard > _LONGEST_SILENCE:
                self.close()
                raise ZooError(f"{self.program} stopped answering. Its page may have run out of memory.")

    def memory(self) -> int:
        """Return the bytes that its largest process holds, which is the page's."""
        sizes = [0]
        for process in psutil.Process(self._guardian.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
        return max(sizes)


def _end(guardian: subprocess.Popen[bytes], mailbox: _Mailbox) -> None:
    with guardian:  # Leaving closes its pipes, and waits for it.
        assert guardian.stdin
        guardian.stdin.close()
    mailbox.is_needed = False


_running: weakref.WeakValueDictionary[str, Browser] = weakref.WeakValueDictionary()
_starting = threading.Lock()


def shared_browser() -> Browser:
    program = find_browser()
    with _starting:
        browser = _running.get(program)
        if browser is None or not browser.is_alive:
            browser = _running[program] = Browser(program)
        return browser
