"""Four stacks of an eight-stack checkpoint, through the command line, beside a user's own validation.py."""

import hashlib
import json

import pytest

import zoo
from tests import support
from tests.conformance import Case


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, case = tmp_path_factory.mktemp("lab"), Case("hourglass_8")
    support.checkpoint(folder / "train" / "model.ckpt-7", case.weights())
    (folder / "validation.py").write_text("raise SystemExit('the wrong module')")
    command = (
        "build",
        "hourglass",
        "--stacks",
        4,
        "--targets",
        "mlmodel,onnx,pb,savedmodel",
        "--weights",
        "train",
        "--out",
        "out",
    )
    done = support.cli(*command, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, case, command, done


@pytest.mark.parametrize("name", ["hourglass.mlmodel", "hourglass.onnx", "hourglass.pb", "hourglass_savedmodel"])
def test_artifact_computes_the_fourth_stack(name, built):
    folder, case, _, _ = built
    predictor = zoo.load(folder / "out" / name)
    assert predictor.info["inputs"] == [{"name": "images", "shape": [None, 256, 256, 3], "dtype": "float32"}]
    assert case.error("heatmaps_3", predictor.run(case.image)["output_heatmaps"]) < 1e-4


def test_what_it_says_and_records(built):
    folder, _, _, done = built
    manifest, parity = (json.loads((folder / "out" / name).read_text()) for name in ("manifest.json", "parity.json"))
    assert "moving averages" in done.stdout and "first 4 of its 8" in done.stdout and "executed" in done.stdout
    assert all(
        line.split()[0] in ("Defining", "Preparing", "Writing", "Running", "Checking")
        for line in done.stderr.splitlines()
    )
    assert manifest["options"] == {"stacks": 4, "parts": 7, "width": 1, "size": [256, 256]} and parity["passed"]
    assert (
        manifest["artifacts"]["onnx"]["sha256"]
        == hashlib.sha256((folder / "out" / "hourglass.onnx").read_bytes()).hexdigest()
    )
    found = zoo.inspect(folder / "out" / "hourglass.onnx")
    assert found["warnings"] == [] and found["operators"]["Transpose"] == 2


def test_an_unchanged_rebuild_comes_from_the_cache(built):
    folder, _, command, _ = built
    done = support.cli(*command[:-1], "again", "--json", cwd=folder)
    assert "from the cache" in done.stderr and "Defining" not in done.stderr
    assert done.json["manifest"] == json.loads((folder / "out" / "manifest.json").read_text())


@pytest.mark.matrix
def test_every_model_passes_parity(tmp_path):
    done = support.cli("build", "--all", "--targets", "all", "--no-cache", "--out", tmp_path, "--json")
    assert done.returncode == 0 and [build["parity"]["passed"] for build in done.json] == [True] * len(
        zoo.list_models()
    )
