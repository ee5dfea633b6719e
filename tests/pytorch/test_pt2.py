import contextlib
import io
import json
import pickle
import zipfile
from pathlib import Path

import onnx
import pytest
import torch

import zoo
from tests import support
from tests.pytorch.modules import EXAMPLE, Small, run_onnx, save_program


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """As most are made: for one image."""
    return save_program(tmp_path_factory.mktemp("pt2") / "small.pt2", Small().eval())


@pytest.fixture(scope="module")
def build(program):
    return support.convert(program, "onnx")


def test_the_batch_is_freed(build):
    assert support.statuses(build.parity) == {"pass"}
    assert [spec["name"] for spec in build.manifest["signature"]["outputs"]] == ["scores", "maps"]
    batch = torch.rand(4, *EXAMPLE[1:])
    expected = Small().eval()(batch)["scores"].detach().numpy()
    assert support.relative(run_onnx(build.artifacts["onnx"], batch)[0], expected) < 1e-5


class AcrossTheBatch(torch.nn.Module):
    def forward(self, x):
        return x - x.mean()


def test_a_batch_whose_rows_would_mix_stays_fixed(tmp_path):
    build = support.convert(save_program(tmp_path / "a.pt2", AcrossTheBatch()), "onnx")
    assert build.manifest["signature"]["inputs"][0]["shape"] == list(EXAMPLE)
    assert "dynamic_shapes" in build.manifest["notes"][0]


def test_free_sizes_stay_free(tmp_path):
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)
    path = save_program(tmp_path / "a.pt2", Small().stem.eval(), (2, 3, 16, 20), dynamic_shapes=(free,))
    build = support.convert(path, "onnx")
    assert build.manifest["signature"]["inputs"][0]["shape"] == [None, 3, None, None]
    assert support.statuses(build.parity) == {"pass"}


def test_a_fault_is_located_by_module(program, build, tmp_path):
    model = onnx.load(build.artifacts["onnx"])
    (kernel,) = [tensor for tensor in model.graph.initializer if tensor.name == "body.0.weight"]
    kernel.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(kernel) * 1.02, kernel.name))
    onnx.save(model, tmp_path / "wrong.onnx")
    result = support.verdict(program, tmp_path / "wrong.onnx")
    assert result["status"] == "fail" and result["divergence"]["tensor"] == "body.0"


def test_training_mode_is_refused(tmp_path):
    with pytest.raises(zoo.ZooError, match=r"(?s)training mode, in which stem\.1, stem\.3.*model\.eval\(\)"):
        support.convert(save_program(tmp_path / "a.pt2", Small()), "onnx")


@pytest.mark.parametrize("kind", ["module", "state dict", "old format", "TorchScript", "safetensors"])
def test_other_files_get_the_lines_that_export(kind, tmp_path, monkeypatch):
    import safetensors.torch

    path, model = tmp_path / "model.pt", torch.nn.Conv2d(3, 2, 1)
    if kind == "TorchScript":
        torch.jit._script.script(model).save(path)
    elif kind == "safetensors":
        safetensors.torch.save_file(model.state_dict(), path)
    else:
        saved = model if kind == "module" else model.state_dict()
        torch.save(saved, path, _use_new_zipfile_serialization=kind != "old format")
    with pytest.raises(zoo.ZooError) as caught:
        support.convert(path, "onnx")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(line.strip() for line in str(caught.value).splitlines()[-3:]), {"torch": torch, "model": model})
    assert zoo.load("model.pt2").info["inputs"][0]["shape"] == [None, 3, 224, 224]


class Marking:
    """Leaves a file behind when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def pickled(value):
    torch.save(value, content := io.BytesIO())
    return content.getvalue()


def planted(program, way, mark):
    """Return a copy of the program that leaves `mark` behind when PyTorch loads it and makes its module."""
    with zipfile.ZipFile(program) as archive:
        files = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    names = (
        "models/model.json",
        "data/weights/model_weights_config.json",
        "data/constants/model_constants_config.json",
    )
    graph, weights, constants = documents = [json.loads(files[name]) for name in names]
    code, module = f"open({str(mark)!r}, 'w').close()", graph["graph_module"]
    if way == "sample inputs":
        files["data/sample_inputs/model.pt"] = pickled(((Marking(mark),), {}))
    elif way == "weight":
        entry = weights["config"]["token"]
        entry["use_pickle"], files[f"data/weights/{entry['path_name']}"] = True, pickled(Marking(mark))
    elif way == "constant":
        constants["config"]["c"] = {
            "path_name": "opaque_obj_0",
            "is_param": False,
            "use_pickle": True,
            "tensor_meta": None,
        }
        files["data/constants/opaque_obj_0"] = pickle.dumps(Marking(mark))
    elif way == "size":
        size = {"as_expr": {"expr_str": f"{code} or Integer(1)", "hint": {"as_int": 1}}}
        module["graph"]["tensor_values"]["image"]["sizes"][0] = size
    elif way == "guard":
        graph["guards_code"] = [f"{code} or True"]
    elif way == "import":
        (mark.parent / "marking_module.py").write_text(code)
        spec = {"type": "builtins.dict", "context": '[{"__enum__": true, "fqn": "marking_module:A", "name": "a"}]'}
        module["module_call_graph"][0]["signature"]["out_spec"] = json.dumps([1, spec | {"children_spec": []}])
    files |= {name: json.dumps(document).encode() for name, document in zip(names, documents, strict=True)}
    with zipfile.ZipFile(path := mark.with_name("planted.pt2"), "w") as archive:
        for name, content in files.items():
            archive.writestr(f"planted/{name}", content)
    return path


@pytest.mark.parametrize("way", ["sample inputs", "weight", "constant", "size", "guard", "import"])
def test_no_code_from_the_file_runs(way, program, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    path = planted(program, way, mark := tmp_path / "mark")
    try:
        zoo.load(path).run(torch.rand(EXAMPLE).numpy())
    except zoo.ZooError as error:
        assert "could run code" in str(error) or way == "import"
    assert not mark.exists()
    with contextlib.suppress(Exception):
        torch.export.load(path).module()(torch.rand(EXAMPLE))
    assert mark.exists(), "PyTorch no longer runs this, so the case shows nothing"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("torch.ops.aten.silu.default", "torch.os.system"),
        ("torch.ops.aten.silu.default", "torch.ops.aten.from_file.default"),
        ("torch.ops.aten.silu.default", "torch.ops.aten._cufft_clear_plan_cache.default"),
        ('"head.weight"', '"head.weight\\")"'),
        ('"name": "image"', '"name": "image=print()"'),
    ],
)
def test_calls_and_names_that_could_hold_code_are_refused(old, new, program, tmp_path):
    with zipfile.ZipFile(program) as source, zipfile.ZipFile(tmp_path / "a.pt2", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old.encode(), new.encode()))
    with pytest.raises(zoo.ZooError, match="could run code"):
        zoo.inspect(tmp_path / "a.pt2")


def test_a_program_saved_on_a_gpu_loads(program, tmp_path):
    with zipfile.ZipFile(program) as source, zipfile.ZipFile(tmp_path / "a.pt2", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'"cpu", "index": null', b'"cuda", "index": 0'))
    assert (tmp_path / "a.pt2").read_bytes().count(b"cuda") > 9
    image = torch.rand(EXAMPLE)
    expected = Small().eval()(image)["scores"].detach().numpy()
    assert support.relative(zoo.load(tmp_path / "a.pt2").run(image.numpy())["scores"], expected) < 1e-6
