import json
import shutil

import pytest

import zoo
from tests.nets import classifier

QUICK = {"processes": 2, "seconds": 0.05}


def saved(path):
    return {key: value for key, value in json.loads(path.read_text()).items() if key != "own_sha256"}


def test_out_replaces_only_the_same_artifacts_timings(tmp_path, monkeypatch):
    for day, channels in (("monday", 8), ("tuesday", 16)):
        (tmp_path / day).mkdir()
        classifier(channels=channels).save(tmp_path / day / "net.onnx")
    out = tmp_path / "timings.json"
    monkeypatch.chdir(tmp_path / "monday")
    first = zoo.bench("net.onnx", out=out, **QUICK)
    monkeypatch.chdir(tmp_path / "tuesday")
    with pytest.raises(zoo.ZooError, match=r"timings of net.onnx in timings.json"):
        zoo.bench("net.onnx", out=out, progress=pytest.fail, **QUICK)
    assert saved(out) == first

    with pytest.raises(zoo.ZooError, match="is the baseline"):
        zoo.bench("net.onnx", against=out, out=out, overwrite=True)

    copy = shutil.copy(tmp_path / "monday" / "net.onnx", tmp_path / "copy.onnx")
    assert zoo.bench(copy, out=out, **QUICK) == saved(out)
    shutil.copy("net.onnx", copy)  # As a new build in the same place.
    assert zoo.bench(copy, out=out, **QUICK) == saved(out)
