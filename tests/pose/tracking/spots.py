"""Pipelines of networks made by hand, whose outputs follow from the images."""

import numpy as np
from PIL import Image

import zoo
from tests.nets import Net

HEADER = 'format_version = 1\nparts = ["spot"]\n[pose]\nmodel = "blue.onnx"\ngeometry = "centred"\nmargin = 1.5\n'
RED, GREEN = (
    f'[[animals]]\nname = "{name}"\ndetector = "colours.onnx"\nchannel = {channel}\nsize = 0.2\n'
    for channel, name in enumerate(["red", "green"])
)


def brightness(path, colours):
    """Each map is a cell's mean of one colour, from 0 to 1. It has no card, and takes what MARS's models take."""
    net = Net(("N", 64, 64, 3))
    net.add("Transpose", perm=[0, 3, 1, 2])
    net.add("Conv", np.eye(3)[colours, ::-1, None, None] * np.ones((4, 4)) / 32, [0.5] * len(colours), strides=[4, 4])
    net.add("Transpose", perm=[0, 2, 3, 1])
    return net.save(path)


def image(*animals):
    """An animal is a blur of its colour around a blue spot. Each is given as (colour, x, y)."""
    (rows, columns), pixels = np.indices((150, 200)), np.zeros((150, 200, 3))
    for colour, x, y in animals:
        for channel, spread in ((colour, 12), (2, 4)):
            pixels[..., channel] += 250 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * spread**2))
    return pixels.clip(0, 255).round().astype(np.uint8)


def tracked(folder, scenes, **options):
    (folder / "frames").mkdir(exist_ok=True)
    for number, animals in enumerate(scenes):
        Image.fromarray(image(*animals)).save(folder / "frames" / f"{number}.png")
    return list(zoo.track(folder / "frames", pipeline=folder, **options))


def spots(rows):
    return np.array([row["keypoints"] for row in rows])[..., 0]
