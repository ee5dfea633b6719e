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
from zoo._core.files import copy, file_hash, total_size
from zoo._core.records import Progress
from zoo._inference.browser import messages
from zoo._inference.browser.description import describe_model, output_shapes, why_not_in_a_browser
from zoo._inference.browser.packages import WEB_RUNTIMES, WebRuntime, runtime_files
from zoo._inference.opening import open_runner
from zoo._store.build_folder import BuildFolder, is_build_folder
from zoo._store.json_files import write_record
from zoo._store.manifest import EXPECTED, MANIFEST
from zoo._store.staging import staged
from zoo._web.expectations import expectations
from zoo._web.replaying import stored_reference
from zoo._web.site_folder import BUILDS, PAGE_PARTS, RUNTIMES, SITE, SITE_VERSION, earlier_site, remember
from zoo.converters.formats import FORMATS

_AS_IT_IS = ".nojekyll"
"""Without it, GitHub Pages leaves out what starts with an underscore."""
_GITHUB_BYTES = 100 * 2**20


def builds_at(path: Path) -> list[Path]:
    """Return this build folder, or those in this folder."""
    if is_build_folder(path):
        return [path]
    if path.is_file():
        raise ZooError(f"{path} is not a build folder. `zoo convert {path} --targets onnx --out DIR` makes one.")
    inside = (manifest.parent for manifest in sorted(path.glob(f"*/{MANIFEST}")))
    return list(filter(is_build_folder, inside)) or [path]  # Opening it says what is wrong.


def write_site(folders: Sequence[Path], out: Path, overwrite: bool, progress: Progress) -> dict[str, Any]:
    """Write the site of these build folders, and return what it holds. Each is named after its folder."""
    builds = [BuildFolder.open(folder) for folder in {folder.resolve(): folder for folder in folders}.values()]
    written = [*(path.name for path in PAGE_PARTS), SITE, BUILDS, RUNTIMES]
    with staged(out, overwrite) as staging:
        earlier = earlier_site(out, [build.manifest for build in builds])
        staging.protect((build.folder for build in builds), [*written, *earlier.files])
        staging.check([*written, *earlier.files], earlier)
        writer = _Writer(staging.new, progress)
        for build in builds:
            writer.add(build)
        if not writer.artifacts:
            raise ZooError("\n".join(["None of these builds runs in a browser.", *writer.notes]))
        formats = dict.fromkeys(artifact["model"]["format"] for artifact in writer.artifacts)
        runtimes = {WEB_RUNTIMES[name].name: writer.add_runtime(WEB_RUNTIMES[name]) for name in formats}
        for path in PAGE_PARTS:
            copy(path, staging.new / path.name)
        if not (out / _AS_IT_IS).exists():
            (staging.new / _AS_IT_IS).touch()
        site = {"format_version": SITE_VERSION, "made_by": "zoo web", "zoo": version("zoo"), "written": written}
        site |= {"artifacts": writer.artifacts, "runtimes": runtimes}
        (staging.new / SITE).write_text(json.dumps(site), "utf-8")
        size = total_size([staging.new])
        staging.publish(earlier, earlier.files)
    for sha256, source, name in writer.sources:
        for folder in (source, out / BUILDS / name):
            remember(sha256, folder)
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

    def add(self, build: BuildFolder) -> None:
        manifest, wanted_name = build.manifest, build.folder.resolve().name
        targets = [target for target in manifest.artifacts if target in WEB_RUNTIMES]
        if not targets:
            self.notes.append(f"{wanted_name} is left out: it has no ONNX or TFLite file. Add one with --targets onnx.")
            return
        self._progress(f"Adding {wanted_name}")
        folder = self._root / BUILDS / self._free_name(wanted_name)
        added = {
            target: manifest.artifacts[target].model_copy(update={"doubt": build.doubt(target)})
            for target in targets
            if self._add_artifact(build, target, folder)
        }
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
        folder = self._root / RUNTIMES / runtime.name
        shutil.copytree(runtime_files(runtime, self._progress), folder)
        files = {path.name: self._download(path) for path in sorted(folder.iterdir())}
        return {"title": runtime.title, "version": runtime.version, "files": files}

    def _download(self, path: Path) -> dict[str, Any]:
        """Return a Download of engine/types.js."""
        facts = {"size": path.stat().st_size, "sha256": file_hash(path), "crc32": zlib.crc32(path.read_bytes())}
        return {"path": path.relative_to(self._root).as_posix(), **facts}
