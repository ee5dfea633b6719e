"""What the page needs for its preview of a verdict. The limits are the judge's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from zoo._inference.runner import Runner
from zoo._inference.tasks import TASKS
from zoo._store.build_folder import BuildFolder
from zoo._web.replaying import judge_replay
from zoo.validation.diagnosis.distance import relative_error
from zoo.validation.parity.reference import Reference
from zoo.validation.parity.replay import Replay
from zoo.validation.parity.results import OutputResult
from zoo.validation.parity.rules import exact, views


def expectations(
    build: BuildFolder, target: str, native: Runner, reference: Reference
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return the Expected of page/preview.js, and why even the right outputs would not pass, if so.

    The judge is given the source's own outputs. That shows which runs it asks for, and the limit of each output.
    """
    perfect = Replay(native, reference, dict(enumerate(reference.outputs)))
    verdict = judge_replay(build, target, perfect)
    runs = sorted(perfect.runs_asked) or list(range(len(reference.samples)))
    wholes = {output.name: output for output in verdict.outputs if output.part is None}
    sorted_rows = TASKS[verdict.agreement.task].sorted_rows if verdict.agreement else ()
    limits = []
    for index, name in enumerate(reference.signature.output_names):
        whole = wholes.get(name)
        # Rounded detections change places. The judge matches them, and the page compares only their scores.
        if whole and (whole.unit == "relative" or index not in sorted_rows):
            limits.append(_limit(reference, index, runs, whole))
    samples = [
        {
            "run": run,
            "name": reference.samples[run].name,
            "inputs": [
                np.asarray(x, spec.dtype)
                for x, spec in zip(reference.samples[run].inputs, native.signature.inputs, strict=True)
            ],
            "outputs": list(map(np.asarray, reference.outputs[run])),
        }
        for run in runs
    ]
    caveat = None if verdict.status == "pass" else {"status": verdict.status, "message": verdict.cause}
    return {"samples": samples, "limits": limits}, caveat


def _limit(reference: Reference, index: int, runs: list[int], whole: OutputResult) -> dict[str, Any]:
    def tolerance(run: int) -> float:
        theirs = reference.outputs[run][index]
        others = [other[index] for other in reference.jittered.get(run, [])] if whole.unit == "relative" else []
        noises = [relative_error(other, theirs) for other in others if other.shape == theirs.shape]
        return max([whole.tolerance, *(exact.NOISE_FACTOR * noise for noise in noises if np.isfinite(noise))])

    is_exact = whole.unit == "relative" and whole.tolerance <= exact.FP32_TOLERANCE
    slices = [view for view in views.views_of(reference.output(index)) if view.along] if is_exact else []
    return {
        "output": index,
        "name": whole.name,
        "unit": whole.unit,
        "tolerances": list(map(tolerance, runs)),
        "parts": [
            {"name": view.part, "axis": view.along[0], "slices": view.along[1], "slack": view.slack}
            for view in slices
            if view.along
        ],
    }
