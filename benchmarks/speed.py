"""Commits per wall second, simulated beside real: one notifier, 1,000 idle listeners, pg18.

    python benchmarks/speed.py BIN_DIR

The two take turns, so that both meet the same noise. The monitor is on, as always, and the
simulator's time includes its setup and drain. Exits 1 below the target.
The machine should be otherwise idle.
"""

from __future__ import annotations

import argparse
import sys
from statistics import median
from time import perf_counter

from sim.notify.timed.run import run_workload
from sim.scenario import load
from sim.server import Cluster
from sim.server.calibrate.timing import Listeners, pgbench

LISTENERS = 1000
COMMITS = 400
TARGET = 3.0


def simulated(protocol: str) -> float:
    sessions = {
        "idle": {"count": LISTENERS, "setup": "LISTEN idle_:client_id"},
        "notifier": {"transactions": COMMITS, "loop": "NOTIFY c"},
    }
    (scenario,) = load({"sessions": sessions}, protocols=[protocol]).points
    start = perf_counter()
    totals = run_workload(scenario, scenario.protocols[0])["totals"]
    seconds = perf_counter() - start
    assert totals["wakeups"] > 0.9 * LISTENERS * COMMITS, "the simulator did less than the server"
    return COMMITS / seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin_dir", help="the programs of PostgreSQL 18 or older")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    ratios = []
    with Cluster(args.bin_dir) as cluster:
        if cluster.build.protocol != "pg18":
            parser.error("this server wakes no idle listener")
        Listeners(cluster, LISTENERS + 1).grow_to(LISTENERS)
        for _ in range(args.rounds):
            real, model = pgbench(cluster, "NOTIFY c;", 1, seconds=3), simulated("pg18")
            ratios.append(model / real)
            print(f"real {real:6.1f}/s  simulated {model:6.1f}/s  {ratios[-1]:.1f}x", flush=True)
    print(f"median {median(ratios):.1f}x, target {TARGET:g}x")
    return int(median(ratios) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
