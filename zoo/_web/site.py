"""Writing the site: the page, the builds that a browser can run, and the runtimes that they need."""

from __future__ import annotations

import contextlib
import json
import re
import shutil
import zlib
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from zoo._core.errors import CheckFailed, NotInstalled, ZooError, blamed_on
from zoo._core.files import file_hash, total_size
from zoo._core.records import Progress
from zoo._inference.browser import messages
from zoo._inference.browser.description import describe_model, output_shapes, why_not_in_a_browser
from zoo._inference.browser.packages import WEB_RUNTIMES, WebRuntime, runtime_files
from zoo._inference.browser.serving import PAGE
from zoo._inference.opening import open_runner
from zoo._store.build_folder import BuildFolder
from zoo._store.json_files import write_record
from zoo._store.manifest import EXPECTED, MANIFEST
from zoo._store.staging import staged
from zoo._web import site_folder
from zoo._web.expectations import expectations
from zoo._web.replaying import stored_reference
from zoo.converters.formats import FORMATS

_NOT_OF_THE_SITE = ("driver.html", "driver.js")
_AS_IT_IS = ".nojekyll"
"""Without it, GitHub Pages leaves out what starts with an underscore."""
_GITHUB_BYTES = 100 * 2**20


def write_site(
    builds: Sequence[tuple[str, BuildFolder]], out: Path, overwrite: bool, progress: Progress
) -> dict[str, Any]:
    """Each build comes with the name that it should have, which gets a number if it is taken."""
    page = [path for path in PAGE.iterdir() if path.name not in _NOT_OF_THE_SITE]
    written = [*(path.name for path in page), site_folder.SITE, site_folder.BUILDS, site_folder.RUNTIMES]
    with staged(out, overwrite) as staging:
        earlier = site_folder.earlier_site(out, [build.manifest for _, build in builds], PAGE)
        staging.protect((build.folder for _, build in builds), [*written, *earlier.files])
        staging.check([*written, *earlier.files], earlier)
        writer = _Writer(staging.new, progress)
        for name, build in builds:
            writer.add(name, build)
        if not writer.artifacts:
            raise ZooError("\n".join(["None of these builds runs in a browser.", *writer.notes]))
        formats = dict.fromkeys(artifact["model"]["format"] for artifact in writer.artifacts)
        runtimes = {WEB_RUNTIMES[name].name: writer.add_runtime(WEB_RUNTIMES[name]) for name in formats}
        for path in page:
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, staging.new / path.name)
        if not (out / _AS_IT_IS).exists():
            (staging.new / _AS_IT_IS).touch()
        site = {
            "format_version": site_folder.SITE_VERSION,
            "made_by": "zoo web",
            "zoo": version("zoo"),
            "written": written,
        }
        site |= {"artifacts": writer.artifacts, "runtimes": runtimes}
        (staging.new / site_folder.SITE).write_text(json.dumps(site), "utf-8")
        size = total_size([staging.new])
        staging.publish(earlier, earlier.files)
    for sha256, source, name in writer.sources:
        for folder in (source, out / site_folder.BUILDS / name):
            site_folder.remember(sha256, folder)
    return {
        "folder": str(out),
        "size": size,
        "artifacts": [
            {"model": a["title"], "target": a["model"]["format"], "path": a["file"]["path"], "size": a["file"]["size"]}
            for a in writer.artifacts
        ],
        "runtimes": {runtime["title"]: runtime["version"] for runtime in runtimes.values()},
        "notes": writer.notes,
    }


class _Writer:
    def __init__(self, root: Path, progress: Progress) -> None:
        self._root, self._progress, self._names = root, progress, set[str]()
        self.artifacts: list[dict[str, Any]] = []
        self.notes: list[str] = []
        self.sources: list[tuple[str, Path, str]] = []
        """For each artifact: its SHA-256, its build's own folder, and that build's name in the site."""

    def add(self, wanted_name: str, build: BuildFolder) -> None:
        manifest = build.manifest
        targets = [target for target in manifest.artifacts if target in WEB_RUNTIMES]
        if not targets:
            self.notes.append(f"{wanted_name} is left out: it has no ONNX or TFLite file. Add one with --targets onnx.")
            return
        self._progress(f"Adding {wanted_name}")
        folder = self._root / site_folder.BUILDS / self._free_name(wanted_name)
        added = {target: manifest.artifacts[target] for target in targets if self._add_artifact(build, target, folder)}
        if added:  # A build folder of its own, against which saved outputs can be judged.
            shutil.copyfile(build.folder / EXPECTED, folder / EXPECTED)
            write_record(manifest.without_local_paths().model_copy(update={"artifacts": added}), folder / MANIFEST)

    def _free_name(self, wanted: str) -> str:
        name = stem = re.sub(r"[^\w.-]+", "_", wanted).strip(".")[:80] or "build"
        count = 1
        while name.lower() in self._names:
            count += 1
            name = f"{stem}-{count}"
        self._names.add(name.lower())
        return name

    def _add_artifact(self, build: BuildFolder, target: str, folder: Path) -> bool:
        manifest, artifact = build.manifest, build.manifest.artifacts[target]
        if damage := build.damage(target):
            raise CheckFailed(f"{damage} Build it again, with --overwrite.")
        reference, name = stored_reference(build), f"{folder.name}/{artifact.path}"
        try:
            native = open_runner(build.path(target))
        except NotInstalled as error:
            self.notes.append(f"{name} is left out: {error}")
            return False
        if problem := why_not_in_a_browser(target, native):
            self.notes.append(f"{name} is left out: {problem}.")
            return False
        if artifact.size > _GITHUB_BYTES:
            self.notes.append(f"{name} is over 100 MiB, which GitHub refuses in a push. Publish it from a workflow.")
        expected, caveat = expectations(build, target, native, reference)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(build.path(target), folder / artifact.path)
        samples = folder / f"samples-{target}.bin"
        samples.write_bytes(messages.pack(expected))
        model, flops = describe_model(target, native), None
        if target == "tflite":  # The artifact's own shapes: with the source's, a fault could overrun a buffer.
            for inputs in {tuple(x.shape for x in s.inputs): s.inputs for s in reference.samples}.values():
                with blamed_on(f"{build.path(target)} does not run"):
                    model["outputShapes"] |= output_shapes(inputs, native.run(inputs))
        with contextlib.suppress(ZooError, ImportError):  # An install that only runs models cannot count them.
            flops = FORMATS[target].describe(build.path(target)).flops
        self.sources.append((artifact.sha256, build.folder, folder.name))
        self.artifacts.append(
            {
                "name": name,
                "title": manifest.title,
                "precision": artifact.precision,
                "trained": manifest.weights.trained,
                "licence": manifest.weights.licence,
                "flops": flops,
                "model": model,
                "file": self._download(folder / artifact.path),
                "samples": self._download(samples),
                "expected_sha256": manifest.expected_sha256,
                "caveat": caveat,
            }
        )
        return True

    def add_runtime(self, runtime: WebRuntime) -> dict[str, Any]:
        folder = self._root / site_folder.RUNTIMES / runtime.name
        shutil.copytree(runtime_files(runtime, self._progress), folder)
        files = {path.name: self._download(path) for path in sorted(folder.iterdir())}
        return {"title": runtime.title, "version": runtime.version, "files": files}

    def _download(self, path: Path) -> dict[str, Any]:
        """Return a Download of page/types.js."""
        facts = {"size": path.stat().st_size, "sha256": file_hash(path), "crc32": zlib.crc32(path.read_bytes())}
        return {"path": path.relative_to(self._root).as_posix(), **facts}
