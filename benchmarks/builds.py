"""Patched builds beside their predictions, from one profile that is fitted to the unpatched one.

    python benchmarks/builds.py BASE_BIN_DIR multicast=BIN_DIR state-machine=BIN_DIR ...

Build all alike, from the same base commit. Each round times the calibration's probes on the base
and the two published benchmarks on every build, so that all meet the same noise. No figure in the
table is fitted to. Exits 1 if one misses the target. The machine should be otherwise idle.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from sim.base.executor import local_cores
from sim.base.files import write_atomically
from sim.base.text import grid
from sim.core.registry import resolve
from sim.server import Cluster
from sim.server.calibrate import probes
from sim.server.calibrate.fitting import fit_profile, predict
from sim.server.calibrate.machine import uncalibrated
from sim.server.calibrate.probes import Probe
from sim.server.calibrate.timing import time_probes

TARGET = 0.3
OWN_CHANNEL = "LISTEN channel_:client_id;\nNOTIFY channel_:client_id;"
BENCHMARKS = [
    *(Probe(f"ping-pong, {n} idle", 2, "", idle=n, ping_pong=True, python=True, length=length)
      for n, length in ((0, 400), (100, 150))),
    *(Probe(f"own channel, {n} clients", n, OWN_CHANNEL) for n in (1, 8, 32)),
    Probe("LISTEN and UNLISTEN, 32 clients", 32, probes.CHURN),
]  # fmt: skip
#: Rates by protocol and probe name, one for each round.
Timings = dict[str, dict[str, list[float]]]


def measure(builds: dict[str, str], fitted: list[Probe], rounds: int) -> Timings:
    timings: Timings = {protocol: defaultdict(list) for protocol in builds}
    with ExitStack() as stack:
        clusters = {name: stack.enter_context(Cluster(path)) for name, path in builds.items()}
        for _ in range(rounds):
            for protocol, cluster in clusters.items():
                own = BENCHMARKS + fitted * (protocol == "pg18")
                for probe, rates in time_probes(cluster, own, 1, lambda: None).items():
                    timings[protocol][probe.name] += rates
                cluster.stop()
    return timings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", metavar="BASE_BIN_DIR", help="a build with version 18's queue")
    parser.add_argument("builds", nargs="*", metavar="PROTOCOL=BIN_DIR")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--timings", type=Path, help="a file to keep them in, or to take them from")
    args = parser.parse_args()
    builds = {"pg18": args.base} | dict(each.split("=", 1) for each in args.builds)
    for protocol in builds:
        resolve(protocol)

    stages = probes.stages(local_cores())
    if args.timings and args.timings.exists():
        timings = json.loads(args.timings.read_text())
    else:
        timings = measure(builds, probes.of(stages), args.rounds)
        if args.timings:
            write_atomically(args.timings, json.dumps(timings))
    rates = {probe: median(timings["pg18"][probe.name]) for probe in probes.of(stages)}
    profile = fit_profile(uncalibrated("base", "base"), stages, rates, "pg18")

    rows, errors = [], []
    for protocol in builds:
        for probe in BENCHMARKS:
            real = median(each := timings[protocol][probe.name])
            model = predict(probe, profile, protocol, real)
            errors.append(model / real - 1)
            spread = (max(each) - min(each)) / real
            figures = [f"{real:,.0f}", f"{spread:.0%}", f"{model:,.0f}", f"{errors[-1]:+.0%}"]
            rows.append([protocol, probe.name, *figures])
    headings = ["build", "benchmark", "measured/s", "spread", "predicted/s", "error"]
    print(*grid(headings, rows, {0, 1}), sep="\n")
    missed = sum(abs(each) > TARGET for each in errors)
    print(f"{missed} of {len(errors)} miss by more than {TARGET:.0%}")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
