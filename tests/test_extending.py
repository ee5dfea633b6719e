"""A format, a runtime and a task, added to a copy of zoo by the blocks of docs/developing.md alone."""

import os
import re
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from tests import support
from tests.nets import classifier
from tests.support import ROOT


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    for top in ("zoo", "architectures", "converters", "manifests", "validation"):
        shutil.copytree(ROOT / top, folder / "zoo" / top.removeprefix("zoo"))
    manual = (ROOT / "docs" / "developing.md").read_text("utf-8")
    for is_row, name, code in re.findall(r"```python\n# (A row of )?(\S+)\n(.*?)```", manual, re.DOTALL):
        path = folder / "zoo" / name.removeprefix("zoo/")
        if is_row:
            code = re.sub(r"(?s)(_ROWS = \(.*?\n)\)", rf"\1{code},)", path.read_text("utf-8"), count=1)
        path.parent.mkdir(exist_ok=True)
        path.write_text(code, "utf-8")
    classifier().save(folder / "model.onnx")

    def run(command):
        return support.cli(*command.split(), cwd=folder, env=os.environ | {"PYTHONPATH": str(folder), "COLUMNS": "200"})

    run.folder = folder
    return run


def test_help_and_doctor_know_them(extended):
    assert all(word in extended("convert --help").stdout for word in ("onnxjson", "multilabel"))
    assert "evaluator" in extended("verify --help").stdout
    found = {row["runtime"]: row["status"] for row in extended("doctor --json").json["devices"]}
    assert found["evaluator"] == "works"


def test_the_format_is_written_judged_run_and_read(extended):
    done = extended("convert model.onnx --targets onnxjson --task multilabel --mean 127.5 --std 127.5 --out build")
    assert done.returncode == 0, done.stderr
    (result,) = extended("verify build --json").json["results"]
    assert (result["status"], result["runtime"]) == ("pass", "ONNX's reference evaluator")

    pixels = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(extended.folder / "cat.png")
    x = (pixels.transpose(2, 0, 1)[None] / 127.5 - 1).astype("f")
    logits = onnxruntime.InferenceSession(extended.folder / "model.onnx").run(None, {"x": x})[0][0]
    (image,) = extended("run build cat.png --json").json
    scores = [label["score"] for label in image["labels"]]
    assert scores == pytest.approx(sorted(1 / (1 + np.exp(-logits)), reverse=True)[:3], abs=1e-4)

    assert extended("convert build/model.onnxjson --targets onnx --out back").returncode == 0


def test_the_runtime_finds_a_faulty_layer(extended):
    net = classifier()
    next(node for node in net.nodes if node.op_type == "Relu").op_type = "Abs"
    net.save(extended.folder / "theirs.onnx")
    (result,) = extended("verify model.onnx theirs.onnx --runtime evaluator --json").json["results"]
    assert (result["status"], result["divergence"]["tensor"]) == ("fail", "relu1")
