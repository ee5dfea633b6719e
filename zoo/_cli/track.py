import contextlib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.terminal import terminal
from zoo._commands.options import InferenceOptions


@options.flags(InferenceOptions)
def command(
    video: Annotated[Path, Argument(help="A video file, or a folder of frames.")],
    *,
    pipeline: Annotated[
        Path | None, Option(metavar="FILE|DIR", help="A pipeline file, or a folder that `zoo train` wrote.")
    ] = None,
    detector: Annotated[
        list[Path] | None,
        Option(metavar="ARTIFACT", help="Without --pipeline, one for each animal: a model file or a build folder."),
    ] = None,
    pose: Annotated[Path | None, Option(metavar="ARTIFACT", help="The pose model. It replaces a pipeline's.")] = None,
    out: Annotated[Path, Option(metavar="DIR|FILE.json", help="Where VIDEO_pose.json and .csv go.")] = Path(),
    detect_every: Annotated[int, Option(metavar="N", help="Between detections, crop where the keypoints lead.")] = 1,
    annotate: Annotated[bool, Option("--annotate", help="Also write an annotated .mp4.")] = False,
    restart: Annotated[bool, Option("--restart", help="Discard an interrupted run instead of resuming it.")] = False,
    batch: Annotated[int | None, Option(metavar="N", help="Frames in one run.")] = None,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Detect animals in each frame of a video, and estimate their poses."""
    with terminal(as_json, debug, interrupted="Interrupted. The same command goes on from here.") as screen:
        tracking = zoo.track(
            video,
            detector,
            pose,
            pipeline=pipeline,
            detect_every=detect_every,
            out=out,
            annotate=annotate,
            restart=restart,
            batch=batch,
            progress=screen.progress,
            **shared,
        )
        known_early = len(tracking.notes)
        for note in tracking.notes:  # Before the hours that a run may take.
            screen.warn(note)
        with contextlib.closing(tracking):
            frames = sum(1 for _ in tracking)
        screen.say(f"{frames} frames in {', '.join(map(str, tracking.files.values()))}")
        for note in tracking.notes[known_early:]:
            screen.warn(note)
        screen.document(
            {"frames": frames, "truncated": tracking.truncated, "files": tracking.files, "notes": tracking.notes}
        )
