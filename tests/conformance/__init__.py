"""What the original authors' definitions compute when every variable comes from `recipe`."""

import json
from pathlib import Path

import numpy as np

from tests.conformance import recipe

FOLDER = Path(__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))


class Case:
    def __init__(self, name):
        self.spec = json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
        self.arrays = np.load(FOLDER / f"{name}.npz")
        self.model, self.seed = self.spec["model"], self.spec["seed"]
        self.shapes = {name: tuple(shape) for name, shape in self.spec["variables"].items()}
        self.image = recipe.image(self.spec["input"]["image_shape"], self.seed).reshape(self.spec["input"]["shape"])

    def weights(self):
        return {name: recipe.weight(name, shape, self.seed, self.spec["gain"]) for name, shape in self.shapes.items()}

    def error(self, name, value):
        entry = (self.spec["outputs"] | self.spec["end_points"])[name]
        expected = self.arrays[entry["key"]]
        assert value.size == np.prod(entry["shape"])
        seen = value.reshape(expected.shape) if entry["stride"] == 1 else value.reshape(2, -1)[:, :: entry["stride"]]
        return np.abs(seen - expected).max() / np.abs(expected).max()
