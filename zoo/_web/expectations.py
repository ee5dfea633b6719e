"""What the judge hands the page: bounds within which it would pass the outputs. The page knows none of its rules."""

from __future__ import annotations

from typing import Any

import numpy as np

from zoo._inference.runner import Runner
from zoo._store.build_folder import BuildFolder
from zoo._web.replaying import judge_replay
from zoo.validation.parity.reference import Reference
from zoo.validation.parity.replay import Replay
from zoo.validation.parity.results import OutputResult
from zoo.validation.parity.rules import exact, gate, parts


def expectations(
    build: BuildFolder, target: str, native: Runner, reference: Reference
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return the Expected of page/preview.js, and why even the right outputs would not pass, if so.

    The judge is given the source's own outputs. That shows which runs it asks for, and the limit of each output.
    """
    perfect = Replay(native, reference, dict(enumerate(reference.outputs)))
    verdict = judge_replay(build, target, perfect)
    numbers = sorted(perfect.runs_asked) or list(range(len(reference.runs)))
    asked = reference.only([reference.runs[number] for number in numbers].__contains__)
    wholes = {output.name: output for output in verdict.outputs if output.part is None}
    is_recorded = build.manifest.artifacts[target].expected_error is not None
    names = reference.signature.output_names
    limits = [_limit(asked, index, wholes.get(name), is_recorded) | {"name": name} for index, name in enumerate(names)]
    bounds = [[] if limit["rms"] else exact.bounds(asked, index) for index, limit in enumerate(limits)]
    samples = [
        {
            "run": number,
            "name": run.sample.name,
            "inputs": [
                np.asarray(x, spec.dtype) for x, spec in zip(run.sample.inputs, native.signature.inputs, strict=True)
            ],
            "outputs": list(map(np.asarray, run.outputs)),
            "bounds": [each[position] if each else None for each in bounds],
        }
        for position, (number, run) in enumerate(zip(numbers, asked.runs, strict=True))
    ]
    caveat = None if verdict.status == "pass" else {"status": verdict.status, "message": verdict.cause}
    return {"samples": samples, "limits": limits}, caveat


def _limit(reference: Reference, index: int, whole: OutputResult | None, is_recorded: bool) -> dict[str, Any]:
    """Where the judge does more than take an rms error, as in pairing detections, only equal outputs are sure."""
    is_exact = whole is not None and whole.unit != "rms"
    if whole is None or is_exact or not is_recorded or reference.coverage.ranks_rows:
        is_integer = parts.holds_integers(reference.output(index))
        return {"rms": None, "sureWithin": None, "canFail": is_exact and not is_integer}
    # An output that ignores its input can be within the limit too, and is at least this far off.
    sure = min(whole.tolerance, 0.9 * gate.response(reference, reference.output(index)) or whole.tolerance)
    return {"rms": whole.tolerance, "sureWithin": sure, "canFail": True}
