from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli.declaring import RESUMABLE, cli_command
from zoo._cli.terminal import Terminal
from zoo._options.per_command import TrackAllOptions

_FLAWS = {"unread": "with gaps", "damaged": "damaged", "truncated": "cut short"}


@cli_command(TrackAllOptions, interrupted=RESUMABLE, can_stop_at_once=True)
def command(
    screen: Terminal,
    videos: Annotated[
        list[str], Argument(metavar="VIDEO...", help="Video files, folders of frames, patterns, or folders of those.")
    ],
    *,
    detector: Annotated[
        list[Path] | None,
        Option(metavar="ARTIFACT", help="Without --pipeline, one for each animal: a model file or a build folder."),
    ] = None,
    pose: Annotated[Path | None, Option(metavar="ARTIFACT", help="The pose model. It replaces a pipeline's.")] = None,
    **options: Any,
) -> None:
    """Detect animals in each frame of videos, and estimate their poses."""
    summary = screen.attempt(zoo.track_all, videos, detector, pose, progress=screen.progress, **options)
    _show(screen, summary)
    screen.document(summary)


def _show(screen: Terminal, summary: dict[str, Any]) -> None:
    videos = summary["videos"]
    has_swaps = any(video.get("possible_swaps") for video in videos)
    rows = [
        (
            video["video"],
            ", ".join([video["status"], *(words for key, words in _FLAWS.items() if video.get(key))]),
            video.get("frames", ""),
            f"{video['low_confidence']:.1%}" if "low_confidence" in video else "",
            *([len(video.get("possible_swaps") or ())] if has_swaps else []),
        )
        for video in videos
    ]
    screen.table(("video", "status", "frames", "low confidence", *(["possible swaps"] if has_swaps else [])), rows)
    files = f" in {', '.join(videos[0]['files'].values())}" if len(videos) == 1 else ""
    speed = f"; {speed:.1f} a second for {summary['seconds']:.1f} s" if (speed := summary["frames_per_second"]) else ""
    screen.say(f"{summary['frames']} frames{files}{speed}")
    for note in dict.fromkeys(note for video in videos for note in video.get("notes", ())):
        screen.warn(note)
    for video in (video for video in videos if "error" in video):
        is_named = Path(video["video"]).name in video["error"]
        screen.warn(video["error"] if is_named else f"{video['video']}: {video['error']}", "red")
