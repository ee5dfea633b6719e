"""`--runtime browser`."""

import contextlib
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from onnx import TensorProto, helper

import zoo
from tests import support
from tests.nets import Net, net_of


def test_both_formats_pass_and_a_fault_is_located(headless, right, faulty):
    results = zoo.verify(right, runtime="browser")["results"]
    assert [(r["status"], r["runtime"].split()[0]) for r in results] == [
        ("pass", "onnxruntime-web"),
        ("pass", "LiteRT.js"),
    ]
    wrong = support.verdict(faulty, runtime="browser")
    assert wrong["status"] == "fail" and wrong["divergence"]["tensor"] == "depthwise"
    wrong = support.verdict(faulty / "small.onnx", right / "small.tflite", runtime="browser")
    assert wrong["status"] == "fail" and wrong["divergence"]["tensor"] == "depthwise"


def test_several_inputs_of_other_types_and_free_sizes(headless, tmp_path):
    net = Net(("N", 3, "H", "W"))
    net.inputs.append(helper.make_tensor_value_info("count", TensorProto.INT64, ["N", 1, 1, 1]))
    features = net.conv(3, 4)
    net.add("Cast", on="count", to=TensorProto.FLOAT)
    total = net.add("Add", features)
    net.outputs = [total, net.add("Cast", to=TensorProto.FLOAT16), net.add("ArgMax", on="x", axis=1)]
    build = support.convert(net.save(tmp_path / "mixed.onnx"), "onnx")
    assert support.verdict(build.folder, runtime="browser")["status"] == "pass"


def test_a_fallback_is_reported_and_fails_require_gpu(headless, tmp_path):
    if not headless.facts["devices"]["webgpu"].get("hardware"):
        pytest.fail("this browser has no WebGPU, even in software")
    net = net_of((1, 3, 4, 4), "Sigmoid")
    net.add("LRN", size=3, name="odd")
    part = support.convert(net.save(tmp_path / "part.onnx"), "onnx").folder
    whole = support.convert(net_of((1, 3, 4, 4), "LRN", size=3).save(tmp_path / "whole.onnx"), "onnx").folder
    options = {"runtime": "browser", "device": "webgpu", "software_adapter": True}
    result = support.verdict(part, **options)
    assert result["status"] == "pass" and "1 nodes fell back to the CPU: odd_node (LRN)." in result["notes"]
    assert support.verdict(part, require_gpu=True, **options)["status"] == "fail"
    with pytest.raises(zoo.ZooError, match="takes none of this model's nodes"):
        zoo.verify(whole, **options)


def test_a_device_that_is_absent_or_emulated_is_refused(headless, right, monkeypatch):
    devices = {"webgpu": {"hardware": "software adapter"}, "webnn": {"missing": "WebNN is not turned on."}}
    monkeypatch.setitem(headless.facts, "devices", devices)
    for device, message in (("webgpu", "--software-adapter"), ("webnn", "WebNN is not turned on")):
        with pytest.raises(zoo.ZooError, match=message) as caught:
            zoo.verify(right, runtime="browser", device=device)
        assert caught.value.exit_status == 2


def test_a_browser_that_is_missing_or_does_not_start(packages, right, monkeypatch):
    for program, message in (("no-such-browser", "which is no program"), (sys.executable, "ended by itself")):
        monkeypatch.setenv("ZOO_BROWSER", program)
        with pytest.raises(zoo.ZooError, match=message) as caught:
            zoo.verify(right, runtime="browser")
        assert caught.value.exit_status == 2


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_the_browser_ends_with_zoo(program, name):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # A background job ignores it.
    script += "from zoo._inference.browser import driving; b = driving.shared_browser(); print(flush=True); input()"
    with psutil.Popen([sys.executable, "-P", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        family = process.children(recursive=True)
        profile = next(Path(word) for word in family[0].cmdline() if Path(word).name.startswith("zoo-browser-"))
        assert len(family) > 2 and list(profile.iterdir())
        process.send_signal(getattr(signal, name))
        process.wait(60)
    deadline = time.monotonic() + 30
    while any(map(is_running, family)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, family)) and not profile.exists()
