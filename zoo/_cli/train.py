from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli.declaring import RESUMABLE, cli_command
from zoo._cli.terminal import Terminal
from zoo._options.per_command import TrainOptions


@cli_command(TrainOptions, interrupted=RESUMABLE)
def command(
    screen: Terminal,
    data: Annotated[
        list[Path],
        Argument(
            metavar="DATA...",
            help="A DeepLabCut project or CSV, SLEAP's .slp, COCO keypoints or MARS's JSON. "
            "With --teacher, videos and images.",
        ),
    ],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The pipeline's folder.")],
    **options: Any,
) -> None:
    """Train a small, fast pose pipeline on labelled frames, or on a slow pipeline's predictions."""
    training = zoo.train(data, out, progress=screen.progress, **options)
    _show(screen, training)
    screen.document(training)


def _pixels(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _show(screen: Terminal, training: dict[str, Any]) -> None:
    plan, kind = training["plan"], "model-labelled" if training["model_labelled"] else "labelled"
    screen.say(
        f"Trained on {training['frames']} {kind} frames in {training['seconds']:.0f} s, {training['arithmetic']}."
    )
    if len(animals := training["animals"]) > 1:
        screen.say(f"It tracks {len(animals)} animals: {', '.join(animals)}.")
    elif animals:
        screen.say("It tracks one animal.")
    mirrored = "and mirrored" if plan["mirror"] else "and not mirrored"
    screen.say(f"Examples were turned by up to {plan['rotation']:g} degrees, {mirrored}.")
    labeller = "teacher" if training["request"].get("teacher") else "model's labels"
    for held in training["held_out"]:
        error = held["error"]
        what = f"Agreement with the {labeller}" if held["against"] == "teacher" else "Error against the labels"
        screen.say(f"\n{what}, in pixels, on {held['frames']} held-out frames:")
        rows = [
            (name, part["points"], part["missed"], _pixels(part["mean"]), _pixels(part["median"]))
            for name, part in [*error["parts"].items(), ("all", error)]
        ]
        screen.table(("Part", "Points", "Missed", "Mean", "Median"), rows)
        if held["swapped_frames"] is not None:
            screen.say(f"Frames with animals swapped: {held['swapped_frames']}")
    for note in training["notes"]:
        screen.warn(note)
    screen.say(f"\nTrack with: zoo track VIDEO --pipeline {Path(training['pipeline']).parent}")
