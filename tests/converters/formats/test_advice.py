"""What is not a model gets advice that works when it is followed."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import zoo
from tests import support
from tests.nets import classifier
from zoo.architectures.checkpoint_files import find_checkpoint
from zoo.converters.formats.detection import identify

VALUES = {"conv/weights": np.ones((1, 1, 3, 4), np.float32)}


def refusal(call, *arguments, **options):
    with pytest.raises(zoo.ZooError) as error:
        call(*arguments, **options)
    return str(error.value)


def follow(advice, folder):
    """Run the command that it gives, and return the path that it says to name."""
    command, name = re.search(r"Unpack it with: (.*)\nThen name (.*?)( \(weights.*)?$", advice).group(1, 2)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": path})
    return folder / name


@pytest.mark.parametrize("form", ["gztar", "tar", "xztar", "zip"])
def test_a_packed_saved_model(form, small_build, tmp_path):
    saved = small_build.artifacts["savedmodel"]
    archive = shutil.make_archive(tmp_path / "my model", form, saved.parent, saved.name)
    advice = refusal(zoo.convert, archive, "onnx", out=tmp_path / "out")
    assert advice == refusal(zoo.inspect, archive) == refusal(zoo.verify, archive, saved) == refusal(zoo.load, archive)
    assert identify(follow(advice, tmp_path))[0].name == "savedmodel"


@pytest.mark.parametrize("form", ["gztar", "zip"])
def test_a_packed_checkpoint(form, tmp_path):
    support.checkpoint(tmp_path / "run" / "model.ckpt-7", VALUES)
    archive = shutil.make_archive(tmp_path / "run", form, tmp_path, "run")
    advice = refusal(zoo.build, "hourglass", "onnx", weights=archive, out=tmp_path / "out")
    assert find_checkpoint(follow(advice, tmp_path)) == tmp_path / "unpacked_run" / "run" / "model.ckpt-7"


@pytest.mark.skipif(not shutil.which("gzip"), reason="needs gzip")
def test_a_compressed_file(tmp_path):
    packed = gzip.compress(classifier().proto().SerializeToString())
    (tmp_path / "net.onnx.gz").write_bytes(packed)
    kind, path = identify(follow(refusal(identify, tmp_path / "net.onnx.gz"), tmp_path))
    assert (kind.name, path) == ("onnx", tmp_path / "net.onnx")


def test_an_archive_that_is_cut_short(small_build, tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "all", "gztar", small_build.folder)
    archive.write_bytes(archive.read_bytes()[:3000])
    assert "truncated or damaged" in refusal(identify, archive)


def test_weights_given_as_a_model(tmp_path):
    prefix = support.checkpoint(tmp_path / "model.ckpt", VALUES)
    np.savez(tmp_path / "weights.npz", **VALUES)
    save_file(VALUES, tmp_path / "weights.safetensors")
    for path in (prefix, *tmp_path.iterdir()):
        assert f"zoo build MODEL --weights {path} " in refusal(identify, path)
    assert f"{prefix} (weights, for" in refusal(identify, tmp_path)


def test_a_folder_that_holds_the_weights(tmp_path):
    (tmp_path / "run" / "best").mkdir(parents=True)
    save_file(VALUES, file := tmp_path / "run" / "best" / "model.safetensors")
    advice = refusal(zoo.build, "hourglass", "onnx", weights=tmp_path / "run", out=tmp_path / "out")
    assert f"Name what it holds: {file}" in advice


def test_what_is_no_checkpoint_is_not_sent_back_to_weights(tmp_path):
    (tmp_path / "model.ckpt").write_text("Dear colleague, here are the weights.")
    advice = refusal(zoo.build, "hourglass", "onnx", weights=tmp_path / "model.ckpt", out=tmp_path / "out")
    assert "is not a frozen" in advice and "zoo build" not in advice


def test_the_variables_of_a_saved_model(small_build, tmp_path):
    saved = shutil.copytree(small_build.artifacts["savedmodel"], tmp_path / "saved")
    support.checkpoint(saved / "variables" / "variables", VALUES)
    for path in (saved / "variables", saved / "variables" / "variables.index"):
        assert refusal(identify, path).endswith(f"Name its folder: {saved}")
