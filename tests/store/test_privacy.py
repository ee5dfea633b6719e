"""What is published names no folder of the machine, and holds nothing of the user's own samples."""

import os
import shutil
import tarfile

import onnx
import pytest

import zoo
from tests import support
from tests.nets import classifier


def published_bytes(folder):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        yield path.name, path.read_bytes()
        if path.name.endswith(".tar.gz"):
            with tarfile.open(path) as archive:
                yield from ((each.name, archive.extractfile(each).read()) for each in archive if each.isfile())


@pytest.fixture(scope="module")
def private(images, tmp_path_factory):
    """Two builds of one model, whose samples differ."""
    folder = tmp_path_factory.mktemp("secret-study")
    source, builds = classifier().save(folder / "model.onnx"), []
    for number, chosen in enumerate(("image[0-3].png", "image[4-7].png")):
        (samples := folder / f"secret-ward{number}").mkdir()
        for image in images.glob(chosen):
            shutil.copy(image, samples / f"secret-patient-{image.name}")
        options = {"mean": 127.5, "std": 127.5, "samples": samples}
        builds.append(support.convert(source, "onnx,mlmodel,savedmodel", folder / str(number) / "model", **options))
    zoo.bench(builds[0].folder, runtime="onnxruntime", processes=2, seconds=0.02)
    return [build.folder for build in builds]


def site(build, out):
    if not os.environ.get("ZOO_WEB_PACKAGES"):
        pytest.skip("ZOO_WEB_PACKAGES is not set: see .ci/browser")
    zoo.web(build, out=out)


@pytest.mark.parametrize("publish", [zoo.release, zoo.report, site], ids=["release", "report", "site"])
def test_no_name_of_a_folder_or_a_sample_is_published(publish, private, tmp_path):
    assert b"secret-" in (private[0] / "parity.json").read_bytes() + (private[0] / "manifest.json").read_bytes()
    publish(private[0], out=tmp_path)
    assert [name for name, content in published_bytes(tmp_path) if b"secret-" in content] == []


def test_a_release_shows_no_output_on_the_users_samples(private, tmp_path):
    first, second = (zoo.release(build, out=tmp_path / str(n))["builds"][0] for n, build in enumerate(private))
    assert first["expected"] == second["expected"]
    assert [result["preview"] for result in first["parity"]["results"]] == [None] * 3


def test_a_report_of_a_failure_names_no_sample(private, tmp_path):
    net = classifier()
    net.constants[0].raw_data = (2 * onnx.numpy_helper.to_array(net.constants[0])).tobytes()
    samples, wrong = private[0].parent.parent / "secret-ward0", net.save(tmp_path / "wrong.onnx")
    with pytest.raises(zoo.CheckFailed, match="secret-patient") as failure:
        zoo.verify(private[0] / "model.onnx", wrong, samples=samples)
    with pytest.raises(zoo.CheckFailed):
        zoo.report(failure.value.result, out=tmp_path / "report")
    assert [name for name, content in published_bytes(tmp_path / "report") if b"secret-" in content] == []


def test_a_report_made_in_the_root_folder_names_no_folder(private, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.anchor)
    zoo.report(private[0], out=tmp_path)
    assert [name for name, content in published_bytes(tmp_path) if b"secret-" in content] == []
