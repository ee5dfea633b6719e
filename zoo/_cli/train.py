from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo._cli import options
from zoo._cli.terminal import Terminal, terminal
from zoo._options.groups import TrainOptions


@options.flags(TrainOptions)
def command(
    data: Annotated[
        list[Path],
        Argument(
            metavar="DATA...",
            help="A DeepLabCut project or CSV, COCO keypoints or MARS's JSON. With --teacher, videos and images.",
        ),
    ],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="The pipeline's folder.")],
    minutes: Annotated[float, Option(metavar="N", help="The time for the whole command.")] = 10,
    test: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Labels to measure the error on, instead of a tenth of DATA.")
    ] = None,
    teacher: Annotated[
        Path | None, Option(metavar="PIPELINE", help="A pipeline that labels DATA for the new one to learn from.")
    ] = None,
    weights: Annotated[
        Path | None, Option(metavar="PATH", help="An hourglass checkpoint for the pose model to start from.")
    ] = None,
    targets: options.Targets = "onnx",
    seed: Annotated[int, Option(metavar="N", help="For the first weights and the examples.")] = 0,
    steps: Annotated[
        int | None, Option(metavar="N", help="Train each network this long instead, for the same result every time.")
    ] = None,
    stacks: Annotated[int | None, Option(metavar="N", help="The pose model's stacks.")] = None,
    width: Annotated[float | None, Option(metavar="X", help="The pose model's channel multiplier.")] = None,
    size: Annotated[str | None, Option(metavar="N|HxW", help="The pose model's input, in multiples of 64.")] = None,
    rotation: Annotated[
        float | None, Option(metavar="DEGREES", help="How far examples are turned. By default, as the labels suggest.")
    ] = None,
    mirror: Annotated[bool, Option(help="Mirror examples, where the labels show that it is safe.")] = True,
    bf16: Annotated[bool, Option(help="Compute in bfloat16, on a CPU that has it.")] = True,
    threads: Annotated[int | None, Option(metavar="N", help="CPU threads. By default, every core.")] = None,
    restart: Annotated[bool, Option("--restart", help="Discard an interrupted run instead of resuming it.")] = False,
    as_json: options.Json = False,
    debug: options.Debug = False,
    **shared: Any,
) -> None:
    """Train a small, fast pose pipeline on labelled frames, or on a slow pipeline's answers."""
    with terminal(as_json, debug, interrupted="Interrupted. The same command goes on from here.") as screen:
        training = zoo.train(
            data,
            out,
            minutes=minutes,
            test=test,
            teacher=teacher,
            weights=weights,
            targets=targets,
            seed=seed,
            steps=steps,
            stacks=stacks,
            width=width,
            size=size,
            rotation=rotation,
            mirror=mirror,
            bf16=bf16,
            threads=threads,
            restart=restart,
            progress=screen.progress,
            **shared,
        )
        _show(screen, training)
        screen.document(training)


def _pixels(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _show(screen: Terminal, training: dict[str, Any]) -> None:
    plan, kind = training["plan"], "model-labelled" if training["model_labelled"] else "labelled"
    screen.say(
        f"Trained on {training['frames']} {kind} frames in {training['seconds']:.0f} s, {training['arithmetic']}."
    )
    mirrored = "and mirrored" if plan["mirror"] else "and not mirrored"
    screen.say(f"Examples were turned by up to {plan['rotation']:g} degrees, {mirrored}.")
    for held in training["held_out"]:
        error = held["error"]
        what = "Agreement with the teacher" if held["against"] == "teacher" else "Error against the labels"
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
