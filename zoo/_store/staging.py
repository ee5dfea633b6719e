"""Writing to a folder. Work happens in a hidden folder inside it, and appears all at once or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import threading
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import filelock

from zoo._core.errors import ZooError
from zoo._core.files import exclusive, remove
from zoo._store.overwriting import RECEIPT, Earlier, check_replaceable, hashes_of, is_under, read_receipt, receipt_text

_WORK, _LOCK = ".zoo-work", ".zoo-lock"


class Staging:
    def __init__(self, folder: Path, overwrite: bool, option: str | None) -> None:
        self.folder, self.overwrite, self._option = folder, overwrite, option
        self.new, self._old = folder / _WORK / "new", folder / _WORK / "old"

    def check(self, names: Iterable[str], earlier: Earlier) -> None:
        """`publish` does this too. A command calls it first to refuse before its work."""
        if not self.overwrite:
            check_replaceable(self.folder, names, earlier, self._option)

    def protect(self, sources: Iterable[Path], names: Collection[str]) -> None:
        """Not even --overwrite replaces what the command reads."""
        for source in sources:
            if any(source.resolve().is_relative_to((self.folder / name).resolve()) for name in names):
                raise ZooError(f"{source} is part of what would be replaced. Choose another {self._option}.")

    def publish(self, earlier: Earlier, outdated: Iterable[str] = (), listed: Collection[str] = ()) -> None:
        """Move everything new into place and what it outdates away. If a move fails, all are undone.

        The hashes of `listed` files are in the result's own record. The others go into the folder's receipt.
        """
        arriving, outdated = sorted(path.name for path in self.new.iterdir()), list(outdated)
        for path in list(self._old.iterdir()):  # Of an earlier call.
            remove(path)
        self.check([*arriving, *outdated], earlier)
        before = read_receipt(self.folder)
        hashes = {name: value for name, value in before.items() if not is_under(name, [*arriving, *outdated])}
        for name in set(arriving) - set(listed):
            hashes |= hashes_of(self.new, name)
        if hashes != before:
            (self.new / RECEIPT).write_bytes(receipt_text(hashes))
            arriving.append(RECEIPT)
        leaving = [name for name in dict.fromkeys([*arriving, *outdated]) if os.path.lexists(self.folder / name)]
        moves = [(self.folder / name, self._old / name) for name in leaving]
        moves += [(self.new / name, self.folder / name) for name in arriving]
        with _uninterrupted(), contextlib.ExitStack() as undo:
            for source, destination in moves:
                source.rename(destination)
                undo.callback(destination.rename, source)
            undo.pop_all()


@contextlib.contextmanager
def staged(folder: Path, overwrite: bool = False, option: str | None = "--out") -> Iterator[Staging]:
    """Hold the folder against other commands. `option` is the one that named it."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    elsewhere = f" Choose another {option}." if option else ""
    with contextlib.ExitStack() as stack:
        stack.callback(_remove_empty, created)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(exclusive(folder / _LOCK))
        except filelock.Timeout:
            raise ZooError(f"Another zoo command is writing to {folder}. Wait for it.{elsewhere}") from None
        except OSError as error:
            cause = "it is a file" if folder.is_file() else error.strerror
            raise ZooError(f"Cannot write to the folder {folder}: {cause}.{elsewhere}") from error
        try:
            remove(folder / _WORK)  # Left by a command that was killed.
            for name in ("new", "old"):
                (folder / _WORK / name).mkdir(parents=True)
            yield Staging(folder, overwrite, option)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise ZooError(f"Cannot write to {folder}: {error.strerror}. What it held is unchanged.") from error
        finally:
            with _uninterrupted():
                remove(folder / _WORK)
                stack.close()


def _remove_empty(folders: Iterable[Path]) -> None:
    with contextlib.suppress(OSError):
        for path in folders:
            path.rmdir()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C until the block is done."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    handlers = {n: signal.signal(n, lambda number, _: received.append(number)) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
