"""The folder that `zoo web` writes, the results that its page saves, and the way from a result back to its build."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from zoo._core.errors import ZooError
from zoo._core.files import cache_folder, file_hash, files_in
from zoo._inference.browser.driving import ENGINE
from zoo._store.build_folder import BuildFolder
from zoo._store.json_files import read_json, read_record
from zoo._store.manifest import EXPECTED, MANIFEST, Manifest
from zoo._store.overwriting import Earlier
from zoo.validation.benchmark.page_results import PageRun

SITE, SITE_VERSION, BUILDS, RUNTIMES = "site.json", 1, "builds", "runtimes"
PAGE_RESULTS = "zoo-browser*.json"
"""What the page names them."""
PAGE_PARTS = (*sorted(Path(__file__).with_name("page").iterdir()), ENGINE)
"""The files and folders of the page, which a site holds under the same names."""
_FIRST_PAGE = Path(__file__).with_name("page_hashes_0.1.json")
"""zoo 0.1 wrote no receipt, so only these hashes show that the page of one of its sites is unchanged."""


def earlier_site(folder: Path, builds: Collection[Manifest]) -> Earlier:
    """Describe the site that this folder holds. `builds` are those of the new site."""
    try:
        site = read_json(folder / SITE)
        names = {str(name) for name in site["written"]} if site["made_by"] == "zoo web" else set()
        downloads = [artifact[key] for artifact in site["artifacts"] for key in ("file", "samples")]
        downloads += [file for runtime in site["runtimes"].values() for file in runtime["files"].values()]
        hashes = {folder / file["path"]: file["sha256"] for file in downloads}
        manifests = {path: read_record(Manifest, path) for path in sorted(folder.glob(f"{BUILDS}/*/{MANIFEST}"))}
    except (ZooError, KeyError, TypeError, AttributeError):
        return Earlier()
    hashes |= {path.with_name(EXPECTED): manifest.expected_sha256 for path, manifest in manifests.items()}
    if site.get("zoo") == "0.1.0":
        hashes |= {folder / name: sha256 for name, sha256 in read_json(_FIRST_PAGE).items()}
    else:
        hashes |= {folder / file.relative_to(p.parent): file_hash(file) for p in PAGE_PARTS for file in files_in(p)}

    def is_unchanged(path: Path) -> bool:
        """Without a receipt."""
        files = (file for file in files_in(path) if file not in manifests and file != folder / SITE)
        return all(file_hash(file) == hashes.get(file) for file in files)

    losses = (manifest.lost_to_all(builds, f"the build {path.parent.name}") for path, manifest in manifests.items())
    files = {path.name: is_unchanged for path in folder.iterdir() if path.name in names}
    return Earlier(files, next(filter(None, losses), None))


def _places_of(sha256: str) -> Path:
    return cache_folder() / "web" / "published" / sha256


def remember(sha256: str, folder: Path) -> None:
    """Note a build folder that holds this artifact, so that a saved result alone is enough for `zoo report`."""
    place = os.fsencode(folder.resolve())
    with contextlib.suppress(OSError):
        _places_of(sha256).mkdir(parents=True, exist_ok=True)
        (_places_of(sha256) / hashlib.sha256(place).hexdigest()[:16]).write_bytes(place)


def builds_of(run: PageRun, named: Sequence[Path]) -> Iterator[BuildFolder]:
    """Yield each whole build of that very artifact and those very expected outputs, in `named` or remembered."""
    folders = [manifest.parent for folder in named for manifest in sorted(folder.rglob(MANIFEST))]
    remembered = [Path(os.fsdecode(note.read_bytes())) for note in _places_of(run.sha256).glob("*")]
    # The original comes before a site's copy, which does not say where its source lies.
    for folder in [*folders, *sorted(remembered, key=lambda place: (place.parent.parent / SITE).exists())]:
        with contextlib.suppress(ZooError, OSError):
            build = BuildFolder.open(folder)
            artifact = build.manifest.artifacts.get(run.target)
            hashes = artifact and (artifact.sha256, build.manifest.expected_sha256)
            if hashes == (run.sha256, run.expected_sha256) and not build.damage(run.target) and build.expected():
                yield build
