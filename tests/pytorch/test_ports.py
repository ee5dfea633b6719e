"""The ports of slim's checkpoints on Hugging Face, with seeded weights, against the libraries that made them."""

import functools

import pytest
import safetensors.torch
import torch

import zoo
from tests import support
from tests.models.loading import load, outputs

timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")

MODELS = {
    "inception_v3": lambda: timm.create_model("inception_v3", num_classes=8),
    "inception_v4": lambda: timm.create_model("inception_v4", num_classes=8),
    "mobilenet_v1": lambda: transformers.MobileNetV1ForImageClassification(
        transformers.MobileNetV1Config(num_labels=8, depth_multiplier=0.25)
    ),
    "mobilenet_v2": lambda: transformers.MobileNetV2ForImageClassification(
        transformers.MobileNetV2Config(num_labels=8, depth_multiplier=0.35)
    ),
}
SIDE = 107


def seeded(name):
    torch.manual_seed(0)
    module = MODELS[name]().eval().requires_grad_(False)
    for layer in module.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_uniform_(layer.weight, 0.3)
        elif isinstance(layer, torch.nn.BatchNorm2d):
            layer.bias.normal_(0, 0.1)
            layer.running_mean.normal_(0, 0.1)
            if name != "inception_v3":
                layer.weight.uniform_(0.8, 1.2)
    return module


@pytest.mark.parametrize("name", MODELS)
def test_the_definition_computes_what_the_port_does(name, tmp_path, monkeypatch):
    if name == "inception_v3":  # TensorFlow's pools, with which those weights were trained.
        pool = functools.partial(torch.nn.functional.avg_pool2d, count_include_pad=False)
        monkeypatch.setattr(torch.nn.functional, "avg_pool2d", pool)
    module, images = seeded(name), 2 * torch.rand(2, 3, SIDE, SIDE) - 1
    images[1] *= 0.1
    safetensors.torch.save_file(module.state_dict(), tmp_path / "model.safetensors")
    answer = module(images)
    expected = getattr(answer, "logits", answer).numpy()
    found = outputs(load(tmp_path / "model.safetensors", name, size=(SIDE, SIDE)), images.permute(0, 2, 3, 1).numpy())
    assert support.relative(found[0], expected) < 1e-4 < support.relative(expected[0], expected[1]) / 10


def test_an_inception_v3_that_pytorch_trained_is_refused(tmp_path):
    weights = MODELS["inception_v3"]().state_dict()
    weights["Mixed_5b.branch1x1.bn.weight"] *= 1.1
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(zoo.ZooError, match="counts the padding"):
        load(tmp_path / "model.safetensors", "inception_v3")
