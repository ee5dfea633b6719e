import argparse
import sys
import tempfile
from pathlib import Path

from tests.counts import mutations
from tests.counts.mutations.campaign import main
from zoo._core.libraries import usable_cores

if __name__ == "__main__":
    parser = argparse.ArgumentParser(f"python -m {mutations.__name__}", description=mutations.__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="keeps what is prepared, and SEED/results.json")
    parser.add_argument("--seed", type=int, default=0, help="decides every fault")
    parser.add_argument("--faults", type=int, default=420, metavar="N", help="about how many to plant")
    parser.add_argument("--prepare", action="store_true", help="plant, ask the oracle and make the pairs; judge none")
    parser.add_argument("--workers", type=int, default=usable_cores(), metavar="N", help="for judging")
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="PATTERN", help="ids or kinds, as 'zoo-*'; writes SEED/rerun.json"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(given.folder or temporary).absolute()
        sys.exit(0 if main(work, given.seed, given.faults, given.only, given.workers, given.prepare) else 1)
