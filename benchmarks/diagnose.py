"""What `diagnose` costs a server that runs flat out, as a share of its throughput.

    python benchmarks/diagnose.py BIN_DIR

Spells with and without it take turns under one pgbench. The machine should be otherwise idle.
Exits 1 if the loss is over the target by more than its noise.
"""

from __future__ import annotations

import argparse
import sys
import time

from sim.engine.stats import interval
from sim.live.watch import watch
from sim.server import Cluster
from tools.applications.running import APPLICATIONS, running

TARGET = 0.02


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin_dir")
    parser.add_argument("--workload", choices=("chat", "signals", "writer lock"), default="chat")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", type=int, default=10, help="of each spell")
    args = parser.parse_args()
    losses, shares = [], []
    with Cluster(args.bin_dir) as cluster, running(cluster, APPLICATIONS[args.workload]) as load:

        def commits() -> int:
            [(xid,)] = load.admin.execute("SELECT pg_snapshot_xmax(pg_current_snapshot())::text")
            return int(xid)

        load.offer(None, 3600)
        time.sleep(1)
        for _ in range(args.rounds):
            before = commits()
            time.sleep(args.seconds)
            alone = (commits() - before) / args.seconds
            seen = watch(load.conninfo, args.seconds, lambda: None)
            first, last = seen.snapshots[0], seen.snapshots[-1]
            losses.append(1 - (last.xid - first.xid) / seen.seconds / alone)
            if seen.host:
                ours = seen.own_backends & first.usage.keys() & last.usage.keys()
                cpu = sum(last.usage[pid].cpu - first.usage[pid].cpu for pid in ours)
                shares.append((cpu + last.own_cpu - first.own_cpu) / seen.seconds / seen.host.cores)
    loss = interval(losses)
    print(
        "loss {mean:.1%}, between {low:.1%} and {high:.1%}".format(**loss), f"target {TARGET:.0%}"
    )
    if shares:
        print(f"its own CPU time: {sum(shares) / len(shares):.1%} of the cores")
    return int(loss["low"] > TARGET)


if __name__ == "__main__":
    sys.exit(main())
