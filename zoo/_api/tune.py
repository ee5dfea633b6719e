"""`zoo.tune`."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, Unpack

from zoo._api.convert import convert
from zoo._build.loss_limit import LossLimit
from zoo._core.errors import Inconclusive, ZooError
from zoo._core.libraries import quiet
from zoo._core.machine import this_machine
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._options.groups import LossOptions, PathLike, TuneOptions
from zoo._pose.calibration_frames import video_calibration
from zoo._quantize.calibration import Calibration
from zoo._store.build_folder import BuildFolder
from zoo._store.tuned_choice import add_tuning, check_tuning_replaceable
from zoo._tuning.search import open_doubts, search


@takes(TuneOptions)
def tune(folder: PathLike, *, progress: Progress | None = None, **options: Unpack[TuneOptions]) -> dict[str, Any]:
    """Try each runtime, device, precision and thread count, and record the fastest for `load` and `zoo run`.

    With `calibration` images, int8 is tried too. With labelled `data`, what loses more than `max_loss` against fp32
    is dropped. Returns this machine's entry of tuning.json. An artifact that its build found inconclusive is dropped
    too, unless it passes on those images, and ZooError is then raised with that entry as its `result`.
    """
    progress = progress or (lambda _: None)
    build = BuildFolder.open(Path(folder).expanduser())
    if not options["overwrite"]:
        check_tuning_replaceable(build.folder)
    calibration = video_calibration(options) or Calibration.parse(options)
    limit = LossLimit.parse(options, options["bit_depth"])
    if build.expected() is None:
        raise ZooError(f"{build.folder} was built without parity, so nothing can be checked. Build it again.")
    on_labels: Any = {name: options.get(name) for name in LossOptions.__annotations__}
    make_variant = functools.partial(convert, overwrite=options["overwrite"], progress=progress, **on_labels)
    with quiet(), calibration.files_for(build.manifest.signature, progress) as images:
        for note in images.notes:
            progress(note)
        tuned = search(build, images, limit, make_variant, progress)
    add_tuning(build.folder, {this_machine().key: tuned}, options["overwrite"])
    document = tuned.model_dump(mode="json")
    if doubts := open_doubts(build, tuned.trials):
        raise Inconclusive("\n".join([f"Inconclusive in {build.folder}, and so not chosen:", *doubts]), document)
    return document
