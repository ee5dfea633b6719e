from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.terminal import Terminal, outcome, terminal
from zoo._options.groups import TrackOptions

_FLAWS = {"unread": "with gaps", "damaged": "damaged", "truncated": "cut short"}


@options.flags(TrackOptions)
def command(
    videos: Annotated[
        list[str], Argument(metavar="VIDEO...", help="Video files, folders of frames, patterns, or folders of those.")
    ],
    *,
    detector: Annotated[
        list[Path] | None,
        Option(metavar="ARTIFACT", help="Without --pipeline, one for each animal: a model file or a build folder."),
    ] = None,
    pose: Annotated[Path | None, Option(metavar="ARTIFACT", help="The pose model. It replaces a pipeline's.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR|FILE.json", help="Where the results go. By default here, or for MARS beside each video."),
    ] = None,
    view: Annotated[
        str | None, Option(metavar="top|front", help="Only the videos that MARS takes for this view.")
    ] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Processes on this machine.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, or the file that it wrote.")
    ] = None,
    piece_frames: Annotated[
        int | None, Option(metavar="N", help="How much of a long video a worker takes at once.")
    ] = None,
    mean: Annotated[
        str | None, Option(metavar="NUMBERS", help="For models that do not say it: the input is (pixel - mean) / std.")
    ] = None,
    std: Annotated[
        str | None, Option(metavar="NUMBERS", help="See --mean. One number, or one for each channel.")
    ] = None,
    bgr: Annotated[bool, Option("--bgr", help="Those models take blue, green, red.")] = False,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Detect animals in each frame of videos, and estimate their poses."""
    interrupted = "Interrupted. The same command goes on from here."
    with terminal(as_json, debug, interrupted, can_stop_at_once=True) as screen, outcome() as attempt:
        sharing = {"workers": workers, "scheduler": scheduler, "piece_frames": piece_frames}
        shared |= {"mean": mean, "std": std, "bgr": bgr}
        summary = attempt(
            zoo.track_all, videos, detector, pose, out=out, view=view, progress=screen.progress, **sharing, **shared
        )
        _show(screen, summary)
        screen.document(summary)


def _show(screen: Terminal, summary: dict[str, Any]) -> None:
    videos = summary["videos"]
    rows = [
        (
            video["video"],
            ", ".join([video["status"], *(words for key, words in _FLAWS.items() if video.get(key))]),
            video.get("frames", ""),
            f"{video['low_confidence']:.1%}" if "low_confidence" in video else "",
        )
        for video in videos
    ]
    screen.table(("video", "status", "frames", "low confidence"), rows)
    files = f" in {', '.join(videos[0]['files'].values())}" if len(videos) == 1 else ""
    speed = f"; {speed:.1f} a second for {summary['seconds']:.1f} s" if (speed := summary["frames_per_second"]) else ""
    screen.say(f"{summary['frames']} frames{files}{speed}")
    for note in dict.fromkeys(note for video in videos for note in video.get("notes", ())):
        screen.warn(note)
    for video in (video for video in videos if "error" in video):
        is_named = Path(video["video"]).name in video["error"]
        screen.warn(video["error"] if is_named else f"{video['video']}: {video['error']}", "red")
