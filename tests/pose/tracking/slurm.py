"""Stand-ins for sbatch and scancel. A job is a process group on this machine."""

import os

_SCRIPTS = {
    # dask-jobqueue removes the script as soon as it is submitted.
    "sbatch": 'set -m\nbash -c "$(cat "$1")" >/dev/null 2>&1 </dev/null &\necho $! >>"$(dirname "$0")/jobs"\n'
    'echo "Submitted batch job $!"',
    "scancel": 'kill -- "-$1"',
}


def install(folder, monkeypatch):
    """Return a function that lists the jobs submitted so far."""
    folder.mkdir()
    for name, script in _SCRIPTS.items():
        (folder / name).write_text(f"#!/bin/bash\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return lambda: list(map(int, (folder / "jobs").read_text().split()))
