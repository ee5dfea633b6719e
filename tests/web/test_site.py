"""`zoo web` without a browser. The runtime is a stand-in package, so these tests need nothing from npm."""

import base64
import dataclasses
import hashlib
import http.client
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from urllib.parse import urlsplit

import pytest

import zoo
from tests import support
from tests.nets import classifier
from zoo._core.files import file_hash
from zoo._inference.browser.packages import WEB_RUNTIMES, Package, runtime_files
from zoo._store.overwriting import RECEIPT


@pytest.fixture
def tarball(tmp_path, cache, monkeypatch):
    path = tmp_path / "packages" / "stand-in-1.0.tgz"
    path.parent.mkdir()
    with tarfile.open(path, "w:gz") as archive:
        member = tarfile.TarInfo("package/dist/a.mjs")
        member.size = 4
        archive.addfile(member, io.BytesIO(b"code"))
    integrity = base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode()
    package = Package("stand-in", "1.0", integrity, {"a.js": "dist/a.mjs"})
    for name, runtime in WEB_RUNTIMES.items():
        monkeypatch.setitem(WEB_RUNTIMES, name, dataclasses.replace(runtime, packages=(package,)))
    monkeypatch.setenv("ZOO_WEB_PACKAGES", str(path.parent))
    return path


def paths_in(site):
    return [artifact["path"] for artifact in site["artifacts"]]


def test_a_site_is_whole_has_licences_and_names_no_local_path(tarball, right, tmp_path):
    twin = shutil.copytree(right, tmp_path / "other" / "right")
    site = zoo.web(right, twin.parent, right, out=tmp_path / "site")
    assert paths_in(site) == [
        f"builds/{name}/small.{kind}" for name in ("right", "right-2") for kind in ("onnx", "tflite")
    ]
    assert "MIT License" in (tmp_path / "site/runtimes/onnxruntime-web/LICENSE.txt").read_text()
    assert "Apache License" in (tmp_path / "site/runtimes/litert/LICENSE.txt").read_text()
    files = [file for file in (tmp_path / "site").rglob("*") if file.is_file()]
    assert [file.name for file in files if os.fsencode(right.parent) in file.read_bytes()] == []
    assert zoo.verify(tmp_path / "site/builds/right-2")["passed"]


def test_it_replaces_only_its_own_files(tarball, right, faulty, tmp_path):
    out = tmp_path / "site"
    zoo.web(right, out=out)
    (out / "CNAME").write_text("mine")
    with pytest.raises(zoo.ZooError, match="part of what would be replaced"):
        zoo.web(out / "builds" / "right", out=out)
    zoo.web(faulty, out=out, overwrite=True)
    assert [path.name for path in (out / "builds").iterdir()] == ["faulty"] and (out / "CNAME").read_text() == "mine"
    (out / "site.json").unlink()
    with pytest.raises(zoo.ZooError, match="is not part of a result of zoo"):
        zoo.web(right, out=out)


def test_a_site_without_a_receipt_is_replaced_only_while_unchanged(tarball, right, tmp_path, monkeypatch):
    """zoo 0.1 wrote none, and its page had other files."""
    out, old_page = tmp_path / "site", tmp_path / "hashes.json"
    zoo.web(right, out=out)
    (out / RECEIPT).unlink()
    zoo.web(right, out=out)
    (out / RECEIPT).unlink()
    shutil.rmtree(out / "engine")
    for name in ("app.js", "answers.js"):
        (out / name).write_text("old")
    page = {file.name: file_hash(file) for file in out.iterdir() if file.suffix in (".js", ".css", ".html")}
    old_page.write_text(json.dumps(page))
    monkeypatch.setattr("zoo._web.site_folder._FIRST_PAGE", old_page)
    site = json.loads((out / "site.json").read_text())
    (out / "site.json").write_text(json.dumps(site | {"zoo": "0.1.0", "written": [*site["written"], "answers.js"]}))
    (out / "answers.js").write_text("edited")
    with pytest.raises(zoo.ZooError, match=r"answers\.js is not as zoo wrote it"):
        zoo.web(right, out=out)
    (out / "answers.js").write_text("old")
    zoo.web(right, out=out)
    assert (out / "engine" / "worker.js").is_file() and not (out / "answers.js").exists()


def test_a_release_is_taken(tarball, right, tmp_path):
    zoo.release(right, out=tmp_path / "release", licence="MIT")
    with support.serving(tmp_path / "release") as server:
        for source in (tmp_path / "release", server.url):
            assert len(zoo.web(source, out=tmp_path / "site")["artifacts"]) == 2


def test_what_cannot_be_checked_is_refused_and_leaves_nothing(tarball, right, tmp_path):
    source, changed = classifier().save(tmp_path / "net.onnx"), shutil.copytree(right, tmp_path / "changed")
    (changed / "small.onnx").write_bytes(source.read_bytes())
    cases = {
        source: "zoo convert",
        tmp_path / "absent": "does not exist",
        changed: "has changed since it was built",
        support.convert(source, "onnx", tmp_path / "unchecked", parity=False).folder: "without --no-parity",
        support.convert(source, "pb", tmp_path / "frozen").folder: "--targets onnx",
    }
    for given, message in cases.items():
        with pytest.raises(zoo.ZooError, match=message):
            zoo.web(given, out=tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_a_runtime_is_checked_cached_and_mended(tarball, monkeypatch):
    runtime, whole = WEB_RUNTIMES["onnx"], tarball.read_bytes()
    tarball.write_bytes(whole + b"!")
    with pytest.raises(zoo.CheckFailed, match="pinned checksum"):
        runtime_files(runtime)
    tarball.write_bytes(whole)
    (runtime_files(runtime) / "a.js").write_text("damaged")
    assert (runtime_files(runtime) / "a.js").read_text() == "code"
    monkeypatch.delenv("ZOO_WEB_PACKAGES")
    monkeypatch.setenv("PATH", "")
    assert runtime_files(runtime).is_dir()
    zoo.clear_cache("web")
    with pytest.raises(zoo.ZooError, match=r"Install Node\.js.*npm pack stand-in@1\.0"):
        runtime_files(runtime)


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_it_comes_from_the_users_own_registry(tarball, tmp_path, monkeypatch):
    monkeypatch.delenv("ZOO_WEB_PACKAGES")
    with support.serving(tarball.parent) as server:
        for name in [name for name in os.environ if name.lower().startswith("npm_config_")]:
            monkeypatch.delenv(name)
        for name, value in (("registry", server.url), ("cache", tmp_path / "npm"), ("userconfig", tmp_path / "npmrc")):
            monkeypatch.setenv(f"npm_config_{name}", str(value))
        with pytest.raises(zoo.ZooError, match=r"npm could not fetch stand-in@1\.0 .*404"):
            runtime_files(WEB_RUNTIMES["onnx"])
        version = {"name": "stand-in", "version": "1.0.0", "dist": {"tarball": f"{server.url}/{tarball.name}"}}
        (tarball.parent / "stand-in").write_text(json.dumps({"name": "stand-in", "versions": {"1.0.0": version}}))
        package = dataclasses.replace(WEB_RUNTIMES["onnx"].packages[0], version="1.0.0")
        assert (runtime_files(dataclasses.replace(WEB_RUNTIMES["onnx"], packages=(package,))) / "a.js").is_file()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_the_server_gives_only_that_folder_to_only_this_machine(packages, faulty, tmp_path):
    out = tmp_path / "site"
    (out / ".git").mkdir(parents=True)
    for secret in (tmp_path / "secret", out / ".git" / "config"):
        secret.write_text("secret")
    (out / "link").symlink_to(tmp_path / "secret")
    command = [*support.ZOO, "web", faulty, "--out", out, "--serve", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(json.loads("".join(iter(lambda: process.stdout.readline() or "}\n", "}\n")) + "}")["url"])

            def get(path, **headers):
                connection = http.client.HTTPConnection(url.netloc)
                connection.request("GET", path, headers=headers)
                return connection.getresponse()

            assert url.hostname == "127.0.0.1" and get("/").getheader("Cross-Origin-Opener-Policy") == "same-origin"
            assert [get(path).status for path in ("/?a=1", "/builds/faulty/small.onnx")] == [200, 200]
            refused = ("/../secret", "/%2e%2e/secret", "/link", "/.git/config", "/builds/", f"/{tmp_path}/secret")
            assert {get(path).status for path in refused} == {404} and get("/", Host="other.test").status == 403
            with pytest.raises(zoo.ZooError, match="Choose another --host or --port"):
                zoo.web(faulty, out=out, serve=True, port=url.port)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
