"""`zoo.doctor`: what is installed, and which devices really compute."""

from pathlib import Path
from typing import Any, Unpack

from zoo._core.errors import CheckFailed, ZooError
from zoo._core.options import takes
from zoo._core.records import Progress
from zoo._inference.device_survey import survey
from zoo._inference.runtimes import RUNTIMES
from zoo._options.groups import OverwriteOptions, PathLike


@takes(OverwriteOptions)
def doctor(
    *,
    gpu_report: PathLike | None = None,
    software_adapter: bool = False,
    progress: Progress | None = None,
    **options: Unpack[OverwriteOptions],
) -> dict[str, Any]:
    """Return the machine, the libraries, and for each runtime and device whether a convolution came out right on it.

    `gpu_report` is a folder for a report on two full-size networks, checked and timed on each GPU. It is then part of
    the result. Without a GPU that raises ZooError, and after a failed check CheckFailed, each with the result.
    """
    progress = progress or (lambda _: None)
    found = survey(progress)
    if gpu_report is None:
        return found
    from zoo._api.gpu_report import write_gpu_report
    from zoo.validation.reports import Report

    usable = ("works", "software") if software_adapter else ("works",)
    gpus = [
        {"runtime": each["runtime"], "device": each["device"], "software_adapter": software_adapter}
        for each in found["devices"]
        if each["status"] in usable and each["device"] != "cpu" and "onnx" in RUNTIMES[each["runtime"]].formats
    ]
    if not gpus:
        raise ZooError("No GPU works here, so there is nothing to report. The table says what to install.", found)
    out = Path(gpu_report).expanduser()
    found["gpu_report"] = write_gpu_report(gpus, out, options["overwrite"], progress)
    if not found["gpu_report"]["passed"]:
        error = CheckFailed if Report.model_validate(found["gpu_report"]).has_failure else ZooError
        raise error(f"Not everything passed on the GPU. Please send us the folder {out}.", found)
    return found
