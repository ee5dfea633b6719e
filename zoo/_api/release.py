"""`zoo.release`: builds as flat assets for a GitHub release or any static server."""

from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import ZooError
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._options.groups import PathLike
from zoo._options.per_command import ReleaseOptions
from zoo._release.packing import write_release
from zoo._store.build_folder import BuildFolder


@takes(ReleaseOptions)
def release(
    *builds: PathLike, out: PathLike, progress: Progress | None = None, **options: Unpack[ReleaseOptions]
) -> dict[str, Any]:
    """Write the builds' assets, model cards, index.json and SHA256SUMS in `out`. Return what index.json holds.

    `name` is what `pull` will know the build by, or a name for each build. By default it is the model's.
    With `tuned`, the choices of `tune` go with each build, and so do the variants that were chosen.

    A build that failed parity or a limit on its loss, or has changed, raises CheckFailed. One that is inconclusive, was
    not checked or is untrained raises ZooError.
    """
    if not builds:
        raise ZooError("Name the build folders to release.")
    folders = [BuildFolder.open(path) for path in dict.fromkeys(Path(build).expanduser().resolve() for build in builds)]
    return write_release(folders, Path(out).expanduser(), options, progress or (lambda _: None)).model_dump(mode="json")
