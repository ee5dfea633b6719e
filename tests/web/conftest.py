"""These tests need a browser, and the runtimes' packages in $ZOO_WEB_PACKAGES. `.ci/browser` provides both."""

import functools
import http.server
import json
import os
import shutil
import threading

import onnx
import pytest

from tests import support
from tests.nets import classifier
from zoo._core.files import file_hash
from zoo._inference.browser.driving import shared_browser
from zoo._inference.browser.launching import OFF_THE_NETWORK, find_browser
from zoo._inference.runner import NoDevice

LABELS = ["<img src=x onerror=alert(1)>", "</script><b>dog", "mouse & rat", "__proto__", "vole", "shrew"]


def lacking(what):
    if os.environ.get("ZOO_TEST_BROWSER") == "required":
        pytest.fail(what)
    pytest.skip(what)


@pytest.fixture(scope="package")
def packages(tmp_path_factory):
    """With a cache of their own, or `zoo doctor` would start a browser in later tests."""
    if not os.environ.get("ZOO_WEB_PACKAGES"):
        lacking("ZOO_WEB_PACKAGES does not name a folder with the web runtimes' packages: see .ci/browser")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(tmp_path_factory.mktemp("web-cache")))
        yield


@pytest.fixture(scope="package")
def program():
    try:
        found = find_browser()
    except NoDevice as error:
        lacking(str(error))
    if "firefox" in found:
        lacking("these tests need Chromium, Chrome or Edge")
    return found


@pytest.fixture(scope="package")
def headless(packages, program):
    """Held here, it serves every `--runtime browser` of this process."""
    browser = shared_browser()
    yield browser
    browser.close()


@pytest.fixture(scope="package")
def chromium(program):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [*OFF_THE_NETWORK, "--enable-unsafe-webgpu", "--use-fake-device-for-media-stream"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="package")
def host(tmp_path_factory):
    """A plain static server, which sets no special header."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    folder = tmp_path_factory.mktemp("host")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder)) as server:
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="package")
def right(tmp_path_factory):
    folder = tmp_path_factory.mktemp("right")
    (folder / "labels.json").write_text(json.dumps(LABELS))
    options = {"mean": 127.5, "std": 127.5, "labels": folder / "labels.json"}
    return support.convert(classifier().save(folder / "small.onnx"), "onnx,tflite", folder / "right", **options).folder


@pytest.fixture(scope="package")
def faulty(right, tmp_path_factory):
    """The same build, whose ONNX file has a depthwise kernel that is 1% too large, and a manifest that fits it."""
    folder = shutil.copytree(right, tmp_path_factory.mktemp("faulty") / "faulty")
    model = onnx.load(folder / "small.onnx")
    kernel = next(tensor for tensor in model.graph.initializer if list(tensor.dims) == [16, 1, 3, 3])
    kernel.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(kernel) * 1.01, kernel.name))
    onnx.save(model, folder / "small.onnx")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["artifacts"] = {"onnx": manifest["artifacts"]["onnx"] | {"sha256": file_hash(folder / "small.onnx")}}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "parity.json").unlink()
    return folder
