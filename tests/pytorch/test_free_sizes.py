"""What an export assumed of a free size is refused, or kept in the artifact."""

import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import zoo
from tests import support
from tests.pytorch.modules import run_onnx, save_program
from zoo.converters.formats.pytorch import file
from zoo.converters.selection import Selection

EXAMPLE, FREE = (2, 3, 32, 32), dict.fromkeys((0, 2, 3), Dim.AUTO)


class Computing(nn.Module):
    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.function = nn.Conv2d(3, 2, 3, padding=1), function

    def forward(self, x):
        return self.function(self.stem(x))


def convert(function, folder, inputs="x:Nx3xNxN", **options):
    return support.convert(Computing(function), "onnx", folder, example=EXAMPLE, inputs=inputs, **options)


def assert_right(build, function, shape):
    x = torch.randn(shape)
    assert support.relative(run_onnx(build.artifacts["onnx"], x)[0], Computing(function)(x).detach().numpy()) < 1e-5


def halved_if_tall(x):
    return x / 2 if x.shape[2] > 512 else x


@pytest.mark.parametrize(
    ("function", "guard"),
    [
        (lambda x: x / 2 if x.shape[2] * x.shape[3] > 500_000 else x, "<= 500000"),
        (lambda x: x / 2 if x.shape[2] > 300 and x.shape[3] > 900 else x, "x.shape[3] <= 900"),
        (lambda x: x.abs() if x.shape[3] % 16 == 5 else x.relu(), "% 16) != 5"),
        (lambda x: x if x.shape[2] == x.shape[3] else -x, "x.shape[2] == x.shape[3]"),
        (lambda x: functional.pixel_unshuffle(x, 8) if x.shape[2] > 512 else x, "<= 512"),
        (lambda x: torch.cat([part - part.mean() for part in x.split(400, 2)], 2), "x.shape[2]"),
    ],
    ids=["area", "nested", "remainder", "equality", "round sizes only", "tiles"],
)
def test_a_module_that_branches_on_a_size_is_refused(function, guard, tmp_path):
    with pytest.raises(zoo.ZooError, match=f"holds only where .*{re.escape(guard)}"):
        convert(function, tmp_path)


def test_the_refusal_names_the_line_and_a_remedy_that_works(tmp_path):
    with pytest.raises(zoo.ZooError, match=r"x\.shape\[2\] <= 512 \(line \d+ of .*test_free_sizes") as caught:
        convert(halved_if_tall, tmp_path)
    assert_right(
        convert(halved_if_tall, tmp_path, re.search(r"--inputs (\w+:\w+)", str(caught.value))[1]),
        halved_if_tall,
        EXAMPLE,
    )


def padded_to_sevens(x):
    assert x.shape[3] <= 3000
    return functional.pad(x, (0, 0, 0, -x.shape[2] % 7)) if x.shape[2] % 7 else x


def test_guards_that_change_nothing_are_no_obstacle(tmp_path):
    assert_right(convert(padded_to_sevens, tmp_path), padded_to_sevens, (1, 3, 700, 40))


def test_a_branch_after_the_cut_is_no_obstacle(tmp_path):
    build = convert(lambda x: -x if x.shape[2] == 40 else x, tmp_path, "x:2x3xNx32", outputs="stem")
    assert_right(build, lambda x: x, (2, 3, 40, 32))


@pytest.mark.parametrize("odd_one", [1, 5])
def test_a_branch_on_one_batch_keeps_it_fixed(odd_one, tmp_path):
    build = convert(lambda x: -x if x.shape[0] == odd_one else x, tmp_path, None)
    assert build.manifest["signature"]["inputs"][0]["shape"] == list(EXAMPLE)


def test_every_artifact_of_a_program_keeps_its_bound(tmp_path):
    path = save_program(tmp_path / "a.pt2", Computing(halved_if_tall), EXAMPLE, dynamic_shapes=(FREE,))
    build = support.convert(path, "onnx,tflite,openvino,mlpackage")
    assert support.statuses(build.parity) == {"pass"}
    assert_right(build, halved_if_tall, (1, 3, 512, 700))
    for model in map(zoo.load, (path, *build.artifacts.values())):
        assert model.run(np.ones((1, 3, 512, 8), "f"))["output"].shape == (1, 2, 512, 8)
        with pytest.raises(zoo.ZooError):
            model.run(np.ones((1, 3, 513, 8), "f"))
    with pytest.raises(zoo.ZooError, match=r"x\.shape\[2\] <= 512"):
        support.convert(path, "onnx", tmp_path / "tall", inputs="x:1x3x720x1280", parity=False)


@pytest.mark.parametrize(
    ("function", "free", "taken", "refused"),
    [
        (
            torch.relu,
            {0: Dim("batch", max=8), 2: 8 * Dim("h", max=40)},
            (8, 3, 320, 32),
            [(9, 3, 32, 32), (1, 3, 36, 32)],
        ),
        (
            lambda x: x if x.shape[2] % 4 == 0 and x.shape[2] >= x.shape[3] else -x,
            FREE,
            (1, 3, 12, 5),
            [(1, 3, 33, 32), (1, 3, 32, 33)],
        ),
    ],
    ids=["declared", "assumed"],
)
def test_other_conditions_of_a_program_are_kept(function, free, taken, refused, tmp_path):
    path = save_program(tmp_path / "a.pt2", Computing(function), EXAMPLE, dynamic_shapes=(free,))
    build, source = support.convert(path, "onnx"), file.load(path, Selection())
    assert_right(build, function, taken)
    for x in map(torch.ones, refused):
        with pytest.raises(Exception, match="sizes_that_the_program_takes"):
            run_onnx(build.artifacts["onnx"], x)
        with pytest.raises(zoo.ZooError, match="is exported for inputs with"):
            source.run([x])
