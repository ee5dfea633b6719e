"""What finds the animals in a frame. One network may serve several animals, and then runs once for all of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from zoo._core.errors import ZooError, unknown
from zoo._core.records import Array
from zoo._inference.postprocessing.findings import Boxes
from zoo._inference.results.decoding import Decoder
from zoo._inference.runner import Runner
from zoo._inference.tasks import what_it_finds
from zoo._media.images.framing import fit
from zoo._pose.pipeline import centred_geometry, mars_geometry
from zoo._pose.pipeline.networks import HeatmapNetwork, Network, Scaling

Detection: TypeAlias = tuple[Array, float] | None
"""A normalised box and its score."""
_MOST_BOXES = 100
_SAME_PLACE = 0.3
"""Of an animal's size: two centres nearer than this may be one animal."""
_RIVAL = 0.4
"""Of an animal's best peak: a peak elsewhere that is this high wins over a place that another animal has taken."""
_MOST_LOG_FACTOR = 3.0


class Detector(Protocol):
    def detect(self, frames: Sequence[Array]) -> list[list[Detection]]:
        """For each frame, what was found of each animal that it serves."""


class WholeFrame:
    def detect(self, frames: Sequence[Array]) -> list[list[Detection]]:
        return [[(np.array([0.0, 0.0, 1.0, 1.0]), 1.0)] for _ in frames]


class MarsDetector(Network):
    """MultiBox as the lab reads it: the one most confident box."""

    def __init__(self, runner: Runner, path: Path, scaling: Scaling | None, animals: int) -> None:
        super().__init__(runner, path, scaling)
        self._animals, outputs = animals, runner.signature.outputs
        sizes = sorted(math.prod(filter(None, spec.shape)) for spec in outputs)
        if len(outputs) != 2 or sizes[1] != 4 * sizes[0]:
            raise ZooError(
                f"{path} is not a detector with boxes [N, P, 4] and confidences [N, P, 1], or of another box task: "
                f"it gives {'; '.join(map(str, outputs))}. "
                "A heatmap locator needs `channel` and `size` in a pipeline file."
            )

    def detect(self, frames: Sequence[Array]) -> list[list[Detection]]:
        confidences, locations = sorted(self._run(frames), key=np.size)
        return [
            [mars_geometry.best_box(boxes.reshape(-1, 4), scores.ravel())] * self._animals
            for boxes, scores in zip(locations, confidences, strict=True)
        ]


class BoxDetector(Network):
    """Any other box task. Animals of one class take its boxes in the order of their scores."""

    def __init__(
        self, runner: Runner, path: Path, scaling: Scaling | None, decoder: Decoder, labels: Sequence[str | int | None]
    ) -> None:
        # It is none of MARS's models, whatever a layout or a pipeline file says of those.
        super().__init__(runner, path, scaling if scaling and scaling.is_given else None)
        preprocessing = self._as_stated
        whole_frame = {"crop": 1.0, "rule": "letterbox" if preprocessing.rule == "letterbox" else None}
        self.preprocessing, self._decoder = preprocessing.model_copy(update=whole_frame), decoder
        self._classes = [self._class_of(label) for label in labels]

    def _class_of(self, label: str | int | None) -> int | None:
        if not isinstance(label, str):
            return label
        if label not in self.labels:
            raise ZooError(f"{self.path}: {unknown('label', label, self.labels)} A class's number serves too.")
        return self.labels.index(label)

    def detect(self, frames: Sequence[Array]) -> list[list[Detection]]:
        found = []
        for frame, outputs in zip(frames, self._decoder.items(self._run(frames)), strict=True):
            boxes = self._decoder.decode(outputs, mars_geometry.LEAST_CONFIDENCE, _MOST_BOXES)
            assert isinstance(boxes, Boxes)
            left, top, width, height = fit(frame, self.preprocessing)[1]
            corners = (boxes.corners * ((width, height) * 2) + (left, top) * 2) / (frame.shape[1::-1] * 2)
            free, own = list(range(len(corners))), list[Detection]()
            for wanted in self._classes:
                best = next((index for index in free if wanted in (None, boxes.classes[index])), None)
                free = [index for index in free if index != best]
                own.append(None if best is None else (corners[best], float(boxes.scores[best])))
            found.append(own)
        return found


def box_detector(
    runner: Runner, path: Path, scaling: Scaling | None, labels: Sequence[str | int | None]
) -> MarsDetector | BoxDetector:
    card = runner.card
    preprocessing = (card.built_in or card.preprocessing) if card else None
    decoder = Decoder.of(card.task if card else None, runner.signature, preprocessing, runner.quantization)
    if decoder and decoder.task != "multibox" and what_it_finds(decoder.task) == "boxes":
        return BoxDetector(runner, path, scaling, decoder, labels)
    detector = MarsDetector(runner, path, scaling, len(labels))
    if any(label is not None for label in labels):
        raise ZooError(f"{path} finds one class only. Remove its `label` from the pipeline file.")
    return detector


class LocatorChannels(NamedTuple):
    """An animal in a locator's maps, as the pipeline file gives it."""

    channel: int
    size: float
    size_channel: int | None


class Locator(HeatmapNetwork):
    """A whole-frame network with a peak at each animal's centre."""

    def __init__(self, runner: Runner, path: Path, scaling: Scaling | None, animals: Sequence[LocatorChannels]) -> None:
        super().__init__(runner, path, scaling, "locator")
        self._animals = animals
        highest = max(max(animal.channel, animal.size_channel or 0) for animal in animals)
        if self.channels and highest >= self.channels:
            raise ZooError(f"{path} has channels 0 to {self.channels - 1}, and the pipeline file asks for {highest}.")

    def _fitted(self, image: Array) -> Array:
        return self._smoothly_fitted(image)

    def detect(self, frames: Sequence[Array]) -> list[list[Detection]]:
        maps = np.nan_to_num(self._heatmaps(frames))
        return [self._in_frame(own, np.array(frame.shape[1::-1])) for own, frame in zip(maps, frames, strict=True)]

    def _in_frame(self, maps: Array, frame_size: Array) -> list[Detection]:
        centres, longer = maps[[animal.channel for animal in self._animals]], int(frame_size.max())
        reaches = [
            _SAME_PLACE * animal.size * longer * np.array(maps.shape[:0:-1]) / frame_size for animal in self._animals
        ]
        rows, columns = _distinct_peaks(centres, reaches)
        places, found = centred_geometry.refined(centres, rows, columns) * frame_size, list[Detection]()
        taken = set()
        for animal, place, row, column in zip(self._animals, places, rows, columns, strict=True):
            # One peak of one map is one animal. A second that would be there is not in the frame.
            score = 0.0 if (animal.channel, row, column) in taken else min(float(maps[animal.channel, row, column]), 1)
            taken.add((animal.channel, row, column))
            logarithm = 0.0 if animal.size_channel is None else float(maps[animal.size_channel, row, column])
            side = animal.size * longer * math.exp(min(max(logarithm, -_MOST_LOG_FACTOR), _MOST_LOG_FACTOR))
            found.append(
                (centred_geometry.square(place, side, frame_size), score)
                if score > mars_geometry.LEAST_CONFIDENCE
                else None
            )
        return found


def _distinct_peaks(maps: Array, reaches: Sequence[Array]) -> tuple[Array, Array]:
    """Return a row and a column for each map. `reaches` are the cells (across, down) that each animal takes.

    Animals that look alike light up each other's maps. So the surest chooses first, and the others take a peak that is
    still free if they have a good one. Two that lie on each other have none, and share the place.
    """
    cells = maps.reshape(len(maps), -1).argmax(axis=1)
    _, height, width = maps.shape
    if len(maps) > 1:
        around = np.lib.stride_tricks.sliding_window_view(
            np.pad(maps, ((0, 0), (1, 1), (1, 1))), (height, width), (1, 2)
        )
        is_peak = maps >= np.maximum(around.max(axis=(1, 2)), _RIVAL * maps.max(axis=(1, 2), keepdims=True))
        free, waiting = np.where(is_peak, maps, 0), list(range(len(maps)))
        down, across = np.ogrid[:height, :width]
        while waiting and free[waiting].any():
            waiting.remove(surest := waiting[int(free[waiting].max(axis=(1, 2)).argmax())])
            cells[surest] = free[surest].argmax()
            row, column = divmod(int(cells[surest]), width)
            free[:, np.hypot((across - column) / reaches[surest][0], (down - row) / reaches[surest][1]) <= 1] = 0
    return cells // width, cells % width
