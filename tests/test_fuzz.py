"""Damaged files give a result or a ZooError, and nothing else. ZOO_FUZZ_ROUNDS makes the run longer."""

import contextlib
import os
import random

import pytest

import zoo
from tests import support
from tests.architectures.test_priors import FORMS
from zoo._release.index import Index
from zoo._store.json_files import read_record
from zoo.architectures.priors import read_priors
from zoo.converters.formats.detection import identify

ROUNDS = int(os.environ.get("ZOO_FUZZ_ROUNDS", 150))


def mutations(content, where=None):
    chance = random.Random(0)
    for _ in range(ROUNDS):
        changed = bytearray(content)
        for _ in range(chance.randint(1, 3)):
            at = chance.choice(where) % len(changed) if where else chance.randrange(len(changed))
            other = (
                chance.randbytes(1)
                if chance.random() < 0.6
                else chance.choice([b"\xff" * 5, b"\x00", b"", b"9" * 12, b"-"])
            )
            changed[at : at + 1] = other
        yield bytes(changed[: chance.randrange(len(changed) + 1)] if chance.random() < 0.1 else changed)


def refusals(read, path, content, where=None):
    count = 0
    for changed in mutations(content, where):
        path.write_bytes(changed)
        count += 1
        with contextlib.suppress(zoo.ZooError):
            read(path)
            count -= 1
    return count


@pytest.mark.parametrize("target", ["pb", "onnx", "mlmodel", "tflite", "openvino"])
def test_format_detection(target, small_build, tmp_path):
    assert refusals(identify, tmp_path / "model", small_build.artifacts[target].read_bytes(), range(12))


@pytest.mark.parametrize("target", sorted({"mlmodel", "mlpackage"} & set(support.TARGETS)))
def test_core_ml(target, tmp_path):
    from tests.nets import classifier

    artifact = support.convert(classifier(channels=2).save(tmp_path / "net.onnx"), target).artifacts[target]
    (file,) = artifact.rglob("*.mlmodel") if artifact.is_dir() else [artifact]
    assert refusals(lambda _: zoo.inspect(artifact), file, file.read_bytes())


@pytest.mark.parametrize("form", ["list 0", "array 2", "array 5", "python 2", "json", "excel"])
def test_priors(form, tmp_path):
    assert refusals(read_priors, tmp_path / "priors", FORMS[form])


def test_release_index(small_build, tmp_path):
    zoo.release(small_build.folder, out=tmp_path / "release")
    path = tmp_path / "release" / "index.json"
    compact = read_record(Index, path).model_dump_json().encode()
    assert refusals(lambda _: zoo.pull(source=path.parent, out=tmp_path / "out"), path, compact)
