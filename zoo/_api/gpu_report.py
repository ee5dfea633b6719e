"""Both of MARS's networks on each GPU of this machine: parity, placement and time, as a report to send on."""

from __future__ import annotations

import contextlib
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo._api.bench import bench
from zoo._api.build import build
from zoo._api.report import report
from zoo._api.verify import verify
from zoo._core.errors import CheckFailed, Inconclusive, ZooError
from zoo._core.records import Precision, Progress
from zoo._store.overwriting import WouldOverwrite
from zoo.validation.parity.results import ArtifactResult, ParityReport

_NETWORKS: dict[str, dict[str, Any]] = {"multibox": {}, "hourglass": {"stacks": 4}}
_PRECISIONS: tuple[Precision, ...] = ("fp32", "fp16")
_TIMING: dict[str, Any] = {"batch": (1, 8), "processes": 3, "seconds": 2.0}


def write_gpu_report(gpus: Sequence[dict[str, Any]], out: Path, overwrite: bool, progress: Progress) -> dict[str, Any]:
    """Each of `gpus` is options of `verify` and `bench`. The weights are untrained, so nothing is the user's."""
    with tempfile.TemporaryDirectory() as folder:
        results = list(_results(gpus, Path(folder), progress))
        # The folder's name may hold the user's.
        text = json.dumps(results).replace(json.dumps(str(Path(folder, "_")))[1:-2], "")
        text = re.sub(r"hostname=[\w.-]*", "", text)  # CUDA's errors hold it.
    try:
        return report(*json.loads(text), out=out, overwrite=overwrite)
    except WouldOverwrite as error:
        raise WouldOverwrite(error.cause, "--gpu-report") from None
    except (CheckFailed, Inconclusive) as error:
        return dict(error.result)


def _results(gpus: Sequence[dict[str, Any]], work: Path, progress: Progress) -> Iterator[dict[str, Any]]:
    for model, options in _NETWORKS.items():
        for precision in _PRECISIONS:
            folder = work / f"{model}-{precision}"
            with contextlib.suppress(Inconclusive):  # Each device's result will say so.
                build(model, "onnx", precision=precision, out=folder, progress=progress, **options)
            if precision == "fp32":
                yield bench(folder, progress=progress, **_TIMING)
            for gpu in gpus:
                progress(f"Running {model} in {precision} on {gpu['device']}")
                for command, more in ((verify, {}), (bench, _TIMING)):
                    yield _outcome(command, folder, precision, gpu | more | {"require_gpu": True})


def _outcome(
    command: Callable[..., dict[str, Any]], folder: Path, precision: Precision, options: dict[str, Any]
) -> dict[str, Any]:
    """One device's failure is part of the report."""
    try:
        return command(folder, **options)
    except Exception as error:  # ONNX Runtime's errors have no other base.
        if isinstance(error, ZooError) and error.result is not None:
            return dict(error.result)
        facts = {"target": "onnx", "artifact": folder.name, "precision": precision, "device": options["device"]}
        failure = ArtifactResult(status="error", message=str(error)).model_copy(update=facts)
        return ParityReport.of(folder.name, [failure]).model_dump(mode="json")
