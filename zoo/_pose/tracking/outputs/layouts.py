"""Where a video's results go, and what they are called."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from zoo._core.errors import ZooError

Layout: TypeAlias = Literal["zoo", "mars"]
MARS_FOLDER = "output_v1_8"
_MARS_NAME = re.compile(r"(?P<name>.+)_(?:(?P<top>Top(?:_J85)?|t)|Front(?:_J85)?|s)")
MARS_PARTS = {"top": 7, "front": 11}
MARS_TOP_PARTS = ("nose", "right ear", "left ear", "neck", "right hip", "left hip", "tail base")
MARS_TOP_EDGES = ((0, 1), (0, 2), (1, 3), (2, 3), (3, 4), (3, 5), (4, 6), (5, 6))


class Destination(NamedTuple):
    stem: Path
    """The path of each file, but for its suffix."""
    view: str | None = None
    """In MARS's layout: top or front."""


def name_of(video: Path) -> str:
    source = video.absolute() if video.name not in ("", "..") else video.resolve()
    return source.name if source.is_dir() else source.stem


def mars_view(video: Path) -> str | None:
    match = _MARS_NAME.fullmatch(name_of(video))
    return match and ("top" if match["top"] else "front")


def destination_for(video: Path, out: Path, layout: Layout, name: str | None = None) -> Destination:
    """`out` is a folder, or in zoo's layout also the .json itself. `name` stands in for the video's."""
    if layout == "zoo":
        return Destination(
            out.with_suffix("") if out.suffix.lower() == ".json" else out / f"{name or name_of(video)}_pose"
        )
    if (match := _MARS_NAME.fullmatch(name_of(video))) is None:
        raise ZooError(
            f"MARS would not find {video}: its name must end in _Top, _Top_J85 or _t, or for a front view in _Front, "
            "_Front_J85 or _s, with these capitals. Rename it, or leave out --layout mars."
        )
    view = mars_view(video)
    return Destination(out / MARS_FOLDER / match["name"] / f"{match['name']}_pose_{view}_v1_8", view)
