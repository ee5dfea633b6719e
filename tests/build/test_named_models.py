import shutil

import numpy as np
import pytest

import zoo
from tests import support
from tests.models.loading import variables
from tests.models.tags import entry_of
from zoo._core.files import file_hash
from zoo._models.network import trace_model
from zoo._models.options import settle


def test_a_name_is_fetched_built_and_kept(cache, images, tmp_path, monkeypatch):
    np.savez(tmp_path / "w.npz", **variables("squeezenet"))
    monkeypatch.chdir(tmp_path)
    with support.serving(tmp_path) as server:
        monkeypatch.setitem(entry_of("squeezenet", "imagenet"), "url", f"{server.url}/w.npz")
        monkeypatch.delitem(entry_of("squeezenet", "imagenet"), "size", raising=False)
        monkeypatch.setitem(entry_of("squeezenet", "imagenet"), "checksum", f"sha256:{file_hash(tmp_path / 'w.npz')}")
        first = zoo.load("SqueezeNet")
    (result,) = zoo.load("squeezenet", progress=pytest.fail).predict(images / "image0.png")
    assert first.info["trained"] and len(result["labels"]) == 5 and result["labels"][0]["label"][0].isalpha()
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["cache"]
    (kept,) = cache.glob("models/squeezenet/*.onnx")
    kept.write_bytes(b"damaged")
    assert zoo.load("squeezenet").predict(images / "image0.png") == [result]
    assert [entry["name"] for entry in zoo.clear_cache("models")] == ["squeezenet"]


def test_a_folder_of_that_name_comes_first(small_build, tmp_path, monkeypatch):
    shutil.copytree(small_build.folder, tmp_path / "hourglass")
    with pytest.raises(zoo.ZooError, match=r"(?s)No weights are published.*--out hourglass"):
        zoo.load("hourglass")
    monkeypatch.chdir(tmp_path)
    assert "small" in zoo.load("hourglass").info["artifact"]
    with pytest.raises(zoo.ZooError, match=r"does not exist.*Did you mean 'resnet_v1_50'"):
        zoo.load("resnet_v1_5")


@pytest.mark.parametrize(
    "model", [pytest.param(m, id=m["name"], marks=[pytest.mark.matrix] * (m["gflop"] > 1)) for m in zoo.list_models()]
)
def test_the_listed_cost_is_the_definitions(model):
    layers = ("Conv2D", "DepthwiseConv2dNative", "MatMul")
    operations = [op for op in trace_model(model, settle(model)).graph.get_operations() if op.type in layers]
    flops = sum(2 * op.inputs[1].shape.num_elements() * op.outputs[0].shape[1:-1].num_elements() for op in operations)
    assert model["gflop"] == pytest.approx(flops / 1e9, abs=0.051)


def test_a_build_folder_is_inspected_whole(small_build, tmp_path):
    folder = shutil.copytree(small_build.folder, tmp_path / "build")
    (folder / "small.tflite").unlink()
    found = zoo.inspect(folder)["artifacts"]
    assert found["onnx"] == zoo.inspect(folder / "small.onnx") and "is missing" in found["tflite"]["error"]
    assert set(found) == set(support.TARGETS)
