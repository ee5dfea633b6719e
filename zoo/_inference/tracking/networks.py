"""A network of a pipeline, in any format. Without a card it takes what the lab's own files take."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import UNTRAINED, Array, Preprocessing, picture_geometry
from zoo._inference.pictures.framing import fit
from zoo._inference.quantization import real_values
from zoo._inference.runner import Runner
from zoo._inference.tracking import centred

_LAB_SCALING = {"resize": "nearest", "mean": (128,), "std": (128,), "channels": "BGR"}
"""MARS reads its videos with OpenCV, so blue comes first."""
_LAB_MODELS = ("hourglass", "multibox")


class Network:
    def __init__(self, runner: Runner, path: Path) -> None:
        self.runner, self.path = runner, path
        card, inputs = runner.card, runner.signature.inputs
        shape = picture_geometry([spec.shape for spec in inputs], is_picture=True)
        if not (card.preprocessing if card else None) and shape is None:
            raise ZooError(f"{path} takes {'; '.join(map(str, inputs))}, which is not one picture of a fixed size.")
        known = card.preprocessing if card else None
        how = known or Preprocessing.model_validate(_LAB_SCALING | (shape or {}))
        if card and card.model in _LAB_MODELS and (how.channels, how.resize) == ("RGB", "nearest"):
            how = how.model_copy(update={"channels": "BGR"})  # Earlier releases wrote RGB in these two models' cards.
        self.how = how.model_copy(update={"resize": "nearest", "crop": 1.0, "rule": None})
        self.is_trained = card is None or card.weights != UNTRAINED
        self.labels = card.labels if card else ()

    def _fitted(self, picture: Array) -> Array:
        return fit(picture, self.how)[0]

    def _smoothly_fitted(self, picture: Array) -> Array:
        image = centred.resized(picture, *self.how.size)
        return np.asarray(image.convert("L"))[..., None] if self.how.depth == 1 else np.asarray(image)

    def _run(self, pictures: Sequence[Array]) -> list[Array]:
        """Return each output with a row for each picture, whatever batch the file is fixed at."""
        spec = self.runner.signature.inputs[0]
        size, answers = spec.shape[0] or len(pictures), []
        for start in range(0, len(pictures), size):
            fitted = [self._fitted(picture) for picture in pictures[start : start + size]]
            batch = self.how.apply(np.stack(fitted + fitted[-1:] * (size - len(fitted))), spec.dtype)
            answers.append(
                [x.reshape(size, *x.shape[x.shape[0] == size :])[: len(fitted)] for x in self.runner.run([batch])]
            )
        return [np.concatenate(parts) for parts in zip(*answers, strict=True)]


class HeatmapNetwork(Network):
    def __init__(self, runner: Runner, path: Path, role: str) -> None:
        super().__init__(runner, path)
        outputs = runner.signature.outputs
        if len(outputs) != 1 or len(outputs[0].shape) not in (3, 4):
            raise ZooError(
                f"{path} is not a {role} with one output of heatmaps: it gives {'; '.join(map(str, outputs))}."
            )
        # An image input is channels first, whatever the model behind it.
        scaling = (runner.card.built_in if runner.card else None) or self.how
        self._channels_first = scaling.layout == "NCHW"
        self.channels = outputs[0].shape[-3 if self._channels_first else -1]

    def _heatmaps(self, pictures: Sequence[Array]) -> Array:
        """Return [pictures, channels, height, width]."""
        scale = self.runner.quantization.get(self.runner.signature.output_names[0])
        maps = np.asarray(real_values(self._run(pictures)[0], scale), np.float32)
        return maps if self._channels_first else maps.transpose(0, 3, 1, 2)
