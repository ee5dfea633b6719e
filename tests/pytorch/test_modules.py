import collections

import onnx
import pytest
import torch
from torch import nn

import zoo
from tests import support
from tests.pytorch.modules import EXAMPLE, Small, run_onnx


def convert(module, folder, targets="onnx", example=EXAMPLE, **options):
    return support.convert(module, targets, folder, example=example, **options)


def shapes(build, side):
    return {spec["name"]: spec["shape"] for spec in build.manifest["signature"][side]}


def test_a_module_in_training_mode_is_converted_in_evaluation_mode_and_left_as_it_was(tmp_path):
    module = Small()
    module.body.eval()
    before = {name: value.clone() for name, value in module.state_dict().items()}
    build = convert(module, tmp_path, "all")
    assert support.statuses(build.parity) == {"pass"} and "PyTorch" in build.parity["results"][0]["reference"]
    assert module.stem[3].training and not module.body.training
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    assert shapes(build, "inputs") == {"image": [None, 3, 16, 16]}
    assert shapes(build, "outputs") == {"scores": [None, 5], "maps": [None, 8, 4, 4]}
    batch = torch.rand(5, *EXAMPLE[1:])
    expected = module.eval()(batch)["scores"].detach().numpy()
    assert support.relative(run_onnx(build.artifacts["onnx"], batch)[0], expected) < 1e-5
    assert b"modules.py" not in build.artifacts["onnx"].read_bytes()
    assert "body.0/Conv" in [node.name for node in onnx.load(build.artifacts["onnx"]).graph.node]


def plain():
    small = Small()
    return nn.Sequential(collections.OrderedDict(stem=small.stem, body=small.body))


def test_a_plain_cnn_is_traced(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.export, "export", pytest.fail)
    build = convert(module := plain(), tmp_path)
    assert support.statuses(build.parity) == {"pass"} and module.stem[1].training
    assert shapes(build, "outputs") == {"output": [None, 8, 4, 4]}
    assert [node.name for node in onnx.load(build.artifacts["onnx"]).graph.node][:3] == [
        "stem.0/Conv",
        "stem.2/Relu",
        "body.0/Conv",
    ]


class Exported(nn.Module):
    """Computes something else while it is exported."""

    def forward(self, x):
        return x * torch.sigmoid(1.05 * x if torch.compiler.is_exporting() or torch.jit.is_tracing() else x)


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_fault_of_the_export_fails_and_is_located_by_module(is_plain, tmp_path):
    module = plain() if is_plain else Small()
    module.body[1] = Exported()
    with pytest.raises(zoo.CheckFailed) as caught:
        convert(module, tmp_path)
    assert caught.value.result.parity["results"][0]["divergence"]["tensor"].startswith("body.1")
    assert not list(tmp_path.glob("*.onnx"))


class TwoInputs(nn.Module):
    def forward(self, left, right, *, add):
        return (left + right if add else left - right), None, [left.amax(1)]


def test_keywords_plain_values_and_half_precision(tmp_path):
    same = torch.rand(1, 4, 6).half()
    build = convert(TwoInputs(), tmp_path, example={"right": same, "left": same, "add": False})
    assert shapes(build, "inputs") == {"right": [None, 4, 6], "left": [None, 4, 6]}
    right, left = torch.rand(2, 3, 4, 6)
    assert support.relative(run_onnx(build.artifacts["onnx"], right, left)[0], (left - right).numpy()) < 1e-6
    assert list(shapes(build, "outputs")) == ["output_0", "output_1"]


class Chunked(nn.Module):
    def forward(self, x):
        return x.relu() if x.shape[0] <= 8 else x.tanh()


def test_a_branch_on_the_batch_keeps_it_fixed(tmp_path):
    """Parity tries batches of 1 and 2, so it would pass a file that is wrong from 9 on."""
    build = convert(Chunked(), tmp_path)
    assert shapes(build, "inputs") == {"x": list(EXAMPLE)} and "The batch stays 1" in build.manifest["notes"][0]


def test_free_sizes_and_a_cut_at_a_module(tmp_path):
    build = convert(Small().stem, tmp_path / "free", inputs="input:Nx3xNxN", outputs="1")
    assert shapes(build, "outputs") == {"1": [None, 8, None, None]} and support.statuses(build.parity) == {"pass"}
    image = torch.rand(1, 3, 21, 40)
    expected = Small().stem[:2].eval()(image).detach().numpy()
    assert expected.min() < 0  # The ReLU that follows writes in place.
    assert support.relative(run_onnx(build.artifacts["onnx"], image)[0], expected) < 1e-5


class Branching(nn.Module):
    def forward(self, x):
        return x.relu() if x.mean() > 0 else -x


class Determinant(nn.Module):
    def forward(self, x):
        return torch.linalg.eigvalsh(x)


class AlwaysDropping(nn.Module):
    def forward(self, x):
        return nn.functional.dropout(x)


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (Branching(), {}, r"(?s)branches on the values.*Branching\.forward, line"),
        (nn.Sequential(nn.ReLU(), Determinant()), {}, r"cannot translate aten\.\w*eig"),
        (nn.Sequential(AlwaysDropping()), {}, "training mode, in which 0 would depend on chance"),
        (Small(), {"example": None}, "needs an input"),
        (Small(), {"example": (1, 4, 16, 16)}, r"does not run on image \[1, 4, 16, 16\]"),
        (Small(), {"example": {"other": torch.rand(1)}}, "does not fit the model's forward"),
        (Small().state_dict(), {"example": None}, "looks like a state dict"),
        (torch.jit._script.script(nn.ReLU()), {}, "TorchScript"),
    ],
)
def test_what_cannot_be_converted_is_refused_by_name(module, options, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        convert(module, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_modules_of_equal_weights_and_other_code_do_not_share_a_folders_artifacts(tmp_path):
    convert(nn.Sequential(nn.ReLU()), tmp_path, "openvino", cache=True)
    build = convert(nn.Sequential(nn.Tanh()), tmp_path, cache=True, overwrite=True)
    assert list(build.artifacts) == ["onnx"]
    with pytest.raises(zoo.CheckFailed):
        zoo.verify(nn.Sequential(nn.ReLU()), tmp_path, example=EXAMPLE)
    assert support.statuses(zoo.verify(nn.Sequential(nn.Tanh()), tmp_path, example=EXAMPLE)) == {"pass"}
