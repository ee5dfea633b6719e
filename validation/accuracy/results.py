"""evaluation.json and accuracy.json. Fields may be added within a version; none is removed or changes meaning."""

from __future__ import annotations

from typing import Literal, NamedTuple

from zoo._core.machine import Machine
from zoo._core.records import Precision, Record
from zoo.validation.accuracy.pixel_error import PartError

UNTRAINED_NOTE = "Its weights are untrained, so these figures mean nothing."
CHANCE_NOTE = "It does about as well as guessing. Check its weights, its --mean and --std, and its labels."
MODEL_LABELLED_NOTE = (
    "{} of these {} frames hold model-labelled points. A distance from those is agreement, not accuracy."
)


class Measure(NamedTuple):
    title: str
    unit: Literal["share", "AP", "cosine", "pixels"]

    @property
    def is_error(self) -> bool:
        """Whether less is better."""
        return self.unit == "pixels"

    def number(self, value: float | None, sign: str = "") -> str:
        if value is None:
            return "-"
        return f"{value:{sign}{ {'share': '.1%', 'AP': '.3f', 'cosine': '.4f', 'pixels': '.2f'}[self.unit] }}"

    def amount(self, value: float | None, sign: str = "") -> str:
        return self.number(value, sign) + (" px" if self.is_error and value is not None else "")

    def gap(self, value: float) -> str:
        """The size of a difference between two figures."""
        return f"{100 * abs(value):.1f} points" if self.unit == "share" else self.amount(abs(value))


MEASURES = {
    "top1": Measure("top-1", "share"),
    "top5": Measure("top-5", "share"),
    "ap": Measure("AP", "AP"),
    "ap50": Measure("AP50", "AP"),
    "ap75": Measure("AP75", "AP"),
    "miou": Measure("mean IoU", "share"),
    "pixel_accuracy": Measure("pixel accuracy", "share"),
    "cosine": Measure("mean cosine", "cosine"),
    "worst_cosine": Measure("worst cosine", "cosine"),
    "mean_error": Measure("mean error", "pixels"),
    "median_error": Measure("median error", "pixels"),
    "share_within": Measure("within", "share"),
    "share_missed": Measure("missed", "share"),
}


class Figure(Record):
    value: float | None
    """Shares, AP and IoU run from 0 to 1, and errors are in pixels. None where the model found nothing to measure."""
    low: float | None = None
    high: float | None = None
    """With `low`, the 95% confidence interval. None where there are too few images for one."""

    def text(self, measure: Measure, sign: str = "") -> str:
        interval = f" ({measure.number(self.low, sign)} to {measure.number(self.high, sign)})"
        return measure.amount(self.value, sign) + (interval if self.low is not None else "")


class Difference(Figure):
    """The model's figure less the baseline's. Its interval is paired: both are judged on the same draws of images."""

    model: str
    baseline: str
    figure: str

    @property
    def largest_loss(self) -> float | None:
        """The bad end of the interval. Below zero, even that is a gain."""
        if self.low is None or self.high is None:
            return None
        return self.high if MEASURES[self.figure].is_error else -self.low

    @property
    def verdict(self) -> str:
        if self.low is None or self.high is None:
            return "no interval"
        if self.low <= 0 <= self.high:
            return "no clear difference"
        return "better" if (self.high < 0) == MEASURES[self.figure].is_error else "worse"


class Loss(Figure):
    """How much worse than its baseline a model is on labelled images. Below zero, it is better."""

    model: str
    baseline: str
    data: str
    pictures: int
    figure: str
    model_value: float | None
    baseline_value: float
    limit: float
    newly_missed: int = 0
    """Keypoints that the baseline finds and the model does not. An error cannot show them, so any is a failure."""
    passed: bool
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        measure = MEASURES[self.figure]
        sentences = [
            f"On {self.pictures} images of {self.data}, {measure.title} goes from "
            f"{measure.amount(self.baseline_value)} to {measure.amount(self.model_value)}: a loss of "
            f"{self.text(measure)}, where {measure.amount(self.limit)} is allowed."
        ]
        if self.newly_missed:
            sentences.append(f"It misses {self.newly_missed} keypoints that {self.baseline} finds.")
        if self.passed and (self.high is None or self.high > self.limit):
            sentences.append("These images are too few to rule out a larger loss.")
        return " ".join([*sentences, *self.notes])


class Speed(Record):
    """From decoded pixels to the result: resizing, the networks and decoding, but not reading the file."""

    milliseconds: float
    """For one image: the median of several turns."""
    low: float
    high: float


class WorstImage(Record):
    picture: str
    description: str


class Swap(Record):
    frames: tuple[int, int]
    """From the last frame with the earlier pairing to the first with the later one: [A, B], without B."""
    listed: bool
    """The result itself says that its animals may have been exchanged there."""


class ModelResult(Record):
    model: str
    sha256: str
    location_hash: str | None = None
    """Of its path. A model that was rebuilt in its place has the same."""
    size: int | None = None
    """Bytes on disk. For a pipeline, those of its networks."""
    precision: Precision | None = None
    runtime: str | None = None
    device: str | None = None
    crop_margin: float | None = None
    """Where the model saw crops that were cut around the labels: their margin in pixels."""
    figures: dict[str, Figure]
    parts: dict[str, PartError] = {}
    classes: dict[str, float] = {}
    """Top-1, AP or IoU of each class that has labels."""
    coco: dict[str, float | None] = {}
    """All that pycocotools sums up, in its order. None stands for its -1: there is no label of that size."""
    swaps: tuple[Swap, ...] | None = None
    """For a tracking result of several animals: the lasting ones. None where they cannot be counted."""
    speed: Speed | None = None
    worst: tuple[WorstImage, ...] = ()
    notes: tuple[str, ...] = ()


class Data(Record):
    name: str
    kind: Literal["classes", "boxes", "poses", "tracks", "masks", "embeddings"]
    sha256: str
    """Of the images and their labels, as far as they were used."""
    pictures: int
    within: float | None = None
    """The distance in pixels that `share_within` is about."""
    notes: tuple[str, ...] = ()


class Evaluation(Record):
    format_version: Literal[1] = 1
    data: Data
    headline: str
    """The figure that the plot and a largest allowed loss go by."""
    machine: Machine
    libraries: dict[str, str]
    results: tuple[ModelResult, ...]
    differences: tuple[Difference, ...] = ()
    losses: tuple[Loss, ...] = ()


class Accuracy(Record):
    """What a build folder and a release keep: for each set of labels, the latest figures of their own artifacts."""

    format_version: Literal[1] = 1
    evaluations: tuple[Evaluation, ...]
