"""The kinds of file beside a result's .json. A new one is a function that writes it, and a row of `OUTPUTS`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from zoo._core.libraries import require
from zoo._pose.tracking.outputs.annotated_video import write_annotated_video
from zoo._pose.tracking.outputs.layouts import Layout
from zoo._pose.tracking.outputs.sleap_file import write_slp
from zoo._pose.tracking.outputs.tables import TrackedVideo, write_csv, write_deeplabcut, write_mat


class Output(NamedTuple):
    write: Callable[[TrackedVideo, Path], None]
    layout: Layout | None = None
    """The layout that always has it."""
    option: str | None = None
    """The switch in `TrackOptions` that asks for it."""
    libraries: tuple[str, ...] = ()


OUTPUTS = {
    "csv": Output(lambda tracked, path: write_csv(tracked.rows, path, tracked.names), layout="zoo"),
    "mat": Output(lambda tracked, path: write_mat(tracked.rows, path), layout="mars"),
    "dlc.csv": Output(lambda tracked, path: write_deeplabcut(tracked.rows, path, tracked.names), option="deeplabcut"),
    "slp": Output(write_slp, option="slp", libraries=("sleap_io",)),
    "mp4": Output(write_annotated_video, option="annotate", libraries=("av",)),
}
"""By the file's suffix."""


def requested_kinds(layout: str, options: Mapping[str, object]) -> tuple[str, ...]:
    """Return the suffixes of the outputs that are asked for. Raise if a library that writes one is missing."""
    kinds = []
    for kind, output in OUTPUTS.items():
        if output.layout == layout or (output.option and options[output.option]):
            require(*output.libraries)
            kinds.append(kind)
    return tuple(kinds)
