"""Time against simulated work, and memory against duration and listeners.

    python benchmarks/scaling.py

Each run has a process of its own, so that the peak of its memory is its own. Exits 1 if a
target is missed.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
from time import process_time
from typing import NamedTuple

MIB = 1 << 20


class Cost(NamedTuple):
    seconds: float
    memory: int
    wakeups: int


def measure_here(idle: int, duration: str) -> Cost:
    from sim.notify.timed import run_workload
    from sim.scenario import load

    sessions = {
        "idle": {"count": idle, "setup": "LISTEN idle_:client_id"},
        "workers": {"count": 4, "setup": "LISTEN jobs"},
        "writers": {"count": 2, "loop": "SELECT pg_notify('jobs', repeat('x', 200))"},
    }
    (scenario,) = load({"duration": duration, "sessions": sessions}, protocols=["pg18"]).points
    start = process_time()
    wakeups = run_workload(scenario, scenario.protocols[0])["totals"]["wakeups"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(process_time() - start, peak * (1 if sys.platform == "darwin" else 1024), wakeups)


def measure(idle: int, duration: str) -> Cost:
    output = subprocess.check_output([sys.executable, __file__, str(idle), duration])
    cost = Cost(*json.loads(output))
    print(
        f"{idle:6,} idle {duration:>4}: {cost.wakeups:9,} wakeups, {cost.seconds:5.1f} s, "
        f"{cost.seconds / cost.wakeups * 1e6:4.1f} us each, {cost.memory / MIB:4.0f} MiB",
        flush=True,
    )
    return cost


def main() -> int:
    short, long = measure(100, "1s"), measure(100, "10s")
    crowd = measure(10_000, "5s")
    per_wakeup = (long.seconds / long.wakeups) / (short.seconds / short.wakeups)
    targets = (
        ("time per wakeup at ten times the duration", per_wakeup, 1.3, "x"),
        ("memory at ten times the duration", long.memory / short.memory, 1.3, "x"),
        ("memory with 10,000 listeners", crowd.memory / MIB, 1024, " MiB"),
    )
    for name, value, limit, unit in targets:
        print(f"{name}: {value:.2f}{unit}, target at most {limit:g}{unit}")
    return int(any(value > limit for _, value, limit, _ in targets))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(measure_here(int(sys.argv[1]), sys.argv[2])))
    else:
        sys.exit(main())
