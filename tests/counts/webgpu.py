"""Parity and placement on WebGPU for each build in a folder: python -m tests.counts.webgpu FOLDER"""

import sys
from pathlib import Path

from tests.support import cli

if __name__ == "__main__":
    statuses = []
    for manifest in sorted(Path(sys.argv[1]).glob("*/manifest.json")):
        done = cli("verify", manifest.parent, "--device", "webgpu", "--software-adapter", "--require-gpu", "--json")
        statuses.append(done.returncode)
        rows = [
            line
            for line in done.stderr.splitlines()
            if not line.startswith("Checking") and "does not run in" not in line
        ]
        errors = [output["error"] for result in done.json.get("results", []) for output in result["outputs"]]
        print(manifest.parent.name, f"pass, {max(errors):.1e}" if done.returncode == 0 else rows, flush=True)
    sys.exit(max(statuses))
