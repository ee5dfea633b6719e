"""A run's results so far, a line for each frame: of a whole video, or of a piece that a worker tracks."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError, abridge
from zoo._core.limits import TEXT_BYTES
from zoo._media.video import Video
from zoo._store.overwriting import WouldOverwrite

FORMAT_VERSION = 1
Line = dict[str, Any]
"""A frame's `row` and the `state` after it. A piece's first also has a `mark`, and its last line is an `end` alone.

A frame that is `unread` or `damaged` has that word as its `flaw`, and perhaps a `cause`."""


class OtherRun(ZooError):
    """The journal belongs to other models or options."""


@dataclass
class Flaws:
    """The frames that are not as they were recorded, as ranges [A, B] without B."""

    unread: list[list[int]] = field(default_factory=list)
    damaged: list[list[int]] = field(default_factory=list)
    """They were tracked, though the decoder made them from damaged data."""
    cause: str | None = None
    """Of the first that has one."""

    def add(self, line: Line) -> None:
        if "flaw" not in line:
            return
        ranges, frame = self.unread if line["flaw"] == "unread" else self.damaged, line["row"]["frame"]
        self.cause = self.cause or line.get("cause")
        if ranges and ranges[-1][1] == frame:
            ranges[-1][1] += 1
        else:
            ranges.append([frame, frame + 1])

    def notes(self, video_name: str) -> Iterator[str]:
        def listed(ranges: Sequence[Sequence[int]]) -> str:
            names = [str(start) if stop == start + 1 else f"{start} to {stop - 1}" for start, stop in ranges]
            return f"{frames_in(ranges)} of the frames of {video_name} ({abridge(names)})"

        if self.unread:
            yield f"{listed(self.unread)} are missing or unreadable, and have no poses. {self.cause or ''}".strip()
        if self.damaged:
            yield f"{listed(self.damaged)} were decoded from damaged data, so their poses may be wrong."


def frames_in(ranges: Sequence[Sequence[int]]) -> int:
    return sum(stop - start for start, stop in ranges)


class Journal:
    """Its first line says which video, models and options the rest belongs to."""

    def __init__(self, path: Path, identity: dict[str, Any], restart: bool) -> None:
        self.path, self.count = path, 0
        self.state: list[dict[str, Any]] | None = None
        self.warning: str | None = None
        self.flaws = Flaws()
        self.end: dict[str, Any] | None = None
        header = json.loads(_line({"format_version": FORMAT_VERSION, **identity}))
        found = None if restart else _header(path)
        if found is None:
            path.write_bytes(_line(header))
        elif {"video_sha256": header["video_sha256"]} | found != header:  # Earlier releases did not record the hash.
            raise OtherRun(
                f"{path} holds an unfinished run with other models or other options, or of a zoo that read this "
                "recording otherwise. Repeat that command to finish it, choose another --out, or give --restart to "
                "discard it."
            )
        with path.open("r+b") as file:
            file.readline()
            end = file.tell()
            while (line := file.readline()).endswith(b"}\n"):
                try:
                    self._note(json.loads(line))
                except ValueError:
                    break
                end = file.tell()
            file.truncate(end)  # A line that was being written when the run ended.

    def _note(self, line: Line) -> None:
        if "end" in line:
            self.end = line["end"]
        else:
            self.count, self.state, self.warning = self.count + 1, line["state"], self.warning or line.get("warning")
            self.flaws.add(line)

    @contextlib.contextmanager
    def appending(self) -> Iterator[Callable[[Line], None]]:
        """Each line is handed to the system at once, so a killed process loses none."""
        with self.path.open("ab") as file:

            def append(line: Line) -> None:
                file.write(_line(line))
                file.flush()
                self._note(line)

            yield append

    def lines(self) -> Iterator[Line]:
        with self.path.open("rb") as file:
            file.readline()
            yield from (line for line in map(json.loads, file) if "row" in line)

    def rows(self) -> Iterator[dict[str, Any]]:
        for row in (line["row"] for line in self.lines()):
            # Earlier releases had none of these, and gave an animal that was not found a score of 0.
            yield {"time": None, "found": [score > 0 for score in row["bscores"]], "more_animals": False} | row


def check_journal(path: Path, video: Video) -> None:
    """Raise unless the file is absent or this video's. Even --restart discards no other video's frames."""
    header = _header(path)
    if header is None:
        return
    if header.get("video") != video.outline or header.get("video_sha256", video.sha256) != video.sha256:
        raise WouldOverwrite(f"{path} holds an unfinished run of another video, which would be lost.")


def unfinished_range(path: Path) -> Any:
    """Return the frames that the run was asked for, if it has tracked any."""
    return header.get("range", [0, None]) if (header := _header(path)) else None


def _header(path: Path) -> dict[str, Any] | None:
    """None where there is nothing to lose: no file, or a run that did not reach its first frame."""
    if not os.path.lexists(path):
        return None
    with path.open("rb") as file:
        line, has_frames = file.readline(TEXT_BYTES), bool(file.read(1))
    if not line:
        return None
    try:
        header = json.loads(line)
    except ValueError:
        header = None
    if not isinstance(header, dict) or not {"format_version", "video", "models"} <= header.keys():
        raise WouldOverwrite(f"{path} is not part of a result of zoo's, and would be replaced.")
    return header if has_frames else None


def _line(content: dict[str, Any]) -> bytes:
    return json.dumps(content, sort_keys=True).encode() + b"\n"
