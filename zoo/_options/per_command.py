"""The options that only one command has, in the order of its help. Like groups.py, this imports nothing heavy."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from zoo._core.options import Option
from zoo._inference.runtimes import RUNTIMES
from zoo._options.groups import (
    Files,
    ImageOptions,
    LoadOptions,
    LossOptions,
    Names,
    Numbers,
    OverwriteOptions,
    PathLike,
    PlacementOptions,
    TrackOptions,
)
from zoo.converters.formats import TARGETS

Counts = int | str | Sequence[int] | None
TARGETS_HELP = f"Any of {', '.join(TARGETS)}; or all."


class SiteOptions(TypedDict, total=False):
    out: Annotated[PathLike, Option("The site's folder.", "DIR", default="site", typed_as=Path)]
    serve: Annotated[bool, Option("Then serve it, until Ctrl-C.", default=False)]
    host: Annotated[str | None, Option("Where to listen. By default 127.0.0.1: for this machine only.", "ADDRESS")]
    port: Annotated[int | None, Option("By default 8000, or any if that is taken.", "N")]


class WebOptions(SiteOptions, OverwriteOptions):
    pass


class PackingOptions(TypedDict, total=False):
    name: Annotated[
        Names, Option("What `zoo pull` knows a build by. One for each, in order.", "NAME", typed_as=list[str])
    ]
    licence: Annotated[str | None, Option("The licence of your own weights.", "TEXT")]
    allow_untrained: Annotated[bool, Option("Release untrained weights too.", default=False)]
    tuned: Annotated[bool, Option("Also what `zoo tune` chose, and the files it made.", default=False)]


class ReleaseOptions(PackingOptions, OverwriteOptions):
    pass


class ComparingOptions(TypedDict, total=False):
    against: Annotated[
        PathLike | None,
        Option("A release, as for `zoo pull --from`. Exit 1 if a build is worse.", "RELEASE", typed_as=str),
    ]
    max_loss: Annotated[
        str | float, Option("The most accuracy that may be lost against it.", "AMOUNT", default="1%", typed_as=str)
    ]
    max_growth: Annotated[float, Option("The most that a file may grow.", "PERCENT", default=10.0)]
    threshold: Annotated[float, Option("The least slowdown that counts.", "PERCENT", default=5.0)]
    allow: Annotated[
        Names,
        Option(
            "Changes that are meant: accuracy, labels, preprocessing, removed, signature, size, speed.",
            "LIST",
            typed_as=str,
        ),
    ]


class MergingOptions(ComparingOptions, OverwriteOptions):
    pass


class TimingOptions(TypedDict, total=False):
    runtime: Annotated[Names, Option(f"Any of {', '.join(RUNTIMES)}.", "NAMES", typed_as=str)]
    batch: Annotated[Counts, Option("One batch size, or several to sweep.", "N,...", typed_as=str)]
    threads: Annotated[Counts, Option("One thread count, or several to sweep.", "N,...", typed_as=str)]
    in_flight: Annotated[int, Option("Pipelined: this many requests at once.", "N", default=1)]
    against: Annotated[
        PathLike | None, Option("Exit 1 if significantly slower than this.", "ARTIFACT|RESULT", typed_as=Path)
    ]
    threshold: Annotated[float, Option("The least slowdown that counts.", "PERCENT", default=5.0)]
    processes: Annotated[int, Option("Fresh processes for each artifact.", "N", default=6)]
    seconds: Annotated[float, Option("Steady-state time for each artifact.", default=3.0)]
    profile: Annotated[
        bool, Option("Also name the costliest layers, and give the time of each operator.", default=False)
    ]
    out: Annotated[PathLike | None, Option("Save the result, for --against and `zoo report`.", "FILE", typed_as=Path)]


class ScoringOptions(TypedDict, total=False):
    against: Annotated[
        PathLike | None,
        Option("What to compare with: another tracking result, or with --data a model.", "MODEL|RESULT", typed_as=Path),
    ]
    animals: Annotated[
        str | Mapping[str, str] | None,
        Option("Which animal is which, if the labels or the other result rename them.", "OWN=THEIRS,...", typed_as=str),
    ]
    within: Annotated[float, Option("Count the keypoints within this distance.", "PIXELS", default=5.0)]
    speed: Annotated[bool, Option("Also time each model.", default=True)]
    report: Annotated[
        PathLike | None,
        Option("Also write JSON, Markdown, and a page that holds the worst images.", "DIR", typed_as=Path),
    ]


class FittingOptions(TypedDict, total=False):
    minutes: Annotated[float, Option("The time for the whole command.", "N", default=10)]
    test: Annotated[
        Files, Option("Labels to measure the error on, instead of a tenth of DATA.", "PATH", typed_as=list[Path])
    ]
    teacher: Annotated[
        PathLike | None, Option("A pipeline that labels DATA for the new one to learn from.", "PIPELINE", typed_as=Path)
    ]
    weights: Annotated[
        PathLike | None, Option("An hourglass checkpoint for the pose model to start from.", "PATH", typed_as=Path)
    ]
    identity: Annotated[bool, Option("The animals look different, so they keep their names.", default=False)]
    targets: Annotated[str | Iterable[str], Option(TARGETS_HELP, "LIST", default="onnx", typed_as=str)]
    seed: Annotated[int, Option("For the first weights and the examples.", "N", default=0)]
    steps: Annotated[int | None, Option("Train each network this long instead, for the same result every time.", "N")]
    stacks: Annotated[int | None, Option("The pose model's stacks.", "N")]
    width: Annotated[float | None, Option("The pose model's channel multiplier.", "X")]
    size: Annotated[
        int | str | tuple[int, int] | None, Option("The pose model's input, in multiples of 64.", "N|HxW", typed_as=str)
    ]
    rotation: Annotated[
        float | None, Option("How far examples are turned. By default, as the labels suggest.", "DEGREES")
    ]
    mirror: Annotated[bool, Option("Mirror examples, where the labels show that it is safe.", default=True)]
    bf16: Annotated[bool, Option("Compute in bfloat16, on a CPU that has it.", default=True)]
    threads: Annotated[int | None, Option("CPU threads. By default, every core.", "N")]
    restart: Annotated[bool, Option("Discard an interrupted run instead of resuming it.", default=False)]


class VideoOptions(TypedDict, total=False):
    out: Annotated[
        PathLike | None,
        Option("Where the results go. By default here, or for MARS beside each video.", "DIR|FILE.json", typed_as=Path),
    ]
    view: Annotated[str | None, Option("Only the videos that MARS takes for this view.", "top|front")]
    workers: Annotated[int | None, Option("Processes on this machine.", "N")]
    scheduler: Annotated[Any, Option("A Dask scheduler, or the file that it wrote.", "ADDRESS", typed_as=str)]
    piece_frames: Annotated[int | None, Option("How much of a long video a worker takes at once.", "N")]
    mean: Annotated[
        Numbers, Option("For models that do not say it: the input is (pixel - mean) / std.", "NUMBERS", typed_as=str)
    ]
    std: Annotated[Numbers, Option("See --mean. One number, or one for each channel.", "NUMBERS", typed_as=str)]
    bgr: Annotated[bool, Option("Those models take blue, green, red.", default=False)]


class BenchOptions(TimingOptions, PlacementOptions, OverwriteOptions):
    pass


class EvaluateOptions(ScoringOptions, LossOptions, LoadOptions, OverwriteOptions):
    pass


class TrainOptions(FittingOptions, ImageOptions, OverwriteOptions):
    pass


class TrackAllOptions(VideoOptions, TrackOptions):
    pass
