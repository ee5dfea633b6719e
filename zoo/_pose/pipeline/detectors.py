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
_Peak: TypeAlias = tuple[int, int, int]
"""The number of an animal's map, a row and a column."""
_MOST_BOXES = 100
_SAME_PLACE, _SAME_PEAK = 0.3, 2.0
"""Of an animal's size, and in cells: two centres nearer than this may be one animal."""
_SURE, _AS_SURE = 0.5, 0.7
"""A further animal has at least this score, and this share of the best one's."""
_MOST_FURTHER = 4
_RIVAL = 0.4
"""Of an animal's best peak: a peak elsewhere that is this high wins over a place that another animal has taken."""
_MOST_LOG_FACTOR = 3.0


class Detector(Protocol):
    def detect(self, frames: Sequence[Array]) -> list[list[Detection]]:
        """For each frame, what was found of each animal that it serves, and after those any further animals."""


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
        found = []
        for boxes, scores in zip(
            locations.reshape(len(frames), -1, 4), confidences.reshape(len(frames), -1), strict=True
        ):
            own = [mars_geometry.best_box(boxes, scores)] * self._animals
            found.append(own + _further_boxes(own, boxes.astype(np.float64), scores))
        return found


def _further_boxes(taken: Sequence[Detection], corners: Array, scores: Array) -> list[Detection]:
    """Return the sure boxes that overlap neither a taken one nor each other."""
    further, found = list[Detection](), list(filter(None, taken))
    is_sure = scores >= max([_SURE, *(_AS_SURE * score for _, score in found)])
    for index in sorted(np.flatnonzero(is_sure), key=lambda index: -scores[index])[:_MOST_BOXES]:
        box = corners[index]
        if all((np.maximum(box[:2], other[:2]) > np.minimum(box[2:], other[2:])).any() for other, _ in found):
            found.append((box, float(scores[index])))
            further.append(found[-1])
    return further[:_MOST_FURTHER]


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
            free = [index for index in free if {None, boxes.classes[index]} & set(self._classes)]
            found.append(own + _further_boxes(own, corners[free], boxes.scores[free]))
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
        narrow = [np.minimum(reach, _SAME_PEAK) for reach in reaches]
        rows, columns = _distinct_peaks(centres, narrow)
        peaks = list(zip(range(len(centres)), rows.tolist(), columns.tolist(), strict=True))
        # Among look-alikes the poses tell later whether two near peaks are one animal.
        are_alike = len(centres) > 1 and len({animal.channel for animal in self._animals}) == 1
        peaks += _further_peaks(centres, peaks, narrow if are_alike else reaches)
        owners, rows, columns = np.array(peaks).T
        places, found = centred_geometry.refined(centres[owners], rows, columns) * frame_size, list[Detection]()
        taken = set()
        for (owner, row, column), place in zip(peaks, places, strict=True):
            animal = self._animals[owner]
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


def _further_peaks(maps: Array, taken: Sequence[_Peak], reaches: Sequence[Array]) -> list[_Peak]:
    """Return the sure peaks that are clear of those taken and of each other."""
    cells = np.argwhere(maps >= max(_SURE, _AS_SURE * maps.max()))
    peaks, further = list(taken), list[_Peak]()
    while len(further) < _MOST_FURTHER:
        for owner, row, column in peaks:
            cells = cells[np.hypot(*((cells[:, :0:-1] - (column, row)) / reaches[owner]).T) > 1]
        if not len(cells):
            break
        owner, row, column = cells[maps[tuple(cells.T)].argmax()].tolist()
        peaks = [(owner, row, column)]
        # The flank of a wide peak is none.
        if maps[owner, row, column] >= maps[owner, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].max():
            further += peaks
    return further


def _distinct_peaks(maps: Array, reaches: Sequence[Array]) -> tuple[Array, Array]:
    """Return a row and a column for each map. `reaches` are the cells (across, down) that each animal takes.

    Animals that look alike light up each other's maps. So the surest chooses first, and the others take a peak that is
    still free if they have a good one. Two that lie on each other have none, and share the place.
    """
    cells = maps.reshape(len(maps), -1).argmax(axis=1)
    _, height, width = maps.shape
    if len(maps) > 1:
        is_peak = centred_geometry.is_peak(maps) & (maps >= _RIVAL * maps.max(axis=(1, 2), keepdims=True))
        free, waiting = np.where(is_peak, maps, 0), list(range(len(maps)))
        down, across = np.ogrid[:height, :width]
        while waiting and free[waiting].any():
            waiting.remove(surest := waiting[int(free[waiting].max(axis=(1, 2)).argmax())])
            cells[surest] = free[surest].argmax()
            row, column = divmod(int(cells[surest]), width)
            free[:, np.hypot((across - column) / reaches[surest][0], (down - row) / reaches[surest][1]) <= 1] = 0
    return cells // width, cells % width
