"""The files of a finished run, and whose they are."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from zoo._core.errors import ZooError
from zoo._core.files import exclusive, file_hash
from zoo._core.limits import TEXT_BYTES
from zoo._media.video import Video
from zoo._pose.tracking.outputs.journal import check_journal
from zoo._pose.tracking.outputs.kinds import OUTPUTS
from zoo._pose.tracking.outputs.layouts import MARS_FOLDER
from zoo._pose.tracking.outputs.tables import TrackedVideo, write_json
from zoo._store.overwriting import BLANK_SEAL, SEAL_KEY, Earlier, check_replaceable, has_hash, seal, seal_holds

_OPENING = b'{"zoo": '
_WORK = "unfinished"
_OWN_WORK = re.compile(r"\d+\.(jsonl|lock)|new\..+")


class Results:
    """The .json records the video's hash, its own, and those of the files beside it.

    All that is unfinished has a visible name, and the same command finishes or removes it. So a run can end at once.
    """

    def __init__(self, stem: Path, video: Video, kinds: Sequence[str], overwrite: bool) -> None:
        """`kinds` are the suffixes of the files beside the .json."""
        self._stem, self._video, self._overwrite = stem, video, overwrite
        self.files = {kind: self._path(kind) for kind in ("json", *kinds)}
        self.journal, self._work = self._path("unfinished.jsonl"), self._path(_WORK)

    def _path(self, suffix: str) -> Path:
        return Path(f"{self._stem}.{suffix}")

    def piece(self, start: int) -> Path:
        """Return the journal of the piece that starts at this frame."""
        return self._work / f"{start}.jsonl"

    def pieces(self) -> list[int]:
        return sorted(int(path.stem) for path in self._work.glob("*.jsonl") if path.stem.isdecimal())

    @property
    def about(self) -> dict[str, Any]:
        """What the .json says of itself. Empty where there is none."""
        return _about(self.files["json"])

    def check_replaceable(self, lost: Callable[[], str | None] | None = None) -> None:
        """Raise unless all that is in the way is this video's, unchanged. `lost` says what the run would not cover."""
        if any(path.resolve() == self._video.path.resolve() for path in self.files.values()):
            raise ZooError(f"{self._video.path} would be replaced by its annotated copy. Choose another --out.")
        if self._overwrite:
            return
        main, about = self.files["json"], self.about
        proofs = {self._path(kind).name: has_hash(value) for kind, value in about.get("files", {}).items()}
        loss = None
        if about and "video_sha256" not in about:
            loss = f"results of an earlier zoo, which recorded only the name of their video ({about.get('video')})"
        elif about and about["video_sha256"] != self._video.sha256:
            loss = f"the results of another video ({about.get('video')})"
        elif about and lost:
            loss = lost()
        earlier = Earlier(proofs | ({main.name: _is_whole} if about else {}), loss and f"{loss} in {main.name}")
        check_replaceable(main.parent, [path.name for path in self.files.values()], earlier)
        check_journal(self.journal, self._video)

    def unchanged(self) -> dict[str, str]:
        """Return the hashes of the files beside the .json that are as it records them."""
        recorded = self.about.get("files", {}).items()
        return {
            kind: value for kind, value in recorded if self._path(kind).is_file() and has_hash(value)(self._path(kind))
        }

    @property
    def is_whole(self) -> bool:
        return bool(self.about) and _is_whole(self.files["json"])

    @contextlib.contextmanager
    def locked(self, piece: int | None = None, seconds: float = 0) -> Iterator[None]:
        """Hold the results, or one piece of them. A lost worker may take some `seconds` to let go."""
        try:
            with exclusive(self._work / f"{'all' if piece is None else piece}.lock", seconds):
                yield
        except filelock.Timeout:
            raise ZooError(
                f"Another zoo command is writing {self.files['json']}. Wait for it, or choose another --out."
            ) from None
        finally:
            if piece is None:
                with contextlib.suppress(OSError):
                    self._work.rmdir()

    def discard_unfinished(self) -> None:
        self.journal.unlink(missing_ok=True)
        for path in self._work.glob("*"):
            if _OWN_WORK.fullmatch(path.name):
                path.unlink(missing_ok=True)

    def write(self, tracked: TrackedVideo, about: dict[str, Any], lost: Callable[[], str | None]) -> None:
        """Write the .json and the files beside it. Wherever this stops, the same command can finish the job."""

        def write_main(path: Path, hashes: dict[str, str]) -> None:
            write_json(tracked.rows, path, {SEAL_KEY: BLANK_SEAL, **about, "files": hashes})
            seal(path)

        self._publish(tracked, write_main, lost)

    def amend(self, tracked: TrackedVideo, changes: dict[str, Any]) -> None:
        """Add files to a finished result. Of its .json, only the key `zoo` changes."""

        def write_main(path: Path, hashes: dict[str, str]) -> None:
            about, end = _header(self.files["json"]) or ({}, 0)
            about |= changes | {"files": hashes} | ({SEAL_KEY: BLANK_SEAL} if SEAL_KEY in about else {})
            with self.files["json"].open("rb") as old, path.open("wb") as new:
                new.write(_OPENING + json.dumps(about).encode())
                old.seek(end)
                shutil.copyfileobj(old, new)
            if SEAL_KEY in about:
                seal(path)

        self._publish(tracked, write_main, None)

    def _publish(
        self,
        tracked: TrackedVideo,
        write_main: Callable[[Path, dict[str, str]], None],
        lost: Callable[[], str | None] | None,
    ) -> None:
        made = {kind: self._work / f"new.{kind}" for kind in self.files}
        try:
            for kind in self.files.keys() - {"json"}:
                OUTPUTS[kind].write(tracked, made[kind])
            written = {kind: file_hash(path) for kind, path in made.items() if kind != "json"}
            write_main(made["json"], dict(sorted((self.unchanged() | written).items())))
            self.check_replaceable(lost)  # Hours may have passed since the first check.
            for kind in written:
                self.files[kind].unlink(missing_ok=True)
            # The .json takes its place first, so no file is ever there without its hash on record.
            for kind, path in made.items():
                path.replace(self.files[kind])
        finally:
            for path in made.values():
                path.unlink(missing_ok=True)
        self.discard_unfinished()

    def outdated(self, about: dict[str, Any]) -> dict[str, Path]:
        """Return the files of an earlier run, with other models or options, that this run leaves as they are."""
        earlier = self.about
        kept = self.unchanged().keys() - self.files.keys()
        is_same = all(earlier.get(key) == value for key, value in about.items())
        return {kind: self._path(kind) for kind in sorted(kept) if not is_same or kind in earlier.get("outdated", ())}


def is_result(path: Path) -> bool:
    """Whether a file or folder was left by a run, and so is no recording."""
    if path.is_dir():
        return path.name == MARS_FOLDER or path.name.endswith(f".{_WORK}")
    return path.suffix == ".mp4" and "mp4" in _about(path.with_suffix(".json")).get("files", {})


def _is_whole(path: Path) -> bool:
    """zoo 0.1 sealed none, so its results show only that they were not cut."""
    if (is_intact := seal_holds(path)) is not None:
        return is_intact
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        return file.read().rstrip().endswith(b"]}")


def _about(path: Path) -> dict[str, Any]:
    return header[0] if (header := _header(path)) else {}


def _header(path: Path) -> tuple[dict[str, Any], int] | None:
    """Return the key `zoo`, which opens the file, and the offset after it. None for any other file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        line = file.readline(TEXT_BYTES)
    if not line.startswith(_OPENING):
        return None
    try:
        about, end = json.JSONDecoder().raw_decode(text := line.decode(), len(_OPENING))
    except ValueError:
        return None
    is_own = isinstance(about, dict) and isinstance(about.get("files", {}), dict)
    return (about, len(text[:end].encode())) if is_own else None
