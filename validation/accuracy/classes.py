"""Top-1 and top-5 of a classifier."""

from __future__ import annotations

import numpy as np

from zoo._core.errors import ZooError
from zoo.validation.accuracy.class_names import outputs_of
from zoo.validation.accuracy.intervals import Resampled, Share
from zoo.validation.accuracy.labelled.class_folders import LabelledClasses
from zoo.validation.accuracy.results import Data
from zoo.validation.accuracy.scoring import WORST_IMAGES, Mistake, Model, Score, fingerprint

_TOP = 5
_NO_CLASS = -1


class ClassScorer:
    headline = "top1"

    def __init__(self, name: str, labelled: LabelledClasses) -> None:
        self.images = [image for image, _ in labelled.images]
        self._classes = [folder for _, folder in labelled.images]
        self._folders = labelled.folders
        self.data = Data(name=name, kind="classes", sha256=fingerprint(labelled.images), pictures=len(self.images))

    def check(self, model: Model) -> None:
        self._outputs(model)

    def _outputs(self, model: Model) -> list[int]:
        outputs = outputs_of(self._folders, model)
        first: dict[int, str] = {}
        for folder, output in zip(self._folders, outputs, strict=True):
            if first.setdefault(output, folder) != folder:
                raise ZooError(
                    f"The folders '{first[output]}' and '{folder}' are one class of {model.name}. Join them."
                )
        return outputs

    def score(self, model: Model) -> Score:
        ranked, confidences = np.full((len(self.images), _TOP), _NO_CLASS), np.zeros(len(self.images))
        for row, prediction in enumerate(model.predictions(self.images, len(self.images), _TOP)):
            # Scores that are not numbers sort as class 0, 1, 2, which would sometimes be right.
            given = [label for label in prediction["labels"] if label["score"] is not None]
            ranked[row, : len(given)] = [label["index"] for label in given]
            confidences[row] = given[0]["score"] if given else np.inf
        places = {folder: place for place, folder in enumerate(self._folders)}
        folders = np.array([places[folder] for folder in self._classes])
        outputs = self._outputs(model)
        hits = ranked == np.array(outputs)[folders, None]
        figures: dict[str, Share | Resampled] = {"top1": Share(hits[:, 0])}
        if (model.count or 0) > _TOP:
            figures["top5"] = Share(hits.any(axis=1))

        names, worst = model.names, []
        for row in sorted(np.flatnonzero(~hits[:, 0]).tolist(), key=lambda row: -confidences[row])[:WORST_IMAGES]:
            truth, said = (
                names[output] if 0 <= output < len(names) else f"class {output}"
                for output in (outputs[folders[row]], ranked[row, 0])
            )
            outcome = "no prediction" if ranked[row, 0] == _NO_CLASS else f"taken for {said} ({confidences[row]:.2f})"
            title = f"{self._classes[row]}/{self.images[row].name}"
            worst.append(Mistake(self.images[row], title, f"{truth}: {outcome}"))
        sizes, right = np.bincount(folders), np.bincount(folders, hits[:, 0])
        by_class = {self._folders[place]: right[place] / sizes[place] for place in np.flatnonzero(sizes)}
        # With the classes weighing alike, this is what any guessing reaches, however common one class is.
        guessing = 1 / (len(by_class) if len(by_class) > 1 else model.count or 1)
        luck = np.sqrt(guessing * (1 - guessing) / len(folders))
        return Score(
            figures,
            worst,
            notes=[],
            is_chance=bool(np.mean(list(by_class.values())) <= guessing + luck),
            classes=by_class,
        )
