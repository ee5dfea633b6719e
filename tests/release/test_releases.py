import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import zoo
from tests import support


@pytest.fixture(scope="module")
def released(small_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    zoo.release(small_build.folder, out=folder, licence="CC0")
    return folder


@pytest.fixture
def server(released, tmp_path, cache):
    with support.serving(shutil.copytree(released, tmp_path / "served")) as running:
        running.folder = tmp_path / "served"
        yield running


def edit_index(folder, change):
    index = json.loads((folder / "index.json").read_text())
    change(index)
    (folder / "index.json").write_text(json.dumps(index))


def test_assets_are_flat_summed_and_reproducible(released, small_build, tmp_path):
    sums = dict(line.split()[::-1] for line in (released / "SHA256SUMS").read_text().splitlines())
    assert sums == {
        f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in released.iterdir() if f.name != "SHA256SUMS"
    }
    zoo.release(
        shutil.copytree(small_build.folder, tmp_path / "copy", copy_function=shutil.copy),
        out=tmp_path / "again",
        licence="CC0",
    )
    assert (tmp_path / "again" / "SHA256SUMS").read_text() == (released / "SHA256SUMS").read_text()
    assert (
        small_build.folder.parent.name not in (released / "index.json").read_text()
        and "CC0" in (released / "small.md").read_text()
    )


def test_what_is_not_released(small_build, tmp_path):
    changed = shutil.copytree(small_build.folder, tmp_path / "changed")
    (changed / "small.bin").write_bytes(b"other")
    unchecked = support.convert(small_build.artifacts["onnx"], "onnx", tmp_path / "unchecked", parity=False).folder
    untrained = zoo.build("squeezenet", "onnx", size=64, classes=4, out=tmp_path / "untrained", jobs=0).folder
    for folder, message in ((changed, "has changed"), (unchecked, "skipped"), (untrained, "--allow-untrained")):
        with pytest.raises(zoo.ZooError, match=message):
            zoo.release(folder, out=tmp_path / "release")
    assert not (tmp_path / "release").exists()
    assert zoo.release(untrained, out=tmp_path / "release", allow_untrained=True)["builds"][0]["name"] == "squeezenet"


def test_pull_through_faults_then_offline(server, small_build, images, tmp_path):
    server.faults = {"index.json": [302], "small.expected.npz": [503, "drop"]}
    (build,) = zoo.pull(source=server.url, out=tmp_path / "out")
    assert any("Range" in headers for _, headers in server.log) and list(build.artifacts) == support.TARGETS
    for target, path in build.artifacts.items():
        assert zoo.load(path).predict(images) == zoo.load(small_build.artifacts[target]).predict(images)
    assert support.statuses(zoo.verify(build.folder)) == {"pass"}
    server.shutdown()
    server.server_close()
    assert zoo.pull("Small", source=server.url, out=tmp_path / "offline")[0].manifest == build.manifest


def test_pulling_and_running_onnx_needs_no_other_framework(server, images, tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_RELEASE", server.url)
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'onnx', 'coremltools', 'scipy'])); import zoo; "
        f"(b,) = zoo.pull(targets='best'); zoo.verify(b.folder); "
        f"zoo.load(b.folder).predict({str(images)!r}); print(*b.artifacts)"
    )
    if sys.platform == "darwin":
        script = script.replace("best", "onnx")
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "onnx\n"


def test_two_processes_share_the_cache(server, tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda n: support.cli("pull", "--from", server.url, "--out", tmp_path / n), "ab")
    assert [done.returncode for done in runs] == [0, 0]
    assert sum(path.endswith("small.onnx") for path, _ in server.log) == 1


@pytest.mark.parametrize(
    ("source", "variable", "path"),
    [
        ("github:lab/mice@v1.0", "GITHUB_SERVER_URL", "/lab/mice/releases/download/v1.0/index.json"),
        ("hf:lab/mice", "HF_ENDPOINT", "/lab/mice/resolve/main/index.json"),
    ],
)
def test_hosted_sources(source, variable, path, server, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, server.url)
    assert list(zoo.pull("small", source=source, targets="tflite", out=tmp_path / "out")[0].artifacts) == ["tflite"]
    assert server.log[0][0] == path


def escaping_archive(server):
    with tarfile.open(path := server.folder / "small.savedmodel.tar.gz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("small_savedmodel/../../../../escaped"), io.BytesIO())
    facts = {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "size": path.stat().st_size}
    edit_index(server.folder, lambda index: index["builds"][0]["assets"]["savedmodel"].update(facts))


@pytest.mark.parametrize(
    ("spoil", "status", "message"),
    [
        (lambda s: s.faults.update({"small.onnx": ["flip"]}), 1, "checksum"),
        (lambda s: (s.folder / "small.pb").unlink(), 2, "404"),
        (lambda s: edit_index(s.folder, lambda index: index.update(format_version=2)), 2, "Upgrade zoo"),
        (lambda s: edit_index(s.folder, lambda index: index["builds"][0].update(name="../escaped")), 2, "outside"),
        (
            lambda s: edit_index(s.folder, lambda i: i["builds"][0]["assets"]["pb"].update(name="..\\escaped")),
            2,
            "outside",
        ),
        (lambda s: (s.folder / "index.json").write_text("<html>"), 2, "not valid JSON"),
        (escaping_archive, 2, "outside its folder"),
    ],
)
def test_a_bad_release_leaves_nothing(spoil, status, message, server, tmp_path):
    spoil(server)
    with pytest.raises(zoo.ZooError, match=message) as error:
        zoo.pull(source=server.url, out=tmp_path / "out")
    assert error.value.exit_status == status and not (tmp_path / "out").exists()
    assert not [*tmp_path.rglob("escaped"), *tmp_path.rglob("*.part")]


def test_a_build_is_released_under_a_name_and_listed_without_its_assets(small_build, tmp_path, cache):
    zoo.release(small_build.folder, out=tmp_path / "release", name="mice-v2")
    with support.serving(tmp_path / "release") as server:
        listing = support.cli("pull", "--list", "--from", server.url).stdout
        assert "mice-v2" in listing and "onnx (" in listing and [path for path, _ in server.log] == ["/index.json"]
        (pulled,) = zoo.pull("mice-v2", source=server.url, targets="onnx", out=tmp_path / "pulled")
    readme = (pulled.folder / "README.md").read_text()
    assert "## small.onnx" in readme and "tflite" not in readme


@pytest.mark.parametrize(("name", "message"), [("../mice", "as in _mice"), (["a", "b"], "one --name for each")])
def test_a_name_that_cannot_be_used(name, message, small_build, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.release(small_build.folder, out=tmp_path / "release", name=name)
