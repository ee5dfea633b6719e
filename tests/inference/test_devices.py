"""The GPU path, on WebGPU. Mesa's software Vulkan driver is enough, and .ci/run installs it."""

import os

import numpy as np
import pytest

import zoo
from tests import support
from tests.nets import Net, classifier
from zoo._inference.opening import open_runner
from zoo._inference.runner import Settings

WEBGPU = {"device": "webgpu", "software_adapter": True}


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    try:
        return zoo.load(classifier().save(tmp_path_factory.mktemp("gpu") / "net.onnx"), **WEBGPU).info["hardware"]
    except zoo.ZooError as error:
        if os.environ.get("ZOO_TEST_WEBGPU") == "required":
            raise
        pytest.skip(f"WebGPU has no adapter: {error}")


def test_parity_and_placement(adapter, small_build, images):
    results = {r["target"]: r for r in zoo.verify(small_build.folder, require_gpu=True, **WEBGPU)["results"]}
    assert (results["onnx"]["status"], results["onnx"]["device"], results["pb"]["status"]) == (
        "pass",
        "webgpu",
        "skipped",
    )
    ours, theirs = (zoo.load(small_build.folder, **where).predict(images)[0]["labels"][0] for where in (WEBGPU, {}))
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_lrn_is_rewritten_to_stay_on_the_gpu(adapter, tmp_path):
    net = Net(("N", 3, 6, 7))
    net.conv(3, 8, gain=20)
    net.add("LRN", size=5, alpha=0.2, beta=0.6, bias=2.0)
    path = net.save(tmp_path / "lrn.onnx")
    assert zoo.verify(path, path, require_gpu=True, **WEBGPU)["passed"]


def test_compute_on_the_cpu_is_named_and_can_fail(adapter, tmp_path):
    net = Net(("N", 3, 6, 7))
    net.conv(3, 8)
    net.add("LpPool", kernel_shape=[2, 2], name="stray")
    arguments = ("bench", net.save(tmp_path / "net.onnx"), "--device", "webgpu", "--software-adapter", "--profile")
    done = support.cli(*arguments, "--require-gpu", "--processes", 2, "--seconds", 0.1, "--json")
    (measured,) = done.json["measurements"]
    assert done.returncode == 1 and measured["placement"]["on_cpu"] == ["stray_node (LpPool)"]
    assert measured["hardware"] == adapter and measured["profile"]["copies"] > 0
    assert measured["with_inputs_on_device"] > 0


def test_inputs_that_are_kept_on_the_device_are_copied_once(adapter, tmp_path):
    net, x = Net(("N", 3, 6, 7)), np.random.default_rng(0).random((1, 3, 6, 7), np.float32)
    net.conv(3, 8)
    runner = open_runner(net.save(tmp_path / "net.onnx"), settings=Settings(**WEBGPU))
    (before,), copying, keeping = runner.run([x]), runner.bind([x]), runner.bind_on_device([x])
    x *= 2
    assert np.array_equal(keeping()[0], before) and not np.allclose(copying()[0], before)


def test_no_gpu_is_never_a_cpu_number(small_build):
    found = {(d["runtime"], d["device"]): d["status"] for d in zoo.doctor()["devices"]}
    assert {found[runtime, "cpu"] for runtime in ("onnxruntime", "openvino", "tensorflow", "litert")} == {"works"}
    if "works" in {status for (_, device), status in found.items() if device != "cpu"}:
        pytest.skip("this machine has a GPU")
    for command in (["bench"], ["verify", small_build.artifacts["onnx"]]):
        done = support.cli(*command, small_build.artifacts["onnx"], "--device", "gpu")
        assert (done.returncode, done.stdout) == (2, "") and "onnxruntime-gpu" in done.stderr


def test_the_report_on_a_gpu(adapter, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo._api.gpu_report._NETWORKS", {"mobilenet_v1": {"width": 0.25, "size": 32}})
    monkeypatch.setattr("zoo._api.gpu_report._TIMING", {"batch": 2, "processes": 2, "seconds": 0.1})
    works = {"runtime": "onnxruntime", "device": "webgpu", "status": "software"}
    monkeypatch.setattr("zoo._api.doctor.survey", lambda _: {"devices": [works, works | {"device": "cuda"}]})
    with pytest.raises(zoo.ZooError, match="No GPU works here"):
        zoo.doctor(gpu_report=tmp_path)
    with pytest.raises(zoo.CheckFailed, match="send us the folder") as failure:
        zoo.doctor(gpu_report=tmp_path, software_adapter=True)
    report = failure.value.result["gpu_report"]
    found = {(r["device"], r["precision"]): r["status"] for each in report["parity"] for r in each["results"]}
    assert (found["webgpu", "fp32"], found["cuda", "fp32"]) == ("pass", "error") and ("webgpu", "fp16") in found
    timed = {m["device"]: m for m in report["benchmarks"][0]["measurements"] if m["precision"] == "fp32"}
    assert timed["webgpu"]["placement"]["on_cpu"] == [] and timed["cpu"]["artifact"].startswith("mobilenet_v1-fp32")
    assert adapter in (tmp_path / "report.html").read_text("utf-8")
