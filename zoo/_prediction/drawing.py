"""Drawing labels, boxes and keypoints on a picture."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from zoo._errors import ZooError
from zoo._files import replacing
from zoo._prediction.wording import CORNERS
from zoo._records import Array
from zoo.validation.images import read_picture
from zoo.validation.tasks.poses import EDGES

_COLOURS = ("#ffb000", "#56b4e9", "#00d69b", "#ff7bac", "#f0e442", "#b799ff")
_SOFTWARE = "zoo"
_SURE = 0.3


class Canvas:
    def __init__(self, pixels: Array) -> None:
        self.image = Image.fromarray(pixels)
        self._pen = ImageDraw.Draw(self.image)
        self._line = max(2, round(min(self.image.size) / 250))

    def text(self, x: float, y: float, words: str, colour: int) -> float:
        """Return the y below it."""
        font = _font(7 * self._line)
        _, _, width, height = self._pen.textbbox((0, 0), words, font)
        x, y = max(min(x, self.image.width - width - 4), 0), max(y, 0)
        self._pen.rectangle((x, y, x + width + 4, y + height + 2), _COLOURS[colour % len(_COLOURS)])
        self._pen.text((x + 2, y), words, "black", font)
        return y + height + 3

    def box(self, corners: Sequence[float], words: str, colour: int) -> None:
        (left, right), (top, bottom) = sorted(corners[0::2]), sorted(corners[1::2])
        self._pen.rectangle((left, top, right, bottom), outline=_COLOURS[colour % len(_COLOURS)], width=self._line)
        self.text(left, top - 8 * self._line, words, colour)

    def pose(self, points: dict[int, tuple[float, float]], edges: Sequence[tuple[int, int]], colour: int) -> None:
        ink = _COLOURS[colour % len(_COLOURS)]
        for start, end in edges:
            if start in points and end in points:
                self._pen.line([points[start], points[end]], ink, self._line)
        for point in points.values():
            self._pen.circle(point, 2 * self._line, ink, "black")


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


def annotate(pixels: Array, result: dict[str, Any], task: str | None) -> Image.Image:
    canvas, y = Canvas(pixels), 0.0
    for label in result.get("labels", []):
        y = canvas.text(0, y, f"{label['label']} {label['score'] or 0:.2f}", 0)
    for box in reversed(result.get("boxes", [])):
        canvas.box([box[name] or 0 for name in CORNERS], f"{box['label']} {box['score'] or 0:.2f}", box["index"])
    for number, pose in enumerate(result.get("poses", [])):
        # A bare heatmap's peak has no fixed scale, so each is drawn.
        shown = [point for point in pose["keypoints"] if task != "posenet" or (point["score"] or 0) >= _SURE]
        canvas.pose({p["index"]: (p["x"] or 0, p["y"] or 0) for p in shown}, EDGES if task == "posenet" else (), number)
    return canvas.image


class Album:
    """A folder of annotated pictures. It replaces only pictures that zoo drew."""

    def __init__(self, folder: Path, task: str | None) -> None:
        if task is None:
            raise ZooError("--draw needs to know what the outputs mean. Give --task.")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._task, self._written = folder, task, set[Path]()

    def add(self, result: dict[str, Any]) -> Path | None:
        source = Path(result["input"])
        if "width" not in result or not source.is_file() or source.suffix.lower() == ".npy":
            return None
        path, copy = self._folder / f"{source.stem}.png", 1
        while path in self._written or (path.exists() and (not _is_ours(path) or path.samefile(source))):
            copy += 1
            path = self._folder / f"{source.stem}-{copy}.png"
        self._written.add(path)
        mark = PngImagePlugin.PngInfo()
        mark.add_text("Software", _SOFTWARE)
        with replacing(path) as unfinished:
            annotate(read_picture(source), result, self._task).save(unfinished, "PNG", pnginfo=mark, compress_level=3)
        return path


def _is_ours(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == _SOFTWARE
    except (OSError, Image.DecompressionBombError):
        return False
