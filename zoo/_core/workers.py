"""Calling functions in other processes, so that a crash loses one result and a timing starts afresh.

multiprocessing is not used: without fork it runs the caller's main script again, and one crash breaks its whole pool.
Nor is loky: its workers import from the working directory, and outlive a parent that is killed.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, TypeVar

from zoo._core.errors import ZooError, summary
from zoo._core.libraries import DEBUG_KEY, claim_process, quiet

Result = TypeVar("Result")
_Requests = queue.SimpleQueue[tuple[bool, bytes]]
_IDLE_SECONDS = 30
# Writers copy the weights several times, and with small pages half of their time goes to page faults.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
_replies: IO[bytes]
"""In a worker: the pipe to its parent."""


class Crashed(RuntimeError):
    """The worker's process ended in the middle of a call."""


class _Notification(NamedTuple):
    content: Any


def _ignore(_content: Any) -> None:
    pass


class Worker:
    def __init__(self, **environment: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from zoo._core.workers import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get(DEBUG_KEY) else subprocess.DEVNULL,
            env=environment | os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    def start(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Begin a call, such as an import, without waiting for it. Its result or error is dropped."""
        with contextlib.suppress(OSError):  # The next call reports a crash.
            self._send(function, arguments, wants_reply=False)

    def call(
        self, function: Callable[..., Result], *arguments: Any, listener: Callable[[Any], None] = _ignore
    ) -> Result:
        """Paths among the arguments must be absolute. `listener` gets what the function gives to `notify`."""
        assert self._process.stdout
        try:
            self._send(function, arguments, wants_reply=True)
            while isinstance(reply := pickle.load(self._process.stdout), _Notification):
                listener(reply.content)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise Crashed(_cause_of_death(self._process.wait())) from None
        result: Result
        result, error = reply
        if error is not None:
            raise error
        return result

    def _send(self, function: Callable[..., Any], arguments: tuple[Any, ...], wants_reply: bool) -> None:
        assert self._process.stdin
        # The call is pickled by itself, so that importing the function cannot fail halfway through the stream.
        pickle.dump((wants_reply, pickle.dumps((function, arguments), 5)), self._process.stdin, 5)
        self._process.stdin.flush()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                assert pipe
                pipe.close()


def _cause_of_death(status: int) -> str:
    if status == -9:
        return "its process was killed, perhaps for lack of memory"
    return f"its process crashed ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})"


_idle: dict[Worker, float] = {}
_lock = threading.Lock()


@contextlib.contextmanager
def borrowed() -> Iterator[Worker]:
    """Lend a worker. It is kept for a short while afterwards, since its imports cost more than most conversions."""
    with _lock:
        _retire(_IDLE_SECONDS)
        worker = _idle.popitem()[0] if _idle else Worker(**_HUGE_PAGES)
    try:
        yield worker
    except BaseException as error:
        if not isinstance(error, ZooError):
            worker.close()
        raise
    finally:
        with _lock:
            _idle[worker] = time.monotonic()
        timer = threading.Timer(_IDLE_SECONDS + 1, retire_idle, [_IDLE_SECONDS])
        timer.daemon = True
        timer.start()


def _retire(seconds: float) -> None:
    for worker, since in list(_idle.items()):
        if time.monotonic() - since >= seconds or not worker.alive:
            worker.close()
            del _idle[worker]


@atexit.register
def retire_idle(seconds: float = 0) -> None:
    with _lock:
        _retire(seconds)


def serve() -> None:
    global _replies
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what an interruption ends.
    claim_process()
    _replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: _Requests = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), requests), daemon=True).start()
    # On Windows a pending read of standard input blocks the loading of native libraries.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with quiet():
        while True:
            _serve_one(requests)


def _listen(stream: IO[bytes], requests: _Requests) -> None:
    try:
        while True:
            requests.put(pickle.load(stream))
    finally:
        os._exit(0)  # The parent is gone.


def _serve_one(requests: _Requests) -> None:
    wants_reply, message = requests.get()
    try:
        function, arguments = pickle.loads(message)
        del message  # It may hold a copy of the weights.
        result, portable = function(*arguments), None
    except Exception as error:
        # A library's own error class might not rebuild in the parent, or would import the library there.
        is_portable = isinstance(error, ZooError | OSError | MemoryError | ModuleNotFoundError)
        result, portable = None, error if is_portable else RuntimeError(summary(error))
        portable.add_note(traceback.format_exc())
    if wants_reply:
        _reply((result, portable))


def notify(content: Any) -> None:
    """In a worker: tell the caller of a call's progress."""
    _reply(_Notification(content))


def _reply(message: object) -> None:
    pickle.dump(message, _replies, 5)
    _replies.flush()
