"""The files of a finished run, and whose they are. Only the same video's results are ever replaced."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from zoo._core.errors import ZooError
from zoo._core.files import file_hash
from zoo._core.limits import TEXT_BYTES
from zoo._inference.video import Video
from zoo._store.tracks.journal import FORMAT_VERSION, check_journal
from zoo._store.tracks.layouts import MARS_FOLDER
from zoo._store.tracks.tables import Rows, write_json

_OPENING = b'{"zoo": '
_WORK = "unfinished"
_OWN_WORK = re.compile(r"\d+\.(jsonl|lock)|new\..+")


class Results:
    """The .json records the video's hash, and the hashes of the files beside it.

    All that is unfinished has a visible name, and the same command finishes or removes it. So a run can end at once.
    """

    def __init__(self, stem: Path, video: Video, kinds: Sequence[str]) -> None:
        """`kinds` are the suffixes of the files beside the .json."""
        self._stem, self._video = stem, video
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
        return _about(self.files["json"]) or {}

    def check_replaceable(self) -> dict[str, str]:
        """Raise if anything in the way is not this video's. Return the hashes of the files that are."""
        if any(path.resolve() == self._video.path.resolve() for path in self.files.values()):
            raise ZooError(f"{self._video.path} would be replaced by its annotated copy. Choose another --out.")
        main, hashes = self.files["json"], {}
        if os.path.lexists(main):
            about = _about(main)
            if about is None:
                raise self._refusal(f"{main} was not written by zoo")
            if "video_sha256" not in about:
                raise self._refusal(
                    f"{main} comes from an earlier zoo, which recorded only the name of its video "
                    f"({about.get('video')}). It may hold another video's results"
                )
            if about["video_sha256"] != self._video.sha256:
                raise self._refusal(f"{main} holds the results of another video ({about.get('video')})")
            hashes = about.get("files", {})
        for kind, path in self.files.items():
            if kind != "json" and os.path.lexists(path) and not _has_hash(path, hashes.get(kind)):
                raise self._refusal(f"{path} was not written by zoo for this video, or was changed since")
        check_journal(self.journal, self._video)
        return {kind: value for kind, value in hashes.items() if self._path(kind).exists()}

    def _refusal(self, cause: str) -> ZooError:
        return ZooError(
            f"{cause}, and would be replaced. Give another folder or a FILE.json as --out, "
            f"or move {self._stem.name}.* away."
        )

    @contextlib.contextmanager
    def locked(self, piece: int | None = None, seconds: float = 0) -> Iterator[None]:
        """Hold the results, or one piece of them. A lost worker may take some `seconds` to let go."""
        path = self._work / ("all.lock" if piece is None else f"{piece}.lock")
        try:
            with filelock.FileLock(path, timeout=seconds):
                yield
        except filelock.Timeout:
            raise ZooError(
                f"Another zoo command is writing {self.files['json']}. Wait for it, or choose another --out."
            ) from None
        finally:
            if piece is None:
                with contextlib.suppress(OSError, filelock.Timeout):
                    with filelock.FileLock(path, timeout=0):
                        path.unlink()
                    self._work.rmdir()

    def discard_unfinished(self) -> None:
        self.journal.unlink(missing_ok=True)
        for path in self._work.glob("*"):
            if _OWN_WORK.fullmatch(path.name):
                path.unlink(missing_ok=True)

    def write(self, rows: Rows, about: dict[str, Any], writers: Mapping[str, Callable[[Path], None]]) -> None:
        """`writers` makes each file beside the .json. Wherever this stops, the same command can finish the job."""
        made = {kind: self._work / f"new.{kind}" for kind in self.files}
        try:
            for kind in self.files.keys() - {"json"}:
                writers[kind](made[kind])
            written = {kind: file_hash(path) for kind, path in made.items() if kind != "json"}
            # Hours may have passed since the first check.
            hashes = dict(sorted((self.check_replaceable() | written).items()))
            write_json(rows, made["json"], {"format_version": FORMAT_VERSION, **about, "files": hashes})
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
        kept = self.check_replaceable().keys() - self.files.keys()
        is_same = all(earlier.get(key) == value for key, value in about.items())
        return {kind: self._path(kind) for kind in sorted(kept) if not is_same or kind in earlier.get("outdated", ())}


def is_result(path: Path) -> bool:
    """Whether a file or folder was left by a run, and so is no recording."""
    if path.is_dir():
        return path.name == MARS_FOLDER or path.name.endswith(f".{_WORK}")
    return path.suffix == ".mp4" and "mp4" in (_about(path.with_suffix(".json")) or {}).get("files", {})


def _has_hash(path: Path, sha256: str | None) -> bool:
    return sha256 is not None and path.is_file() and file_hash(path) == sha256


def _about(path: Path) -> dict[str, Any] | None:
    """What zoo wrote under its own key, which fills the first line. None for any other file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        line = file.readline(TEXT_BYTES)
    if not line.startswith(_OPENING):
        return None
    try:
        about, _ = json.JSONDecoder().raw_decode(line.decode(), len(_OPENING))
    except ValueError:
        return None
    return about if isinstance(about, dict) and isinstance(about.get("files", {}), dict) else None
