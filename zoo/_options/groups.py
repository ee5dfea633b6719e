"""The options that several commands share. `zoo --help` imports this, so it imports nothing heavy."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from zoo._core.errors import either
from zoo._core.options import Option
from zoo._inference.runtimes import DEVICES, RUNTIMES
from zoo._inference.tasks import TASKS

PathLike = str | os.PathLike[str]
Files = PathLike | Iterable[PathLike] | None
Samples = Files | Any
"""Also images, arrays and tensors, or what gives them."""
Labels = PathLike | Iterable[str | int] | None
Names = str | Sequence[str] | None
Numbers = str | float | Sequence[float] | None


class OverwriteOptions(TypedDict, total=False):
    overwrite: Annotated[
        bool, Option("Also replace another input's result, one that covers more, or an edited file.", default=False)
    ]


class CutOptions(TypedDict, total=False):
    inputs: Annotated[
        Names,
        Option(
            "Set an input's shape (x:Nx224x224x3), start at an inner tensor, or hold NAME=VALUE[,VALUE...].",
            "NAME:SHAPE",
            typed_as=list[str],
        ),
    ]
    outputs: Annotated[Names, Option("The tensors to end at, separated by commas.", "NAMES", typed_as=list[str])]


class UsageOptions(TypedDict, total=False):
    mean: Annotated[
        Numbers, Option("The input is (pixel - mean) / std, for pixels of 0 to 255.", "NUMBERS", typed_as=str)
    ]
    std: Annotated[Numbers, Option("See --mean. One number, or one for each channel.", "NUMBERS", typed_as=str)]
    bgr: Annotated[bool, Option("The model takes blue, green, red.", default=False)]
    task: Annotated[str | None, Option(f"How to read the outputs: {either(list(TASKS))}.", "NAME")]


class FramingOptions(TypedDict, total=False):
    resize: Annotated[
        str | None,
        Option("How an image gets the model's size: stretch, crop (shorter side, then centre) or letterbox.", "RULE"),
    ]
    crop: Annotated[float | None, Option("The share that the centre crop keeps, such as 0.875.", "SHARE")]
    interpolation: Annotated[
        str | None, Option("nearest; Pillow's bilinear, bicubic or lanczos; or opencv, for INTER_LINEAR.", "NAME")
    ]


class LabelOptions(TypedDict, total=False):
    labels: Annotated[
        Labels,
        Option("The names of the classes or parts: lines, CSV, JSON or a label map.", "FILE", typed_as=Path),
    ]


class ImageOptions(TypedDict, total=False):
    bit_depth: Annotated[
        int | None, Option("The bits that deep images really use: 12 for 0 to 4095 in a 16-bit file.", "N")
    ]


class CalibrationOptions(ImageOptions, total=False):
    calibration: Annotated[
        Samples,
        Option(
            "For int8: a folder, pattern or .npy of typical images. A third are held out.",
            "IMAGES",
            typed_as=list[Path],
        ),
    ]
    pipeline: Annotated[
        PathLike | None,
        Option("With videos as --calibration: the pipeline that cuts the images from them.", "FILE|DIR", typed_as=Path),
    ]


class ParityOptions(ImageOptions, total=False):
    samples: Annotated[
        Samples, Option("Check on these images or .npy files, not on seeded data.", "IMAGES", typed_as=list[Path])
    ]
    min_agreement: Annotated[
        float | None, Option("The gate for fp16 and int8. By default 0.98 for labels, else 0.95.", "SHARE")
    ]


class DataOptions(TypedDict, total=False):
    data: Annotated[
        Files,
        Option(
            "Labelled images: a folder for each class, images/ with masks/, COCO's JSON, a DeepLabCut project or CSV, "
            "SLEAP's .slp, or MARS's JSON. For embeddings, any images.",
            "PATH",
            typed_as=list[Path],
        ),
    ]
    pictures: Annotated[
        PathLike | None,
        Option("The folder of the labelled images, if the labels do not lead to it.", "DIR", typed_as=Path),
    ]
    frames: Annotated[str | None, Option("Only these of the labelled images, from 0 and without B.", "A:B")]
    only: Annotated[Names, Option("Only these parts, categories or classes count.", "NAMES", typed_as=str)]
    margin: Annotated[
        str | float | None,
        Option(
            "A pose model sees crops of the labels with this margin, or with 'none' whole images.",
            "PIXELS",
            typed_as=str,
        ),
    ]


class LossOptions(DataOptions, total=False):
    max_loss: Annotated[
        str | float | None,
        Option(
            "The most accuracy on --data that may be lost: 1% of top-1, AP, mean IoU or cosine, or 0.5px of error.",
            "AMOUNT",
            typed_as=str,
        ),
    ]


class TuneOptions(CalibrationOptions, LossOptions, OverwriteOptions):
    pass


class ExportOptions(CalibrationOptions, ParityOptions, LossOptions, OverwriteOptions, total=False):
    out: Annotated[PathLike | None, Option("The build folder. By default, one under artifacts/.", "DIR", typed_as=Path)]
    precision: Annotated[str, Option("fp32, fp16 or int8.", "NAME", default="fp32")]
    weight_bits: Annotated[
        int, Option("For int8: 7 suits every CPU, and 8 needs VNNI on x86 in ONNX and OpenVINO.", "7|8", default=7)
    ]
    integer_only: Annotated[
        bool, Option("For int8: integer inputs and outputs, and no float operator, as NPUs need.", default=False)
    ]
    parity: Annotated[bool, Option("Reload each artifact and compare it with the source.", default=True)]
    safe_names: Annotated[bool, Option("Make the names of inputs and outputs identifiers, for Xcode.", default=False)]
    image_input: Annotated[bool, Option("Core ML takes an image, with the scaling built in.", default=False)]
    nms: Annotated[
        bool, Option("A detector decodes and suppresses inside: it gives boxes, scores, classes, count.", default=False)
    ]
    nms_score: Annotated[float | None, Option("For --nms: the least score of a box. By default 0.25.", "SCORE")]
    nms_boxes: Annotated[int | None, Option("For --nms: the number of rows. By default 100.", "N")]
    coreml_sizes: Annotated[
        str | None,
        Option("For a free height and width: a list, as 480x640,720x1280, or a range, as 64x64..1024x1024.", "SIZES"),
    ]
    jobs: Annotated[int | None, Option("Targets written at once. 0 writes them in this process.", "N")]
    cache: Annotated[bool, Option("Reuse the artifacts of an unchanged build.", default=True)]


class DeviceOptions(TypedDict, total=False):
    device: Annotated[str | None, Option(f"cpu; gpu for the best here; or {either(DEVICES[2:])}.", "NAME")]
    software_adapter: Annotated[bool, Option("Let WebGPU use an emulated GPU, for checks.", default=False)]


class PlacementOptions(DeviceOptions, total=False):
    require_gpu: Annotated[bool, Option("Fail if any compute falls back to the CPU.", default=False)]


class RuntimeOptions(DeviceOptions, total=False):
    runtime: Annotated[str | None, Option(f"{either(list(RUNTIMES))}.", "NAME")]


class InferenceOptions(RuntimeOptions, ImageOptions, total=False):
    threads: Annotated[int | None, Option("CPU threads for one run.", "N")]


class BuildOptions(LabelOptions, ExportOptions):
    pass


class ConvertOptions(CutOptions, UsageOptions, FramingOptions, LabelOptions, ExportOptions):
    pass


class VerifyOptions(ParityOptions, CutOptions, UsageOptions, RuntimeOptions, PlacementOptions):
    pass


class LoadOptions(InferenceOptions, UsageOptions, FramingOptions, LabelOptions):
    pass


class TrackOptions(InferenceOptions, OverwriteOptions, total=False):
    pipeline: Annotated[
        PathLike | None, Option("A pipeline file, or a folder that `zoo train` wrote.", "FILE|DIR", typed_as=Path)
    ]
    detect_every: Annotated[int, Option("Between detections, crop where the keypoints lead.", "N", default=1)]
    frames: Annotated[str | None, Option("Only these frames, from 0 and without B.", "A:B")]
    layout: Annotated[str, Option("zoo, or mars for MARS's folders, names and .mat.", "NAME", default="zoo")]
    deeplabcut: Annotated[bool, Option("Also write a CSV file as DeepLabCut does.", default=False)]
    slp: Annotated[bool, Option("Also write a .slp, to proofread in SLEAP.", default=False)]
    annotate: Annotated[bool, Option("Also write an annotated .mp4.", default=False)]
    min_score: Annotated[
        float, Option("A part under this score is not drawn, and an animal is of low confidence.", "SCORE", default=0.3)
    ]
    restart: Annotated[bool, Option("Track again from the start, also what is finished.", default=False)]
    batch: Annotated[int | None, Option("Frames in one run.", "N")]
