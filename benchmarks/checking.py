"""The time of `check` beside that of another checkout, in turns.

    git worktree add ../released 994cf0f
    python benchmarks/checking.py ../released

The machine should be idle. Exits 1 if a situation's verdicts differ, or a ratio is over its limit.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from sim.base.text import grid

PLUGIN = "patient --plugin examples/patient.py"
#: Each with the most that it may take, as a multiple of the other's time.
CHECKS = {
    "pg19": 1.3,
    "pg19 --engine machine": 1.3,
    f"{PLUGIN} --engine machine": 2.0,
    f"{PLUGIN} --situation steady --situation joining": 2.0,
}
#: The usual one, and one whose advice takes the longest search.
WORKERS = (
    "worker",
    "worker:start=listen,reconnect=nothing,fetch=one,wake=clear-after,notify=after-commit,"
    "pool=transaction,heartbeat=false",
)
WORKER_SECONDS = 30


def timed(checkout: Path, arguments: str) -> tuple[float, dict[str, dict[str, str]]]:
    command = [sys.executable, "-m", "sim", "check", *arguments.split(), "--json"]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    before = perf_counter()
    ran = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, check=False)
    seconds = perf_counter() - before
    checks = json.loads(ran.stdout)["checks"]
    return seconds, {each["situation"]: each["properties"] for each in checks}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    checkouts = parser.parse_args().other.resolve(), Path(__file__).resolve().parents[1]
    rows, passed = [], True
    for arguments, limit in CHECKS.items():
        (old_s, old), (new_s, new) = (timed(each, arguments) for each in checkouts)
        agree = all(new[situation] == verdicts for situation, verdicts in old.items())
        passed &= agree and new_s <= limit * old_s
        figures = (f"{each:.2f}" for each in (old_s, new_s, new_s / old_s, limit))
        rows.append([arguments, *figures, "agree" if agree else "DIFFER"])
    for spec in WORKERS:
        seconds, _ = timed(checkouts[1], spec)
        passed &= seconds < WORKER_SECONDS
        rows.append([spec, "", f"{seconds:.2f}", "", f"{WORKER_SECONDS} s", ""])
    headings = ["check", "seconds there", "here", "ratio", "limit", "verdicts"]
    print(*grid(headings, rows, {0}), sep="\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
