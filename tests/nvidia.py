"""Stand-ins for nvidia-smi and for ONNX Runtime's GPU providers. They follow its source, and compute on the CPU."""

import hashlib
from pathlib import Path

import onnx

from zoo._core import machine
from zoo._inference.runtimes.onnx_providers import CPU, ort

errors = ort.capi.onnxruntime_pybind11_state
CUDA, TENSORRT, DIRECTML = "CUDAExecutionProvider", "TensorrtExecutionProvider", "DmlExecutionProvider"
_Session = ort.InferenceSession


def install_cards(monkeypatch, uuids, visible=None):
    monkeypatch.setattr(machine, "nvidia_cards", lambda: uuids)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if visible is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


class Providers:
    """`started` has each GPU session's options and providers. `failure` is raised as one starts."""

    def __init__(self, monkeypatch):
        self.started, self.engines_built, self.failure = [], 0, None
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
        monkeypatch.setattr(ort, "InferenceSession", self._session)
        monkeypatch.setattr(ort, "get_available_providers", lambda: [TENSORRT, CUDA, DIRECTML, CPU])
        monkeypatch.setattr(ort, "preload_dlls", lambda: None)

    def _session(self, model, options=None, providers=None, enable_fallback=1):
        session = _Session(model, options, providers=[CPU])  # The model is read before a provider starts.
        if providers in ([CPU], None):
            return session
        if self.failure and not enable_fallback:
            raise self.failure
        self.started.append((options, providers := dict(providers)))
        if TENSORRT in providers:
            session = _Session(self._engine(model, providers[TENSORRT]), options, providers=[CPU])
        session.get_providers = lambda: [*providers, CPU]
        return session

    def _engine(self, model, options):
        """As TRTGenerateId has it, an engine's name holds the file's and the tensors' names, and no weight."""
        proto = onnx.load(model) if isinstance(model, Path) else onnx.load_from_string(model)
        assert options["trt_fp16_enable"] in ("True", "False")
        names = [getattr(model, "name", ""), options["trt_fp16_enable"], *(x.output[0] for x in proto.graph.node)]
        file = None
        if options.get("trt_engine_cache_enable") == "True":
            file = Path(options["trt_engine_cache_path"], f"{hashlib.sha256(str(names).encode()).hexdigest()}.engine")
        if file and file.exists():
            if not file.stat().st_size:
                raise errors.EPFail(f"TensorRT EP could not deserialize engine from cache: {file}")
            return file.read_bytes()
        self.engines_built += 1
        if file:
            file.write_bytes(proto.SerializeToString())
        return proto.SerializeToString()


def tune_for_a_gpu(folder):
    """Write what `zoo tune` does where CUDA is the fastest."""
    from zoo._store.build_folder import BuildFolder
    from zoo._store.tuned_choice import Trial, Tuned, Tuning

    build, here = BuildFolder.open(folder), machine.this_machine()
    file, sha256 = build.path("onnx").name, build.manifest.artifacts["onnx"].sha256
    choice = Trial(artifact=file, precision="fp32", sha256=sha256, runtime="onnxruntime", device="cuda", threads=0)
    tuned = Tuned(machine=here, artifacts={"onnx": sha256}, choice=choice, trials=(choice,))
    (folder / "tuning.json").write_text(Tuning(machines={here.key: tuned}).model_dump_json())
    return folder
