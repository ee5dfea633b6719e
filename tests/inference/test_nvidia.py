"""What zoo asks of the libraries on an NVIDIA card, against stand-ins. No card is used."""

import os

import numpy as np
import onnx
import pytest

import zoo
from tests import nvidia, support
from tests.nets import Net, net_of
from tests.nvidia import CUDA, TENSORRT, errors
from zoo._api import gpu_report
from zoo._core import machine
from zoo._inference.opening import open_runner
from zoo._inference.runner import NoDevice, Settings

X = np.ones((1, 1, 2, 2), np.float32)
NO_MEMORY = (
    "[ONNXRuntimeError] : 1 : FAIL : /onnxruntime_src/onnxruntime/core/providers/cuda/cuda_call.cc:129 "
    "std::conditional_t<THRW, void, onnxruntime::common::Status> onnxruntime::CudaCall(ERRTYPE, const char*, "
    "const char*, SUCCTYPE, const char*, const char*, int) CUDA failure 2: out of memory ; GPU=0 ; hostname=lab-pc ; "
)


@pytest.fixture
def providers(monkeypatch, cache):
    nvidia.install_cards(monkeypatch, ["GPU-a", "GPU-b"])
    return nvidia.Providers(monkeypatch)


def times(factor):
    return net_of(("N", 1, 2, 2), "Conv", np.full((1, 1, 1, 1), factor))


def on(device, path):
    return open_runner(path, settings=Settings(device=device))


@pytest.mark.parametrize(
    ("listed", "cards"),
    [
        (None, ["0", "1"]),
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("5,0", []),
        ("1,-1,0", ["1"]),
        ("1, 0", ["1", "0"]),
        ("GPU-b,MIG-c", ["GPU-b", "MIG-c"]),
    ],
)
def test_the_visible_cards_are_those_that_cuda_sees(listed, cards, monkeypatch):
    nvidia.install_cards(monkeypatch, ["GPU-a", "GPU-b"], listed)
    assert machine.visible_nvidia_cards() == cards


@pytest.mark.parametrize("hiding", ["", "-1"])
def test_hidden_cards_are_taken_neither_by_another_provider_nor_by_a_tuned_choice(
    hiding, providers, tmp_path, monkeypatch
):
    folder = nvidia.tune_for_a_gpu(support.convert(times(2.0).save(tmp_path / "net.onnx"), "onnx").folder)
    assert zoo.load(folder).info["device"] == "cuda"
    providers.started.clear()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hiding)
    assert zoo.load(folder).info["device"] == "cpu"
    with pytest.raises(NoDevice, match="directml: CUDA_VISIBLE_DEVICES hides"):
        zoo.load(folder, device="gpu")
    assert not providers.started and os.environ["CUDA_VISIBLE_DEVICES"] == hiding


def test_tf32_is_off_and_directml_runs_in_sequence(providers, tmp_path):
    for device in ("cuda", "tensorrt", "directml"):
        on(device, times(2.0).save(tmp_path / "net.onnx"))
    (_, cuda), (_, tensorrt), (directml, _) = providers.started
    assert cuda[CUDA]["use_tf32"] == tensorrt[CUDA]["use_tf32"] == os.environ["NVIDIA_TF32_OVERRIDE"] == "0"
    assert not directml.enable_mem_pattern and directml.execution_mode.name == "ORT_SEQUENTIAL"


@pytest.mark.parametrize("kind", [errors.Fail, errors.EPFail, RuntimeError])
def test_a_provider_that_fails_to_start_is_named_and_the_next_is_tried(kind, providers, tmp_path):
    providers.failure = kind(NO_MEMORY)
    with pytest.raises(NoDevice, match=r"cuda: it did not start \(CUDA failure 2: out of memory\).*\n  directml"):
        on("gpu", times(2.0).save(tmp_path / "net.onnx"))


def test_a_faulty_model_is_not_blamed_on_the_card(providers, tmp_path):
    (model := times(2.0).proto()).graph.node[0].op_type = "Convolve"
    onnx.save(model, tmp_path / "net.onnx")
    with pytest.raises(zoo.ZooError, match="Convolve") as failure:
        on("cuda", tmp_path / "net.onnx")
    assert not isinstance(failure.value, NoDevice)


def test_a_failure_in_a_run_is_part_of_the_report_without_the_hosts_name(tmp_path, monkeypatch):
    def failing(*_, **__):
        raise errors.Fail(NO_MEMORY)

    outcome = gpu_report._outcome(failing, tmp_path, "fp32", {"device": "cuda"})
    monkeypatch.setattr(gpu_report, "_results", lambda *_: [outcome])
    assert not gpu_report.write_gpu_report([], tmp_path / "gpu", False, print)["passed"]
    text = (tmp_path / "gpu" / "report.json").read_text("utf-8")
    assert "out of memory" in text and "lab-pc" not in text


def test_tensorrt_computes_in_fp16_only_where_the_file_does(providers, tmp_path):
    source = times(2.0).save(tmp_path / "net.onnx")
    stored = Net(("N", 1, 2, 2))
    stored.constants.append(onnx.numpy_helper.from_array(np.full((1, 1, 1, 1), 2, np.float16), "half"))
    stored.add("Conv", stored.add("Cast", on="half", to=onnx.TensorProto.FLOAT), on="x")
    half = support.convert(source, "onnx", precision="fp16").artifacts["onnx"]
    for path in (source, half, stored.save(tmp_path / "stored.onnx"), support.FAULTS / "off_with_unused_fp16.onnx"):
        on("tensorrt", path)
    assert [each[TENSORRT]["trt_fp16_enable"] for _, each in providers.started] == ["False", "True", "False", "False"]


@pytest.mark.parametrize("external", [False, True])
def test_an_engine_is_built_once_and_never_serves_other_weights(external, providers, tmp_path, cache):
    path, found = tmp_path / "net.onnx", []
    for factor in (2.0, 2.0, 3.0, 2.0):
        (tmp_path / "net.data").unlink(missing_ok=True)
        onnx.save(times(factor).proto(), path, save_as_external_data=external, location="net.data", size_threshold=0)
        found.append(on("tensorrt", path).run([X])[0].item(0))
    assert (found, providers.engines_built) == ([2, 2, 3, 2], 2)
    for engine in (cache / "engines").glob("*/*.engine"):
        engine.write_bytes(b"")
    with pytest.raises(NoDevice, match="zoo cache clear engines"):
        on("tensorrt", path)


def test_tensorflow_turns_tf32_off_and_takes_memory_as_it_needs_it(tmp_path, monkeypatch):
    config = support.tensorflow().config
    path = support.frozen(tmp_path / "net.pb", lambda tf, _: tf.add(tf.placeholder("float32", [1], "x"), 1, "y"))
    config.experimental.enable_tensor_float_32_execution(True)
    monkeypatch.setattr(config, "list_physical_devices", lambda _: ["GPU:0"])
    on("cuda", path)
    assert not config.experimental.tensor_float_32_execution_enabled()
    # Its allocator reads this, in eager code and in sessions alike.
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
