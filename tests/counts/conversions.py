"""Every third-party model to every target, as a Markdown table: python -m tests.counts.conversions [FOLDER]"""

import sys
import tempfile
from pathlib import Path

import zoo
from tests import support
from zoo._core.libraries import silenced
from zoo.validation.parity.results import ParityReport


def models_in(folder):
    return [
        path
        for path in sorted(folder.iterdir())
        if path.suffix not in (".md", ".safetensors", "") or (path / "saved_model.pb").exists()
    ]


def convert_to_all(source, out):
    """Return each target's result, or the reason for its refusal."""
    found = {}
    for targets in ("all", *support.TARGETS):
        if targets in found:
            continue
        try:
            build = support.convert(source, targets, out)
        except zoo.ZooError as error:
            if (build := error.result) is None and targets != "all":
                found[targets] = str(error).partition(":")[0]
        if build:
            found |= {result.target: result for result in ParityReport.model_validate(build.parity).results}
    return found


def main(folder):
    print("| source |", " | ".join(support.TARGETS), "|\n|" + " --- |" * (len(support.TARGETS) + 1))
    reasons = set()
    for path in models_in(folder):
        with tempfile.TemporaryDirectory() as work, silenced():
            row = convert_to_all(path, Path(work))
        reasons |= {cell for cell in row.values() if isinstance(cell, str)}
        cells = [
            "refused"
            if isinstance(r, str)
            else f"{r.worst.error:.2g} {r.worst.unit}".removesuffix(" relative")
            if r.status == "pass"
            else r.status
            for r in map(row.get, support.TARGETS)
        ]
        print(f"| {path.name} |", " | ".join(cells), "|", flush=True)
    print("", *(f"Refused: {reason}." for reason in sorted(reasons)), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else support.SHARED)
