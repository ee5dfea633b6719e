"""A YOLO head without an objectness, where its shape leaves that open."""

from collections.abc import Sequence

from zoo._core.records import Array, Shape
from zoo._inference.postprocessing.findings import Boxes
from zoo._inference.tasks.yolo import classes_of, decode_head
from zoo._inference.tasks.yolo import fits as fits


def label_count(shapes: Sequence[Shape], channels_first: bool) -> int | None:
    return classes_of(shapes, has_objectness=False)


def decode(outputs: Sequence[Array], size: tuple[int, int], threshold: float, most: int) -> Boxes:
    return decode_head(outputs, size, threshold, most, has_objectness=False)
