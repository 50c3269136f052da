"""Timing the probes on a real server."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Callable, Sequence

from sim.base.errors import NoVerdict
from sim.scenario import load
from sim.server import Cluster, run_on_server
from sim.server.build import environment
from sim.server.calibrate.probes import Probe
from sim.server.runs.sessions import Sessions
from sim.sql import statement as kinds

_PATIENCE = 120


def time_probes(
    cluster: Cluster, probes: Sequence[Probe], rounds: int, tick: Callable[[], object]
) -> dict[Probe, list[float]]:
    """Transactions a second, once per round, so that a busy spell spoils no probe for good."""
    rates: dict[Probe, list[float]] = {probe: [] for probe in probes}
    for _ in range(rounds):
        listeners = Listeners(cluster, max(probe.idle + probe.clients for probe in probes))
        for probe in sorted(probes, key=lambda probe: (probe.python, probe.idle)):
            if probe.python:
                scenario = load(probe.scenario() | {"warmup": "100ms", "duration": "600ms"})
                rate = probe.rate(run_on_server(scenario.points[0], cluster))
            else:
                listeners.grow_to(probe.idle)
                rate = pgbench(cluster, probe.loop, probe.clients, database=probe.database)
            if not rate:
                raise NoVerdict(f"the server finished no transaction of {probe.name!r}")
            rates[probe].append(rate)
            tick()
    return rates


class Listeners:
    """A freshly started server with room for `most` connections, and idle listeners on it."""

    def __init__(self, cluster: Cluster, most: int) -> None:
        (self._scenario,) = load(Probe("", 1, "NOTIFY c").scenario() | {"duration": "1s"}).points
        self._sessions = Sessions(cluster, self._scenario, most, {})

    def grow_to(self, count: int) -> None:
        for number in range(len(self._sessions.all), count):
            client = self._sessions.connect(f"idle[{number}]", "postgres")
            channel = f"idle_{number}"
            client.execute(kinds.Statement(kinds.LISTEN, f"LISTEN {channel}", channel))


def pgbench(
    cluster: Cluster, script: str, clients: int, seconds: int = 1, database: str = "postgres"
) -> float:
    cluster.prepare([database])
    program = cluster.build.bin_dir / "pgbench"
    env = environment() | ({"LD_LIBRARY_PATH": str(lib)} if (lib := cluster.build.lib_dir) else {})
    options = ["-n", "-f", "-", "-c", str(clients), "-j", str(clients), "-T", str(seconds)]
    try:
        done = subprocess.run(
            [program, *options, cluster.conninfo(database)],
            input=script + "\n", env=env, capture_output=True, text=True,
            timeout=seconds + _PATIENCE,
        )  # fmt: skip
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoVerdict(f"calibration needs pgbench beside the server: {error}") from None
    rates = re.findall(r"^tps = ([0-9.]+)", done.stdout, re.MULTILINE)
    if done.returncode or not rates:
        raise cluster.failure(f"pgbench failed: {done.stderr.strip()[-300:]}")
    return float(rates[-1])
