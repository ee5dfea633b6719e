"""A process that runs a browser until its own standard input closes, then ends it and removes its profile.

So the browser ends with zoo, even if zoo is killed. The arguments are the profile and the browser's command.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

LOG = "browser.log"


def guard(profile: Path, command: list[str]) -> None:
    is_over = threading.Event()

    def wait_for_zoo() -> None:
        os.read(0, 1)
        is_over.set()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: is_over.set())
    threading.Thread(target=wait_for_zoo, daemon=True).start()
    try:
        with (profile / LOG).open("wb") as log:
            browser = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        while browser.poll() is None and not is_over.wait(0.1):
            pass
        if not is_over.is_set():
            sys.stderr.buffer.write((profile / LOG).read_bytes()[-1000:])
        _end(browser)
    except OSError as error:
        sys.stderr.write(str(error))
    finally:
        _remove(profile)


def _end(browser: psutil.Popen) -> None:
    family = [browser]
    with contextlib.suppress(psutil.Error):
        family += browser.children(recursive=True)
    if sys.platform != "win32":  # Its group also holds those that lost their parent, or were only just started.
        with contextlib.suppress(OSError):
            os.killpg(browser.pid, signal.SIGKILL)
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
    browser.wait()


def _remove(profile: Path) -> None:
    """A process that is still dying may hold a file, or add one."""
    for _ in range(20):
        shutil.rmtree(profile, ignore_errors=True)
        time.sleep(0.05)
        if not profile.exists():
            return


if __name__ == "__main__":
    guard(Path(sys.argv[1]), sys.argv[2:])
