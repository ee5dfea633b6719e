"""A detector and a pose model, in any format. Without a card they take what the lab's own files take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import UNTRAINED, Array, Preprocessing, picture_geometry
from zoo._inference.pictures.framing import fit
from zoo._inference.runner import Runner
from zoo._inference.tracking import geometry

_LAB_SCALING = {"resize": "nearest", "mean": (128,), "std": (128,)}


class Network:
    def __init__(self, runner: Runner, path: Path) -> None:
        self.runner, self.path = runner, path
        card, inputs = runner.card, runner.signature.inputs
        shape = picture_geometry([spec.shape for spec in inputs], is_picture=True)
        if not (card.preprocessing if card else None) and shape is None:
            raise ZooError(f"{path} takes {'; '.join(map(str, inputs))}, which is not one picture of a fixed size.")
        known = card.preprocessing if card else None
        how = known or Preprocessing.model_validate((shape or {}) | _LAB_SCALING)
        self.how = how.model_copy(update={"resize": "nearest", "crop": 1.0})
        self.is_trained = card is None or card.weights != UNTRAINED

    def _run(self, pictures: Sequence[Array]) -> list[Array]:
        """Return each output with a row for each picture, whatever batch the file is fixed at."""
        spec = self.runner.signature.inputs[0]
        size, answers = spec.shape[0] or len(pictures), []
        for start in range(0, len(pictures), size):
            fitted = [fit(picture, self.how)[0] for picture in pictures[start : start + size]]
            batch = self.how.apply(np.stack(fitted + fitted[-1:] * (size - len(fitted))), spec.dtype)
            answers.append(
                [x.reshape(size, *x.shape[x.shape[0] == size :])[: len(fitted)] for x in self.runner.run([batch])]
            )
        return [np.concatenate(parts) for parts in zip(*answers, strict=True)]


class Detector(Network):
    def __init__(self, runner: Runner, path: Path) -> None:
        super().__init__(runner, path)
        outputs = runner.signature.outputs
        sizes = sorted(math.prod(filter(None, spec.shape)) for spec in outputs)
        if len(outputs) != 2 or sizes[1] != 4 * sizes[0]:
            raise ZooError(
                f"{path} is not a detector with boxes [N, P, 4] and confidences [N, P, 1]: "
                f"it gives {'; '.join(map(str, outputs))}."
            )

    def detect(self, frames: Sequence[Array]) -> list[tuple[Array, float] | None]:
        confidences, locations = sorted(self._run(frames), key=np.size)
        return [
            geometry.best_box(boxes.reshape(-1, 4), scores.ravel())
            for boxes, scores in zip(locations, confidences, strict=True)
        ]


class PoseModel(Network):
    def __init__(self, runner: Runner, path: Path) -> None:
        super().__init__(runner, path)
        outputs = runner.signature.outputs
        if len(outputs) != 1 or len(outputs[0].shape) not in (3, 4):
            raise ZooError(
                f"{path} is not a pose model with one output of heatmaps: it gives {'; '.join(map(str, outputs))}."
            )
        # An image input is channels first, whatever the model behind it.
        scaling = (runner.card.built_in if runner.card else None) or self.how
        self._channels_first = scaling.layout == "NCHW"

    def estimate(self, places: Sequence[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
        """For each (frame, box), return the parts' (x, y) in the frame's pixels, and their scores."""
        crops, poses = [geometry.crop(*place) for place in places], []
        for (frame, box), crop, heatmaps in zip(places, crops, self._run(crops)[0], strict=True):
            heatmaps = heatmaps.transpose(1, 2, 0) if self._channels_first else heatmaps
            points, scores = geometry.keypoints(heatmaps, self.how.size, crop.shape[:2])
            poses.append((points + box[:2] * frame.shape[1::-1], scores))
        return poses
