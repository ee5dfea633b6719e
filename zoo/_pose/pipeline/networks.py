"""A network of a pipeline, in any format."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import UNTRAINED, Array, Preprocessing, image_geometry
from zoo._inference.quantization import real_values
from zoo._inference.runner import Runner
from zoo._inference.scaling import Numbers, parse_scaling
from zoo._inference.usage import Usage
from zoo._media.images.framing import fit
from zoo._pose.pipeline import centred_geometry

_LAB_MODELS = ("hourglass", "multibox")


class Scaling(NamedTuple):
    """What the user says of a model that does not say it."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    is_given: bool = True
    """By its numbers, and not by naming MARS."""
    is_order_only: bool = False
    """--bgr alone, which is enough only for an input of bytes."""

    @classmethod
    def parse(cls, mean: Numbers, std: Numbers, bgr: bool) -> Scaling | None:
        given: dict[str, Any] = parse_scaling(mean, std)
        return cls(**given, bgr=bgr, is_order_only=not given) if given or bgr else None

    def __str__(self) -> str:
        mean, std = (",".join(f"{value:.9g}" for value in values) for values in (self.mean, self.std))
        return f"--mean {mean} --std {std}" + (" --bgr" if self.bgr else "")


MARS_SCALING = Scaling((128.0,), (128.0,), bgr=True, is_given=False)
"""MARS reads its videos with OpenCV, so blue comes first."""


def _stated(runner: Runner) -> Preprocessing | None:
    """By its card, or as in `zoo run` by an input of bytes."""
    card = runner.card
    if not card or not (preprocessing := card.preprocessing):
        return Usage({}, None, None).preprocessing(runner.signature, card)
    stated = (preprocessing.channels, preprocessing.resize, preprocessing.mean)
    if card.model in _LAB_MODELS and stated == ("RGB", "nearest", MARS_SCALING.mean):
        # Earlier releases wrote RGB in these two models' cards.
        return preprocessing.model_copy(update={"channels": "BGR"})
    return preprocessing


def _told(runner: Runner, path: Path, scaling: Scaling | None) -> Preprocessing:
    inputs = runner.signature.inputs
    if (shape := image_geometry([spec.shape for spec in inputs], is_image=True)) is None:
        raise ZooError(f"{path} takes {'; '.join(map(str, inputs))}, which is not one image of a fixed size.")
    if scaling is None or scaling.is_order_only:
        raise ZooError(
            f"{path} does not say how a frame becomes its input. Give --mean and --std, and --bgr if blue comes first, "
            f"to `zoo track`, or to `zoo convert`, which stores them in the model. MARS's own models take "
            f"{MARS_SCALING}, which --layout mars says too."
        )
    if "channels" in shape and max(len(scaling.mean), len(scaling.std)) > 1:
        raise ZooError(f"{path} takes grey images: give one number for --mean and --std.")
    told = {"mean": scaling.mean, "std": scaling.std, "channels": "BGR" if scaling.bgr else "RGB"}
    return Preprocessing.model_validate(told | shape)


class Network:
    def __init__(self, runner: Runner, path: Path, scaling: Scaling | None) -> None:
        self.runner, self.path, card, stated = runner, path, runner.card, _stated(runner)
        self.states_scaling, self._as_stated = stated is not None, stated or _told(runner, path, scaling)
        if stated and not (card and card.preprocessing) and scaling and scaling.bgr:  # Bytes do not say their order.
            self.states_scaling, self._as_stated = False, stated.model_copy(update={"channels": "BGR"})
        self.preprocessing = self._as_stated.model_copy(update={"resize": "nearest", "crop": 1.0, "rule": None})
        self.is_trained = card is None or card.weights != UNTRAINED
        self.labels = card.labels if card else ()

    @property
    def is_scaled_as_in_mars(self) -> bool:
        card = self.runner.card
        preprocessing = (card.built_in if card else None) or self.preprocessing
        return preprocessing.channels == "BGR" and {*preprocessing.mean, *preprocessing.std} == set(MARS_SCALING.mean)

    def red_first(self) -> Self:
        """Return the same network, with red and blue exchanged in what it is given."""
        changed = copy.copy(self)
        changed.preprocessing = self.preprocessing.model_copy(
            update={"channels": "RGB" if self.preprocessing.channels == "BGR" else "BGR"}
        )
        return changed

    def _fitted(self, image: Array) -> Array:
        return fit(image, self.preprocessing)[0]

    def _smoothly_fitted(self, pixels: Array) -> Array:
        image = centred_geometry.resized(pixels, *self.preprocessing.size)
        return np.asarray(image.convert("L"))[..., None] if self.preprocessing.depth == 1 else np.asarray(image)

    def _run(self, images: Sequence[Array]) -> list[Array]:
        """Return each output with a row for each image, whatever batch the file is fixed at."""
        spec = self.runner.signature.inputs[0]
        size, outputs = spec.shape[0] or len(images), []
        for start in range(0, len(images), size):
            fitted = [self._fitted(image) for image in images[start : start + size]]
            batch = self.preprocessing.apply(np.stack(fitted + fitted[-1:] * (size - len(fitted))), spec.dtype)
            outputs.append(
                [x.reshape(size, *x.shape[x.shape[0] == size :])[: len(fitted)] for x in self.runner.run([batch])]
            )
        return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]


def _has_channels_first(maps: Sequence[int | None], given: Preprocessing) -> bool:
    """Maps have the input's proportions. Where that leaves both layouts or neither, they have the input's layout."""

    def is_in_proportion(height: int | None, width: int | None) -> bool:
        return bool(height and width and math.isclose(height / width, given.size[0] / given.size[1], rel_tol=0.01))

    first, last = is_in_proportion(*maps[1:]), is_in_proportion(*maps[:2])
    return first if first != last else given.layout == "NCHW"


class HeatmapNetwork(Network):
    def __init__(self, runner: Runner, path: Path, scaling: Scaling | None, role: str) -> None:
        super().__init__(runner, path, scaling)
        outputs = runner.signature.outputs
        if len(outputs) != 1 or len(outputs[0].shape) not in (3, 4):
            raise ZooError(
                f"{path} is not a {role} with one output of heatmaps: it gives {'; '.join(map(str, outputs))}."
            )
        # An image input is channels first, whatever the model behind it.
        given = (runner.card.built_in if runner.card else None) or self.preprocessing
        self._channels_first = _has_channels_first(outputs[0].shape[-3:], given)
        self.channels = outputs[0].shape[-3 if self._channels_first else -1]

    def _heatmaps(self, images: Sequence[Array]) -> Array:
        """Return [images, channels, height, width]."""
        scale = self.runner.quantization.get(self.runner.signature.output_names[0])
        maps = np.asarray(real_values(self._run(images)[0], scale), np.float32)
        return maps if self._channels_first else maps.transpose(0, 3, 1, 2)
