import json
import shutil

import pytest

import zoo
from tests.nets import classifier

QUICK = {"processes": 2, "seconds": 0.05}


def test_out_replaces_only_the_same_artifacts_timings(tmp_path, monkeypatch):
    for day, batch in (("monday", 1), ("tuesday", 2)):
        (tmp_path / day).mkdir()
        classifier((batch, 3, 24, 32)).save(tmp_path / day / "net.onnx")
    out = tmp_path / "timings.json"
    monkeypatch.chdir(tmp_path / "monday")
    first = zoo.bench("net.onnx", out=out, **QUICK)
    monkeypatch.chdir(tmp_path / "tuesday")
    with pytest.raises(zoo.ZooError, match=r"timings of net.onnx in timings.json"):
        zoo.bench("net.onnx", out=out, progress=pytest.fail, **QUICK)
    assert json.loads(out.read_text()) == first

    copy = shutil.copy(tmp_path / "monday" / "net.onnx", tmp_path / "copy.onnx")
    assert zoo.bench(copy, out=out, **QUICK) == json.loads(out.read_text())
    shutil.copy("net.onnx", copy)  # As a new build in the same place.
    assert zoo.bench(copy, out=out, **QUICK) == json.loads(out.read_text())
