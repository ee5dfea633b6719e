"""No artifact names a folder of the machine that made it or its source."""

import sys

import onnx
import pytest

from tests import support
from tests.nets import classifier
from zoo._core.libraries import library


def assert_no_path(build, folder):
    paths = [str(folder), folder.name, sys.prefix, str(support.ROOT), "site-packages"]
    files = [path for path in build.folder.rglob("*") if path.is_file() and path.parent != build.folder]
    files += [path for path in build.artifacts.values() if path.is_file()]
    assert not [(file.name, path) for file in files for path in paths if path.encode() in file.read_bytes()]


def test_the_stack_traces_of_an_onnx_source(tmp_path):
    proto, trace = classifier().proto(), f'File "{tmp_path}/train.py", line 7'
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.doc_string = trace
        part.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    proto.doc_string = trace
    kept = {"stride": "32", "licence": "AGPL (https://example.org/a/b)", "names": "{0: 'AC/DC', 1: 'in / out / x'}"}
    onnx.helper.set_model_props(proto, kept | {"on": f"trained on {tmp_path}/a.yaml", "at": r"'C:\Users\Jo Doe\b.pt'"})
    onnx.save(proto, tmp_path / "net.onnx")
    build = support.convert(tmp_path / "net.onnx", "all")
    assert_no_path(build, tmp_path)
    written = {entry.key: entry.value for entry in onnx.load(build.artifacts["onnx"]).metadata_props}
    assert written.items() >= (kept | {"on": "trained on a.yaml", "at": "'b.pt'"}).items()


def test_a_keras_source(tmp_path):
    keras = library("keras")
    keras.Sequential([keras.Input((4, 3)), keras.layers.GRU(2)]).save(tmp_path / "net.keras")
    assert_no_path(support.convert(tmp_path / "net.keras", "savedmodel,pb,onnx,tflite"), tmp_path)


@pytest.mark.parametrize("way", ["module", "pt2", "onnx"])
def test_a_pytorch_source_with_branches(way, tmp_path):
    torch = pytest.importorskip("torch")

    class Branching(torch.nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (y,))

    module, example = Branching(3, 2).eval(), torch.ones(1, 3)
    source = module if way == "module" else tmp_path / f"net.{way}"
    if way == "pt2":
        torch.export.save(torch.export.export(module, (example,)), source)
    if way == "onnx":
        torch.onnx.export(module, (example,), source, dynamo=True, verbose=False)
        assert __file__.encode() in source.read_bytes()
    options = {"example": example} if way == "module" else {}
    assert_no_path(support.convert(source, "onnx", tmp_path / "out", parity=False, **options), tmp_path)
