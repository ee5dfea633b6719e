"""The runtimes' files: fetched once through the user's npm, checked against a pinned checksum, and cached."""

from __future__ import annotations

import base64
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import filelock

from zoo._core.errors import CheckFailed, NotInstalled
from zoo._core.files import cache_folder, content_hash, file_hash, remove
from zoo._core.records import Progress

TARBALLS_KEY = "ZOO_WEB_PACKAGES"
_LICENCES = Path(__file__).with_name("licences")
"""The packages come without theirs."""
_NPM_SECONDS = 600


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    integrity: str
    """The tarball's SHA-512 in base64, as npm lists it."""
    files: Mapping[str, str]
    """By the name that it gets here, each file's path in the package."""

    @property
    def spec(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def tarball(self) -> str:
        """As `npm pack` names it."""
        return f"{self.name.lstrip('@').replace('/', '-')}-{self.version}.tgz"


@dataclass(frozen=True)
class WebRuntime:
    name: str
    title: str
    packages: tuple[Package, ...]

    @property
    def version(self) -> str:
        return self.packages[0].version

    @property
    def folder(self) -> Path:
        return cache_folder() / "web" / f"{self.name}-{self.version}" / "files"

    @property
    def is_cached(self) -> bool:
        checksum = self.folder.with_name("sha256")
        return checksum.is_file() and checksum.read_bytes() == content_hash([self.folder]).encode()


_ONNX_RUNTIME = Package(
    "onnxruntime-web",
    "1.31.1",
    "5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw==",
    # Some servers do not know that .mjs is JavaScript, and a browser then refuses it.
    {
        "cpu-api.js": "dist/ort.wasm.min.mjs",
        "cpu.js": "dist/ort-wasm-simd-threaded.mjs",
        "cpu.wasm": "dist/ort-wasm-simd-threaded.wasm",
        "gpu-api.js": "dist/ort.webgpu.min.mjs",
        "gpu.js": "dist/ort-wasm-simd-threaded.asyncify.mjs",
        "gpu.wasm": "dist/ort-wasm-simd-threaded.asyncify.wasm",
    },
)
_LITERT = Package(
    "@litertjs/core",
    "2.5.3",
    "PlGmbMOq9WitX7FO0jhbdJw9GthatsyuCQXjTt/wJZo0FLaw48q4tz8IwqgqCIkviYGr9OFDL1kCnN4nzWoyJQ==",
    {"api.js": "dist/index.js"}
    | {
        f"{build}{suffix}": f"wasm/litert_wasm_{build}_internal{suffix}"
        for build in ("compat", "threaded", "jspi")
        for suffix in (".js", ".wasm")
    }
    | {f"plain{suffix}": f"wasm/litert_wasm_internal{suffix}" for suffix in (".js", ".wasm")},
)
_LITERT_LOADER = Package(
    "@litertjs/wasm-utils",
    "2.5.3",
    "4fJiw6tBQnIs+0jH/OQ16nYOiSl8/+zZnn5h2ul8aTKHi05sVqZW580Tmk78pC2kT39A9OYBVdFawteZ/sI1kQ==",
    {"wasm-utils.js": "dist/index.js"},
)
WEB_RUNTIMES = {
    "onnx": WebRuntime("onnxruntime-web", "onnxruntime-web", (_ONNX_RUNTIME,)),
    "tflite": WebRuntime("litert", "LiteRT.js", (_LITERT, _LITERT_LOADER)),
}
"""By the format that each runs."""
# A worker has no import map, so this one import gets a path.
_BY_NAME = b'from "@litertjs/wasm-utils";'
_BY_PATH = b'from "./wasm-utils.js"; // Changed by zoo: a path in place of the package\'s name.'


def runtime_files(runtime: WebRuntime, progress: Progress = lambda _: None) -> Path:
    """Return the folder of its files and its licence. A cached one that has changed is fetched anew."""
    entry = runtime.folder.parent
    entry.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(entry / "lock"):
        if runtime.is_cached:
            return runtime.folder
        with tempfile.TemporaryDirectory(dir=entry) as work:
            (files := Path(work, "files")).mkdir()
            for package in runtime.packages:
                _extract(package, _tarball(package, Path(work), progress), files)
            shutil.copyfile(_LICENCES / f"{runtime.name}.txt", files / "LICENSE.txt")
            remove(runtime.folder)
            files.rename(runtime.folder)
        (entry / "sha256").write_bytes(content_hash([runtime.folder]).encode())
    return runtime.folder


def _tarball(package: Package, work: Path, progress: Progress) -> Path:
    if given := os.environ.get(TARBALLS_KEY):
        path = Path(given).expanduser() / package.tarball
        if not path.is_file():
            raise NotInstalled(f"{TARBALLS_KEY} is set, and {path} does not exist. `npm pack {package.spec}` makes it.")
        origin = str(path)
    else:
        progress(f"Downloading {package.spec}")
        _npm_pack(package, work)
        path, origin = work / package.tarball, f"What npm fetched as {package.spec}"
    if file_hash(path, "sha512") != base64.b64decode(package.integrity).hex():
        raise CheckFailed(f"{origin} does not match its pinned checksum, so it was not used. Download it again.")
    return path


def _npm_pack(package: Package, folder: Path) -> None:
    """npm knows the user's registry, proxy and credentials."""
    offline = f"Or run `npm pack {package.spec}` on another machine, and set {TARBALLS_KEY} to that file's folder."
    if (npm := shutil.which("npm")) is None:
        raise NotInstalled(f"zoo fetches {package.name} with npm, which is not installed. Install Node.js. {offline}")
    command = [npm, "pack", package.spec, "--ignore-scripts", "--no-update-notifier", "--fetch-retries=1"]
    command += ["--fetch-retry-mintimeout=1000", "--loglevel=error"]
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=_NPM_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise NotInstalled(f"npm did not fetch {package.spec} in {_NPM_SECONDS} s. Try again. {offline}") from None
    if "EINTEGRITY" in done.stderr and done.returncode:
        raise CheckFailed(f"The download of {package.spec} is damaged: it fails its checksum. Try again. {offline}")
    if done.returncode or not (folder / package.tarball).is_file():
        said = "; ".join(line.removeprefix("npm error").strip() for line in done.stderr.splitlines()[:3])
        raise NotInstalled(f"npm could not fetch {package.spec} ({said}). Check `npm config get registry`. {offline}")


def _extract(package: Package, tarball: Path, folder: Path) -> None:
    names = {f"package/{member}": name for name, member in package.files.items()}
    with tarfile.open(tarball, "r|gz") as archive:
        for member in archive:
            if member.name in names and (file := archive.extractfile(member)):
                name, content = names[member.name], file.read()
                (folder / name).write_bytes(content.replace(_BY_NAME, _BY_PATH) if name == "api.js" else content)
