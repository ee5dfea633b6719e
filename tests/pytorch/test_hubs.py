"""Small seeded models, saved by each library and found where that library keeps its downloads."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import zoo
from tests import support
from zoo._media.images.framing import fit
from zoo._models import hubs

timm = pytest.importorskip("timm")
torchvision = pytest.importorskip("torchvision")
transformers = pytest.importorskip("transformers")

TINY = "test_resnet.r160_in1k"
SIZES = [(90, 131), (203, 120), (77, 77), (64, 307)]


@pytest.fixture(scope="module")
def photos(images):
    texture = Image.open(images / "image0.png")
    return [texture.resize(size, Image.Resampling.NEAREST) for size in SIZES]


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """Return a function that makes a folder the download of a repository."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def add(repository, folder):
        root = tmp_path / "hub" / f"models--{repository.replace('/', '--')}"
        shutil.copytree(folder, root / "snapshots" / ("a" * 40))
        (root / "refs").mkdir()
        (root / "refs" / "main").write_text("a" * 40)

    return add


def assert_same_answers(model, photos, theirs):
    for result, photo in zip(model.predict(photos, top=3), photos, strict=True):
        with torch.no_grad():
            expected = theirs(photo)[0].softmax(0).topk(3)
        assert [label["index"] for label in result["labels"]] == expected.indices.tolist()
        assert [label["score"] for label in result["labels"]] == pytest.approx(expected.values.tolist(), rel=2e-3)


def test_timm(hub_cache, photos, tmp_path):
    torch.manual_seed(0)
    module = timm.create_model(TINY, zero_init_last=False).eval()
    module.fc.weight.data *= 30
    timm.models._hub.save_for_hf(module, tmp_path / "saved", safe_serialization=True)
    (tmp_path / "saved" / "README.md").write_text("---\ntags:\n- timm\nlicense: cc-by-nc-4.0\n---\nlicense: other")
    hub_cache(f"timm/{TINY}", tmp_path / "saved")
    build = support.convert("timm:test_resnet", "onnx", tmp_path / "build")
    assert support.statuses(build.parity) == {"pass"} and build.manifest["notes"] == []
    assert build.manifest["weights"]["origin"] == f"timm:{TINY}"
    assert build.manifest["weights"]["licence"] == "cc-by-nc-4.0"
    steps = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    model = zoo.load(build.folder)
    assert_same_answers(model, photos, lambda photo: module(steps(photo)[None]))
    assert model.predict(photos[0], top=1000)[0]["labels"][0]["label"][0].isalpha()
    photos[0].save(tmp_path / "photo.png")
    photos[1].save(tmp_path / "photo2.png")
    assert support.statuses(zoo.verify(build.folder, samples=tmp_path / "photo*.png")) == {
        "pass"
    }  # It is opened again.


@pytest.fixture(scope="module")
def saved_resnet(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("transformers") / "birds"
    labels = dict(enumerate(["wren", "crane", "robin", "crane"]))
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], id2label=labels)
    module = transformers.ResNetForImageClassification(config).eval()
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 48}, crop_pct=0.875)
    module.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder, module, processor


def test_transformers_by_name_is_built_once(hub_cache, saved_resnet, photos, cache):
    folder, module, processor = saved_resnet
    hub_cache("someone/birds", folder)
    steps = []
    model = zoo.load("hf:someone/birds", progress=steps.append)
    assert_same_answers(model, photos, lambda photo: module(**processor(photo, return_tensors="pt")).logits)
    assert {label["label"] for label in model.predict(photos[0])[0]["labels"]} == {"wren", "crane", "robin"}
    assert steps and [entry["name"] for entry in zoo.list_cache()] == ["hf:someone/birds"]
    zoo.load("https://huggingface.co/someone/birds", progress=pytest.fail)


def changed(folder, tmp_path, **settings):
    copy = shutil.copytree(folder, tmp_path / "changed")
    (copy / "config.json").write_text(json.dumps(json.loads((copy / "config.json").read_text()) | settings))
    return copy


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architectures": ["Theirs"], "auto_map": {"AutoModel": "code.Theirs"}}, "code from its repository"),
        ({"architectures": ["BertModel"]}, "does not take an image"),
        ({"quantization_config": {"quant_method": "eetq"}}, "may fetch code from the hub"),
        ({"depths": [2]}, "would fill with random numbers"),
    ],
)
def test_other_repositories_are_refused(settings, message, saved_resnet, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        support.convert(changed(saved_resnet[0], tmp_path, **settings), "onnx")


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation", "_attn_implementation_internal"])
@pytest.mark.parametrize("place", ["top", "backbone"])
def test_a_config_cannot_ask_for_a_kernel(key, place, hub_cache, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", lambda name, **_: asked.append(name))
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
    if place == "top":
        module = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes, intermediate_size=8))
    else:
        backbone = transformers.Dinov2Config(**sizes, out_indices=[1])
        config = transformers.UperNetConfig(backbone_config=backbone, hidden_size=8, use_auxiliary_head=False)
        module = transformers.UperNetForSemanticSegmentation(config)
    module.save_pretrained(folder := tmp_path / "saved")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    planted = {key: "someone/kernel"}
    if place == "backbone":
        planted = {"backbone_config": backbone.to_dict() | planted}
    hub_cache("someone/net", changed(folder, tmp_path, **planted))
    loaded = hubs.find("hf:someone/net", print).load(None).module
    assert not asked and all(map(torch.equal, loaded.parameters(), module.parameters()))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("timm:resnet18x", "Did you mean 'resnet18"),
        ("timm:resnet18.a1_in1", "Did you mean 'resnet18.a1_in1k'"),
        ("torchvision:resnet18.V9", "imagenet1k_v1"),
        ("torchvision:ssd300_vgg16", "not a float classifier or segmenter"),
        ("hf:nobody/nothing", "Cannot get config.json of nobody/nothing"),
        ("hf:", "Name a model"),
        ("hf:https://ann:token@lab.example/net", r"https://\*\*\*@lab.example/net is not a model's name"),
    ],
)
def test_names_that_lead_nowhere(name, message, hub_cache, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        support.convert(name, "onnx", tmp_path / "out")


def levels_apart(preprocessing, photo, expected):
    return np.abs(
        preprocessing.undo(preprocessing.apply(fit(np.asarray(photo), preprocessing)[0][None]))
        - preprocessing.undo(np.asarray(expected)[None])
    ).max()


def test_torchvision_takes_its_steps_from_the_weights_and_runs_no_code(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    weights = torchvision.models.ShuffleNet_V2_X1_5_Weights.DEFAULT  # It is resized to 232, and cropped to 224.
    (file := tmp_path / "hub" / "checkpoints" / weights.url.rpartition("/")[2]).parent.mkdir(parents=True)
    torch.save(saved := torchvision.models.shufflenet_v2_x1_5().state_dict(), file)
    found = hubs.find("torchvision:ShuffleNet_V2_X1_5", print)
    loaded = found.load(None)
    assert torch.equal(loaded.module.fc.weight, saved["fc.weight"]) and loaded.labels[1] == "goldfish"
    assert max(levels_apart(loaded.preprocessing, photo, weights.transforms()(photo)) for photo in photos) < 1e-3
    torch.save(saved | {"more": shutil.which}, file)
    with pytest.raises(zoo.ZooError, match="Weights only load failed"):
        found.load(None)


@pytest.mark.parametrize(("mode", "share"), [("center", 1.0), ("center", 0.9), ("squash", 0.9), ("border", 0.95)])
def test_each_of_timms_crop_modes(mode, share, photos):
    from zoo._models.hubs.timm import described

    module = timm.create_model(TINY, pretrained_cfg_overlay={"crop_mode": mode, "crop_pct": share})
    steps, loaded = timm.data.create_transform(**timm.data.resolve_model_data_config(module)), described(module)
    assert max(levels_apart(loaded.preprocessing, photo, steps(photo)) for photo in photos) < 1e-3 and not loaded.notes


def test_preprocessing_that_a_card_cannot_hold_is_noted():
    from zoo._models.hubs.timm import described

    module = timm.create_model(TINY, pretrained_cfg_overlay={"interpolation": "nearest"})
    assert "zoo cannot repeat" in described(module).notes[0]
