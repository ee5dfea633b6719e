"""`zoo.track`: the lab's pipeline on a video."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from PIL import Image

from zoo._errors import ZooError
from zoo._files import content_hash, replacing, total_size
from zoo._libraries import library
from zoo._prediction.drawing import Canvas
from zoo._prediction.opening import open_for_use
from zoo._records import Array, Progress
from zoo._tracking.journal import Journal, is_ours
from zoo._tracking.networks import Detector, PoseModel
from zoo._tracking.tracker import Mouse, Tracker
from zoo._tracking.video import Video, write_video
from zoo.converters.formats import identify
from zoo.validation.runners import parse_settings

PathLike = str | os.PathLike[str]
_CPU_BATCH, _GPU_BATCH = 1, 8
_REPORT_SECONDS = 2


class Tracking:
    """Made by `zoo.track`: an iterator of one result for each frame.

    A result holds `frame`, and for each mouse `keypoints` [x or y][part] in pixels, `scores`, the normalised `bbox`,
    `bscores`, and whether it was `detected` in that frame.
    """

    def __init__(self, video: Video, detectors: Sequence[Detector], pose: PoseModel, **options: Any) -> None:
        self._video, self._detectors, self._pose, self._options = video, detectors, pose, options
        self.files: dict[str, Path] = {}
        """What was written, once the last frame has been taken."""
        self.notes = [
            f"{n.path} is untrained: its answers mean nothing." for n in (*detectors, pose) if not n.is_trained
        ]
        self.truncated = False
        """Whether the video ended early. The notes say why."""
        self._rows = (
            self._recorded(Path(options["out"]).expanduser()) if options["out"] else self._tracked(0, None, None)
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self

    def __next__(self) -> dict[str, Any]:
        return next(self._rows)

    def close(self) -> None:
        """Stop early. With `out`, a later call goes on from here."""
        self._rows.close()  # type: ignore[attr-defined]

    def _tracked(
        self, start: int, state: list[dict[str, Any]] | None, journal: Journal | None
    ) -> Iterator[dict[str, Any]]:
        settings, every, progress = self._pose.runner.settings, self._options["detect_every"], self._options["progress"]
        mice = [Mouse(**saved) for saved in state or [{}] * len(self._detectors)]
        batch = self._options["batch"] or (_CPU_BATCH if settings.device == "cpu" else _GPU_BATCH)
        lanes, number, began = max(settings.streams, 2), start, time.monotonic()
        reported = began
        with contextlib.ExitStack() as stack:
            stack.callback((pool := ThreadPoolExecutor(lanes)).shutdown, cancel_futures=True)
            tracker, frames = Tracker(self._detectors, self._pose, pool, lanes, mice), self._video.frames(start)
            for row, after in tracker.following(frames, every) if every > 1 else tracker.every_frame(frames, batch):
                row, number = {"frame": number, **row}, number + 1
                if journal:
                    journal.append(row, after)
                if (now := time.monotonic()) > reported + _REPORT_SECONDS:
                    reported, total = now, f" of {self._video.declared}" * bool(self._video.declared)
                    progress(f"Frame {number}{total}, {(number - start) / (now - began):.1f} a second")
                yield row
        if not number:
            raise ZooError(self._video.problem or f"{self._video.path} has no frames.")
        self.truncated = self._video.problem is not None
        self.notes += filter(None, [self._video.problem])

    def _identity(self) -> dict[str, Any]:
        """Hashing a whole video would take longer than many frames, so its size and first bytes stand for it."""
        with self._video.files[0].open("rb") as file:
            start = hashlib.sha256(file.read(2**22)).hexdigest()
        paths = [identify(network.path) for network in (*self._detectors, self._pose)]
        return {
            "video": [len(self._video.files), total_size(self._video.files), start],
            "models": [content_hash(kind.source_files(path)) for kind, path in paths],
            "detect_every": self._options["detect_every"],
        }

    def _recorded(self, out: Path) -> Iterator[dict[str, Any]]:
        source = self._video.path.resolve()
        stem = (
            out.with_suffix("")
            if out.suffix.lower() == ".json"
            else out / f"{source.name if source.is_dir() else source.stem}_pose"
        )
        files = {kind: Path(f"{stem}.{kind}") for kind in ("json", "csv", *["mp4"] * self._options["annotate"])}
        unfinished = Path(f"{stem}.unfinished.jsonl")
        if not (is_ours(files["json"]) if files["json"].is_file() else unfinished.exists()):
            for path in filter(Path.exists, files.values()):
                raise ZooError(f"{path} was not written by zoo, and would be replaced. Choose another --out.")
        if any(path.resolve() == source for path in files.values()):
            raise ZooError(f"{source} would be replaced by its annotated copy. Choose another --out.")
        stem.parent.mkdir(parents=True, exist_ok=True)
        with _locked(Path(f"{stem}.lock")):
            identity = self._identity()
            journal = Journal(unfinished, identity, self._options["restart"])
            if journal.count:
                self.notes.append(f"Resumed after {journal.count} frames.")
            yield from journal.rows()
            yield from self._tracked(journal.count, journal.state, journal)
            card = self._pose.runner.card
            journal.write_json(
                files["json"], identity | {"video": source.name, "truncated": self.truncated, "notes": self.notes}
            )
            journal.write_csv(files["csv"], card.labels if card else ())
            if "mp4" in files:
                self._options["progress"](f"Drawing {files['mp4'].name}")
                with replacing(files["mp4"]) as path:
                    write_video(map(_annotated, journal.rows(), self._video.frames()), path, self._video.rate)
            unfinished.unlink()
        self.files = files


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        with filelock.FileLock(path, timeout=0):
            yield
    except filelock.Timeout:
        raise ZooError(f"Another zoo command is writing {path.with_suffix('.json')}.") from None
    finally:
        with contextlib.suppress(OSError, filelock.Timeout), filelock.FileLock(path, timeout=0):
            path.unlink()


def _annotated(row: dict[str, Any], frame: Array) -> Image.Image:
    canvas = Canvas(frame)
    for mouse, (box, points) in enumerate(zip(row["bbox"], row["keypoints"], strict=True)):
        canvas.box(np.multiply(box, frame.shape[1::-1] * 2).tolist(), f"mouse {mouse}", mouse)
        canvas.pose(dict(enumerate(zip(*points, strict=True))), (), mouse)
    return canvas.image


def track(
    video: PathLike,
    detectors: PathLike | Iterable[PathLike],
    pose: PathLike,
    *,
    detect_every: int = 1,
    out: PathLike | None = None,
    annotate: bool = False,
    restart: bool = False,
    batch: int | None = None,
    device: str | None = None,
    runtime: str | None = None,
    threads: int | None = None,
    software_adapter: bool = False,
    progress: Progress | None = None,
) -> Tracking:
    """Track one animal for each detector through a video file or a folder of frames.

    The arguments are those of `zoo track`. Nothing is written without `out`. With it, a run that was interrupted goes
    on where it stopped, and the iterator still starts at frame 0.
    """
    paths = [
        Path(path).expanduser() for path in ([detectors] if isinstance(detectors, str | os.PathLike) else detectors)
    ]
    if not paths or detect_every < 1 or (batch is not None and batch < 1):
        raise ZooError("Tracking needs a --detector, and --detect-every and --batch must be 1 or more.")
    if annotate:
        library("av")
        if out is None:
            raise ZooError("An annotated video needs `out`.")
    frames, settings = Video(Path(video).expanduser()), parse_settings(device, runtime, threads, software_adapter)
    progress = progress or (lambda _: None)

    def opened(path: Path) -> Any:
        progress(f"Loading {path.name}")
        # Following one animal leaves nothing to run beside it.
        return open_for_use(path, settings, device is None and runtime is None, detect_every == 1 or len(paths) > 1)

    loaded = {path: Detector(*opened(path)) for path in dict.fromkeys(paths)}
    return Tracking(
        frames,
        [loaded[path] for path in paths],
        PoseModel(*opened(Path(pose).expanduser())),
        detect_every=detect_every,
        out=out,
        annotate=annotate,
        restart=restart,
        batch=batch,
        progress=progress,
    )
