import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests import support
from tests.project.files import flowers

FLOWERS = (
    'targets = "onnx"\n[models.flowers]\nsource = "flowers.onnx"\nstd = 255\nlabels = ["daisy", "iris", "poppy"]\n'
)
X = np.ones((1, 16, 16, 3), np.float32)


def rebuilt(folder, **options):
    """Return the names of the builds that were not skipped."""
    said = []
    zoo.build_project(project=folder, jobs=0, progress=said.append, **options)
    return [text.removeprefix("Building ") for text in said if text.startswith("Building ")]


def test_only_what_has_changed_is_built_again(tmp_path):
    (home := tmp_path / "first").mkdir()
    flowers(home)
    (home / "zoo.toml").write_text(FLOWERS + 'data = "labelled"')
    assert rebuilt(home) == ["flowers"] and (home / "artifacts" / "flowers" / "accuracy.json").exists()
    assert rebuilt(home) == rebuilt(shutil.copytree(home, tmp_path / "checked out anew")) == []
    for change in (
        lambda: flowers(home, order=(1, 0, 2)),
        (home / "labelled" / "iris" / "0.png").unlink,
        (home / "artifacts" / "flowers" / "flowers.onnx").unlink,
        (home / "artifacts" / "flowers" / "accuracy.json").unlink,
        lambda: (home / "zoo.toml").write_text(FLOWERS + 'data = "labelled"\nresize = "crop"'),
    ):
        change()
        assert (rebuilt(home), rebuilt(home)) == (["flowers"], [])
    assert rebuilt(home, cache=False) == ["flowers"]


def test_it_goes_on_after_a_failure(tmp_path):
    flowers(tmp_path)
    (tmp_path / "nets.py").write_text("def make():\n    return 1 / 0\n\ndef nothing():\n    pass\n")
    sources = {"gone": "gone.onnx", "raises": "python:nets.py:make", "empty": "python:nets.py:nothing"}
    tables = "".join(f'[models.{name}]\nsource = "{source}"\n' for name, source in sources.items())
    (tmp_path / "zoo.toml").write_text(FLOWERS.replace("[models", f"{tables}[models", 1))
    with pytest.raises(zoo.ZooError, match="3 of 4 builds") as raised:
        rebuilt(tmp_path)
    assert [build.folder.name for build in raised.value.result] == ["flowers"] and raised.value.exit_status == 2
    for cause in ("gone.onnx does not exist", "nets.py, line 2: ZeroDivisionError", "returned None, and not a Keras"):
        assert cause in str(raised.value)


def test_a_function_is_run_again_when_what_it_read_changes(tmp_path, monkeypatch):
    (home := tmp_path / "project").mkdir()
    (home / "zoo.toml").write_text('targets = "onnx"\n[models.own]\nsource = "python:nets.py:make"')
    (home / "nets.py").write_text(
        "import glob, os, keras, numpy, own_settings\n"
        "def make():\n"
        "    scale = own_settings.SCALE * float(numpy.load(max(glob.glob('../gains/*.npy'))))\n"
        "    scale *= int(os.environ.get('OWN_FACTOR', 1)) * (-1 if os.path.exists('negate') else 1)\n"
        "    return keras.Sequential([keras.Input((16, 16, 3)), keras.layers.Rescaling(scale)])\n"
    )
    (home / "own_settings.py").write_text("SCALE = 2")
    (tmp_path / "gains").mkdir()
    for change, expected in (
        (lambda: np.save(tmp_path / "gains" / "1.npy", 1), 2),
        (lambda: (home / "own_settings.py").write_text("SCALE = 3"), 3),
        (lambda: np.save(tmp_path / "gains" / "1.npy", 5), 15),
        (lambda: np.save(tmp_path / "gains" / "2.npy", 7), 21),
        (lambda: monkeypatch.setenv("OWN_FACTOR", "2"), 42),
        ((home / "negate").touch, -42),
    ):
        change()
        assert (rebuilt(home), rebuilt(home)) == (["own"], [])
        (result,) = zoo.load(home / "artifacts" / "own" / "own.onnx").run(X).values()
        assert result.max() == expected
    assert "own_settings" not in sys.modules


def test_folders_that_outlive_their_project_do_not_pass_for_it(tmp_path):
    def removed(out="artifacts"):
        with pytest.raises(zoo.CheckFailed) as raised:
            zoo.report(tmp_path / out, out=tmp_path / "report", against=tmp_path / "v1", overwrite=True)
        changes = raised.value.result["releases"][0]["changes"]
        return [(each["build"], each["target"]) for each in changes if each["state"] == "removed"]

    flowers(tmp_path)
    tables = {name: f'[models.{name}]\nsource = "flowers.onnx"\n' for name in "abc"}
    (tmp_path / "zoo.toml").write_text('targets = "onnx,tflite"\n' + "".join(tables.values()))
    zoo.release(*(build.folder for build in zoo.build_project(project=tmp_path, jobs=0)), out=tmp_path / "v1")
    (tmp_path / "zoo.toml").write_text(f'targets = "onnx,tflite"\n{tables["a"]}targets = "onnx"\n{tables["b"]}')
    rebuilt(tmp_path)
    assert removed() == [("a", "tflite"), ("c", "onnx"), ("c", "tflite")]
    rebuilt(tmp_path, shard="1/2", out=tmp_path / "shard")
    assert removed("shard") == [("a", "tflite"), ("c", "onnx"), ("c", "tflite")]

    good = (tmp_path / "flowers.onnx").read_bytes()
    (tmp_path / "flowers.onnx").write_text("junk")
    with pytest.raises(zoo.ZooError, match="2 of 2"):
        rebuilt(tmp_path)
    for command in (zoo.report, zoo.release):
        with pytest.raises(zoo.ZooError, match="inconclusive"):
            command(tmp_path / "artifacts" / "b", out=tmp_path / command.__name__, overwrite=True)
    (tmp_path / "flowers.onnx").write_bytes(good)
    assert rebuilt(tmp_path) == [] and zoo.report(tmp_path / "artifacts" / "b", out=tmp_path / "again")["passed"]


def test_a_killed_run_leaves_no_earlier_pass_standing(tmp_path):
    flowers(tmp_path)
    shutil.copy(tmp_path / "flowers.onnx", tmp_path / "other.onnx")
    tables = {"a": "flowers", "b": "flowers", "c": "other"}
    text = "".join(f'[models.{name}]\nsource = "{file}.onnx"\n' for name, file in tables.items())
    (tmp_path / "zoo.toml").write_text('targets = "onnx"\n' + text)
    rebuilt(tmp_path)
    flowers(tmp_path, order=(1, 0, 2))

    def as_if_killed(said):
        if said == "Building a":
            shutil.copytree(tmp_path / "artifacts", tmp_path / "killed")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        zoo.build_project(project=tmp_path, jobs=0, progress=as_if_killed)
    for out in ("killed", "artifacts"):
        assert zoo.report(tmp_path / out / "c", out=tmp_path / f"{out}-c")["passed"]
        with pytest.raises(zoo.ZooError, match="inconclusive"):
            zoo.report(tmp_path / out / "b", out=tmp_path / f"{out}-b")


def test_a_slim_definition_takes_its_checkpoint(tmp_path):
    (tmp_path / "nets.py").write_text(
        "import tf_slim as slim\ndef make():\n    return lambda x: {'map': slim.conv2d(x, 2, 1, scope='head')}\n"
    )
    table = 'targets = "onnx"\n[models.own]\nsource = "python:nets.py:make"\nsize = 16\n'
    (tmp_path / "zoo.toml").write_text(table)
    assert not zoo.build_project(project=tmp_path, jobs=0)[0].manifest["weights"]["trained"]
    (tmp_path / "zoo.toml").write_text(table + 'weights = "train"')
    for bias in (1, 4):
        values = {"head/weights": np.ones((1, 1, 3, 2), "f"), "head/biases": np.full(2, bias, "f")}
        support.checkpoint(tmp_path / "train" / "model.ckpt-1", values)
        (build,) = zoo.build_project(project=tmp_path, jobs=0)
        assert build.manifest["weights"]["trained"] and zoo.load(build.folder).run(X)["map"].max() == 3 + bias


@pytest.mark.matrix
def test_a_pytorch_module_and_int8(tmp_path):
    pytest.importorskip("torch")
    flowers(tmp_path)
    (tmp_path / "nets.py").write_text(
        "from torch import nn\ndef make():\n"
        "    return nn.Sequential(nn.Conv2d(3, 32, 5), nn.ReLU(), nn.Conv2d(32, 8, 5))"
    )
    table = 'targets = "onnx"\nstd = 255\n[models.own]\nsource = "python:nets.py:make"\n'
    (tmp_path / "zoo.toml").write_text(table)
    with pytest.raises(zoo.ZooError, match="example = "):
        rebuilt(tmp_path)
    reduced = 'example = [1, 3, 16, 16]\nprecisions = ["fp32", "fp16", "int8"]\ncalibration = "labelled/*/*.png"'
    (tmp_path / "zoo.toml").write_text(table + reduced)
    assert (rebuilt(tmp_path), rebuilt(tmp_path)) == (["own", "own-fp16", "own-int8"], [])


@pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="needs bash")
def test_the_actions_script_reports_after_a_failure_and_fails(tmp_path):
    flowers(tmp_path)
    (tmp_path / "zoo.toml").write_text(FLOWERS + '[models.gone]\nsource = "gone.onnx"')
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(summary := tmp_path / "summary")}
    script = support.ROOT / ".github" / "build-and-report.sh"
    assert subprocess.run(["bash", script], cwd=tmp_path, env=environment, check=False).returncode == 2
    assert summary.read_text().startswith("## zoo: not every model") and "| flowers | pass" in summary.read_text()
