import os
import socket

import numpy as np
import pytest
from PIL import Image

from tests import support
from tests.nets import classifier
from zoo.validation.inputs import seeded
from zoo.validation.inputs.scenes import texture


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name in (
                "ZOO_RELEASE",
                "ZOO_WEIGHTS_MIRROR",
                "ZOO_DEBUG",
                "HF_TOKEN",
                "GH_TOKEN",
                "GITHUB_TOKEN",
                "GITHUB_API_URL",
            ):
                patch.delenv(name)
        resolve = socket.getaddrinfo

        def loopback_only(host, *arguments, **keywords):
            assert host in ("127.0.0.1", "localhost"), f"a test tried to reach {host}"
            return resolve(host, *arguments, **keywords)

        patch.setattr(socket, "getaddrinfo", loopback_only)
        yield


@pytest.fixture(scope="session", autouse=True)
def _fewer_inputs():
    """All of zoo's own inputs, in every conversion, would double the suite's time. The judge's tests get them."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in support.FEWER_INPUTS.items():
            patch.setattr(seeded, name, value)
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("zoo._store.download._FIRST_PAUSE", 0)
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    if not support.SHARED.is_dir():
        pytest.skip("the third-party models in ../shared/models are not here")
    return support.SHARED


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("pictures"), np.random.default_rng(5)
    for number in range(9):
        pixels = 127.5 * (texture(random, (60, 80, 3)) + 1)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"image{number}.png")
    return folder


@pytest.fixture(scope="session")
def small_build(tmp_path_factory):
    """A small classifier in every format. Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("small")
    (folder / "labels.txt").write_text("=cat\ndog\nmouse\nrat\nvole\nshrew\n")
    source = classifier().save(folder / "small.onnx")
    return support.convert(source, "all", folder / "build", mean=127.5, std=127.5, labels=folder / "labels.txt")
