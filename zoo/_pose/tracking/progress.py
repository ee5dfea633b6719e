"""How far the tracking has come, and how each video ended."""

from __future__ import annotations

import datetime
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError, summary
from zoo._core.records import Progress
from zoo._pose.tracking.outputs.journal import frames_in
from zoo._pose.tracking.run import FINDINGS, Listener
from zoo._pose.tracking.tasks import Finished

_REPORT_SECONDS = 2


class ProgressLog:
    """Threads may share it."""

    def __init__(self, videos: Sequence[Path], progress: Progress) -> None:
        self.progress = progress
        self.entries: list[dict[str, Any]] = [{"video": str(video)} for video in videos]
        self.files: dict[int, dict[str, str]] = {}
        self._left: dict[int, int] = {}
        """The frames that each unsettled video is thought to have left. 0 where nothing tells."""
        self._tracked, self._settled, self._turn = 0, 0, threading.Lock()
        self._began = self._reported = time.monotonic()
        self._first_report: tuple[float, int] | None = None

    def expect(self, index: int, frames: int, files: dict[str, str]) -> None:
        self._left[index], self.files[index] = frames, files

    def listener(self, index: int) -> Listener:
        """For a video that is tracked in this process."""
        return Listener(lambda: self.advance(index, 1), self.progress)

    def advance(self, index: int, frames: int) -> None:
        with self._turn:
            self._tracked += frames
            if self._left.get(index):
                self._left[index] = max(self._left[index] - frames, 1)
            now = time.monotonic()
            # Speed counts from the first frames on, since loading the models happens once.
            if self._first_report is None and frames:
                self._first_report, self._reported = (now, self._tracked), now
            if self._first_report and now > self._reported + _REPORT_SECONDS and self._tracked > self._first_report[1]:
                self._reported = now
                self._report((self._tracked - self._first_report[1]) / (now - self._first_report[0]))

    def _report(self, speed: float) -> None:
        text = f"{self._tracked:,} frames, {speed:.1f} a second"
        if len(self.entries) > 1:
            text = f"{self._settled} of {len(self.entries)} videos, {text}"
        if known := [left for left in self._left.values() if left]:
            seconds = sum(known) * len(self._left) / len(known) / speed
            text += f", about {datetime.timedelta(seconds=round(seconds))} left"
        self.progress(text)

    def settle(self, index: int, result: Finished | Exception) -> None:
        entry = self.entries[index]
        with self._turn:
            self._left.pop(index, None)
            self._settled += 1
        if isinstance(result, Finished):
            about = result.about
            entry["status"] = "skipped" if result.was_there else "tracked"
            entry["frames"] = about["frames"] - frames_in(about["unread"])
            entry["low_confidence"] = about["low_confidence"]["share"]
            entry |= {key: about[key] for key in FINDINGS}
            entry |= {"files": self.files[index], "notes": result.notes}
            return
        entry |= {"status": "failed", "error": cause_of(result)}
        if len(self.entries) > 1:
            self.progress(f"Failed: {entry['error']}")

    def summary(self) -> dict[str, Any]:
        seconds = time.monotonic() - self._began
        tracked = sum(entry["frames"] for entry in self.entries if entry["status"] == "tracked")
        return {
            "videos": self.entries,
            "frames": sum(entry.get("frames", 0) for entry in self.entries),
            "seconds": round(seconds, 3),
            # A resumed video's earlier frames took none of this time, and one that was tracked twice counts once.
            "frames_per_second": round(min(tracked, self._tracked) / seconds, 2),
        }


def cause_of(error: Exception) -> str:
    if isinstance(error, ZooError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'Cannot go on'}: {error.strerror or error}."
    return f"{type(error).__name__}: {summary(error)}"
