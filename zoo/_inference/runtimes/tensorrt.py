"""A session of ONNX Runtime's TensorRT provider, whose engines take minutes to build and are kept in the cache."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import filelock

from zoo._core import machine
from zoo._core.files import cache_folder, content_hash
from zoo._core.records import Array
from zoo._inference.runtimes.onnx_rounding import has_fp16_layers
from zoo.converters.formats.onnx.external import external_files


def _engine_folder(model: Path | bytes, runtime: str) -> Path:
    """The provider knows an engine only by the names in the graph, and would run it for other weights."""
    if isinstance(model, Path):
        content = content_hash([model, *external_files(model)])
    else:
        content = hashlib.sha256(model).hexdigest()
    key = hashlib.sha256(f"{content} {runtime} {machine.gpu_names()}".encode()).hexdigest()
    folder = cache_folder().absolute() / "engines" / key
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class TensorRtSession:
    """The provider writes an engine in place, as it loads or meets a new shape, so processes take turns at those."""

    def __init__(self, model: Path | bytes, runtime: str, create: Callable[[dict[str, str]], Any]) -> None:
        """`runtime` is whatever else decides the graph. `create` takes the provider's options."""
        folder = _engine_folder(model, runtime)
        self._building, self._shapes = filelock.FileLock(f"{folder}.lock"), set[tuple[Any, ...]]()
        options = {
            # It lets every layer compute in fp16, so it is not for a file that only stores its weights so.
            "trt_fp16_enable": str(has_fp16_layers(model)),
            "trt_engine_cache_enable": "True",
            "trt_engine_cache_path": str(folder),
        }
        with self._building:
            self._session = create(options)

    def run(self, outputs: None, feeds: Mapping[str, Array]) -> Any:
        if (shapes := tuple(x.shape for x in feeds.values())) in self._shapes:
            return self._session.run(outputs, feeds)
        with self._building:
            results = self._session.run(outputs, feeds)
        self._shapes.add(shapes)
        return results

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)
