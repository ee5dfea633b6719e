"""Drawn animals whose parts are known exactly, as DeepLabCut projects and as videos."""

import csv
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from PIL import Image, ImageDraw

from zoo._media.video.writing import write_video

_FINER = 3  # Drawn this much larger and then shrunk, so that parts lie between pixels.
# In body lengths, with the head at +x. On the screen y points down, so the animal's left is -y.
MOUSE = {"nose": (0.5, 0), "left ear": (0.27, -0.15), "right ear": (0.27, 0.15), "tail base": (-0.5, 0)}
WALKER = {
    "nose": (0.5, -0.2),
    "withers": (0.2, -0.16),
    "rump": (-0.45, -0.14),
    "paw1": (0.36, 0.3),
    "paw2": (0.14, 0.3),
    "paw3": (-0.2, 0.3),
    "paw4": (-0.44, 0.3),
}
FLY = {"head": (0.42, 0), "thorax": (0.1, 0), "abdomen": (-0.42, 0)} | {
    f"leg{side}{leg}_{joint}": ((0.2 - 0.2 * leg) * (1 + 0.6 * joint) + 0.05, sign * (0.17 + 0.14 * joint))
    for side, sign in (("L", -1), ("R", 1))
    for leg in range(3)
    for joint in range(3)
}
FACE = {"nose": (0.45, 0.1), "eye": (0.1, -0.15), "lip": (0.3, 0.25), "ear": (-0.3, -0.25)} | {
    f"finger{number}": (-0.1 + 0.045 * number, 0.36) for number in range(4)
}


@dataclass(frozen=True)
class Scene:
    parts: dict = field(default_factory=lambda: MOUSE)
    coats: dict = field(default_factory=lambda: {"mouse": (30, 30, 30)})
    """Each animal's colour."""
    length: float = 60
    sizes: tuple = ((240, 180),)
    view: str = "top"
    """Or "side", or "fixed"."""
    bend: float = 0.02
    """In body lengths: how far each part strays."""
    missing: float = 0.0
    """The share of points that are not labelled."""
    scales: tuple = (1.0,)
    """Of the animal, in the images of each size."""

    def pose(self, random, centre, heading, scale=1.0):
        shape = np.array(list(self.parts.values())) + random.normal(0, self.bend, (len(self.parts), 2))
        points = (shape[:, 0] + 1j * shape[:, 1]) * self.length * scale
        if self.view == "side" and np.cos(heading) < 0:
            points = -np.conj(points)
        points = points * np.exp(1j * (heading if self.view == "top" else random.normal(0, 0.08)))
        return np.column_stack([points.real, points.imag]) + centre

    def still(self, random, number):
        """Return an image and its points [animals, parts, (x, y)]. Animals may touch."""
        size, scale = np.array(self.sizes[number % len(self.sizes)]), self.scales[number % len(self.scales)]
        edge, centres = 0.62 * self.length * scale, []
        while len(centres) < len(self.coats):
            centre = size / 2 + random.normal(0, 4, 2) if self.view == "fixed" else random.uniform(edge, size - edge)
            if all(np.linalg.norm(centre - other) > 0.55 * self.length for other in centres):
                centres.append(centre)
        points = np.array([self.pose(random, centre, random.uniform(0, 2 * np.pi), scale) for centre in centres])
        return self.draw(random, size, points, scale), points

    def film(self, count):
        """Yield frames in which the animals go round in opposite directions, and so pass close by each other."""
        random, size = np.random.default_rng(99), np.array(self.sizes[0])
        for number in range(count):
            points = []
            for animal in range(len(self.coats)):
                way = (-1) ** animal
                angle = way * 2 * np.pi * number / count + 2.0 * animal
                radii = size / 2 - self.length * (0.62 + 0.55 * animal)
                points.append(self.pose(random, size / 2 + radii * (np.cos(angle), np.sin(angle)), angle + way * 1.57))
            yield self.draw(random, size, np.array(points)), np.array(points)

    def draw(self, random, size, points, scale=1.0):
        floor = random.integers(105, 150, (4, 5, 1)) + np.array([8, 0, -8])
        image = Image.fromarray(floor.astype(np.uint8)).resize(tuple(size * _FINER), Image.BICUBIC)
        pen, unit = ImageDraw.Draw(image), self.length * scale * _FINER
        for pose, coat in zip((points + 0.5) * _FINER - 0.5, self.coats.values(), strict=True):
            middle, marks = pose.mean(axis=0), tuple(255 - value for value in coat)
            for point in pose:
                pen.line([*middle, *point], coat, max(round(unit * 0.5 / len(pose) ** 0.9), 2))
            pen.circle(tuple(middle), 0.13 * unit, coat)
            for index, point in enumerate(pose):
                radius = unit * (0.06 if len(pose) < 8 else 0.018)
                pen.circle(tuple(point), radius, coat if index else marks, coat, 2)
        pixels = np.asarray(image.reduce(_FINER)) + random.normal(0, 3, (*size[::-1], 1))
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    def project(self, folder, count, seed=0):
        random, inside = np.random.default_rng(seed), folder / "labeled-data" / "session"
        inside.mkdir(parents=True)
        columns = [("drawn", animal, part, xy) for animal in self.coats for part in self.parts for xy in "xy"]
        headings = zip(("scorer", "individuals", "bodyparts", "coords"), zip(*columns, strict=True), strict=True)
        rows = [[heading, *cells] for heading, cells in headings]
        for number in range(count):
            image, points = self.still(random, number)
            image.save(inside / f"img{number:04}.png", compress_level=1)
            is_outside = ((points < 0) | (points >= image.size)).any(axis=2)
            points[is_outside | (random.random(points.shape[:2]) < self.missing)] = np.nan
            cells = ["" if np.isnan(value) else f"{value:.2f}" for value in points.ravel()]
            rows.append([f"labeled-data/session/img{number:04}.png", *cells])
        with (inside / "CollectedData_drawn.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        if len(set(self.coats.values())) > 1:
            (folder / "config.yaml").write_text("identity: true")
        return folder

    def video(self, path, count):
        """Return the points [frames, animals, parts, (x, y)]."""
        images, points = zip(*self.film(count), strict=True)
        write_video(images, path, Fraction(30))
        return np.array(points)


BLACK_AND_WHITE = {"black": (25, 25, 25), "white": (235, 235, 235)}
