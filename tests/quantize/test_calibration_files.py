"""What --calibration makes of deep images and of stacks."""

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import FAULTS

FRAMES = np.random.default_rng(0).integers(4096, size=(3, 16, 16), dtype=np.uint16)


def quantize(calibration, out):
    options = {"precision": "int8", "mean": 127.5, "std": 127.5, "jobs": 0, "cache": False}
    return zoo.convert(FAULTS / "picture.onnx", "onnx", out=out, calibration=calibration, **options)


def test_twelve_bits_in_sixteen_need_their_depth(tmp_path):
    for number, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    with pytest.raises(zoo.ZooError, match="--bit-depth 12"):
        quantize(tmp_path, tmp_path / "out")


def test_a_stack_is_a_video_and_not_its_first_page(tmp_path):
    first, *others = map(Image.fromarray, (FRAMES >> 4).astype(np.uint8))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=others)
    with pytest.raises(zoo.ZooError, match=r"is a video\. Give --pipeline"):
        quantize(tmp_path / "stack.tif", tmp_path / "out")
