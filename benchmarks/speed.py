"""Commits per wall second under pg18: simulated, beside a real server and another checkout.

    python benchmarks/speed.py BIN_DIR OTHER_CHECKOUT

The three take turns, so that all meet the same noise. The monitor is on, as always, and the
simulator's time is that of one seed, with its setup and drain. Exits 1 below a target; the first
is against 994cf0f. The machine should be otherwise idle.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

from sim.server import Cluster
from sim.server.calibrate.timing import Listeners, pgbench

ROOT = Path(__file__).resolve().parent.parent
#: For a process of its own, and in terms that every release has.
SIMULATE = """
import sys, time
from sim.notify.timed.run import run_workload
from sim.scenario import load

notifiers, idle, commits = map(int, sys.argv[1:4])
sessions = {
    "idle": {"count": idle, "setup": "LISTEN idle_:client_id"},
    "notifiers": {"count": notifiers, "transactions": commits // notifiers, "loop": sys.argv[4]},
}
(scenario,) = load({"sessions": sessions, "sensitivity": False}, protocols=["pg18"]).points
start = time.perf_counter()
totals = run_workload(scenario, scenario.protocols[0])["totals"]
print(commits / (time.perf_counter() - start))
assert totals["wakeups"] > idle * commits / 2, "the simulator did less than a server would"
"""


class Work(NamedTuple):
    notifiers: int
    idle: int
    commits: int
    sql: str
    against: str
    target: float


WORK = (
    Work(8, 100, 1200, "SELECT pg_notify('c', repeat('x', 1000));", "other", 3),
    Work(1, 1000, 400, "NOTIFY c;", "server", 10),
)


def simulated(checkout: Path, work: Work) -> float:
    command = [sys.executable, "-c", SIMULATE, *map(str, work[:4])]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return float(subprocess.check_output(command, cwd=checkout, env=environment))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin_dir", help="the programs of PostgreSQL 18 or older")
    parser.add_argument("other", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    missed = False
    with Cluster(args.bin_dir) as cluster:
        if cluster.build.protocol != "pg18":
            parser.error("this server wakes no idle listener")
        for work in WORK:
            Listeners(cluster, work.idle + work.notifiers).grow_to(work.idle)
            rounds = [
                {
                    "server": pgbench(cluster, work.sql, work.notifiers, seconds=2),
                    "other": simulated(args.other.resolve(), work),
                    "ours": simulated(ROOT, work),
                }
                for _ in range(args.rounds)
            ]
            rates = {name: median(each[name] for each in rounds) for name in rounds[0]}
            ratio = rates["ours"] / rates[work.against]
            missed |= ratio < work.target
            print(
                f"{work.notifiers} beside {work.idle:,} idle:",
                *(f"{name} {rate:.0f}/s," for name, rate in rates.items()),
                f"{ratio:.1f}x the {work.against}, target {work.target:g}x",
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
