"""A loaded pipeline, as a scorer takes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.records import Progress
from zoo._media.images.reading import read_image
from zoo._pose.pipeline.loading import LoadedPipeline
from zoo.validation.accuracy.scoring import ImageSource, Model, Prediction


def model_of_pipeline(name: str, pipeline: LoadedPipeline, bit_depth: int | None, progress: Progress) -> Model:
    def predict(images: Iterable[ImageSource], most: int | None) -> Iterator[Prediction]:
        for image in images:
            try:
                pixels = read_image(image, bit_depth) if isinstance(image, Path) else np.asarray(image)
            except ZooError as error:
                yield {"error": str(error)}
                continue
            found = pipeline.estimate([pixels])
            # Where the detector found nothing, the pose model saw an arbitrary corner.
            points = np.where(found.box_scores[0, :, None, None] > 0, found.keypoints[0], np.nan)
            poses = [
                {
                    "score": float(np.nan_to_num(scores.mean())),
                    "keypoints": [{"x": x, "y": y, "score": score} for (x, y), score in zip(own, scores, strict=True)],
                }
                for own, scores in zip(points.tolist(), found.scores[0], strict=True)
            ]
            yield {"poses": poses}

    names = tuple(pipeline.description.parts or pipeline.pose.labels)
    animals, has_identities = tuple(pipeline.animals), pipeline.description.has_identities
    return Model(name, "poses", predict, names, pipeline.pose.channels, animals, has_identities, progress=progress)
