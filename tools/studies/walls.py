"""results/walls.md: the wall that `capacity` predicts, against the one that a real 18 has.

pgbench offers the load on the real server. Run it on an otherwise idle machine, after `calibrate`.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import threading
import time
from math import sqrt
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from sim.api.capacity import capacity
from sim.base.files import write_atomically
from sim.base.text import roughly
from sim.notify.timed.capacity.search import PRECISION
from sim.server import Cluster
from sim.server.build import environment
from tools.studies import markdown

TARGET = 0.3
_P99 = 0.1  # seconds
_THREADS = 1


class Workload(NamedTuple):
    loop: str
    clients: int
    idle: int = 0
    read_ms: float = 0  # a listener's pause after each notification


WORKLOADS = {
    "signals": Workload("NOTIFY c;", clients=4, idle=200),
    "the writer lock": Workload(
        "BEGIN;\nINSERT INTO stand_in DEFAULT VALUES;\nNOTIFY c;\nCOMMIT;", clients=8
    ),
    "a slow listener": Workload("NOTIFY c;", clients=2, read_ms=2),
}


def scenario(workload: Workload, profile: str) -> dict[str, Any]:
    sessions: dict[str, Any] = {
        "writers": {"count": workload.clients, "rate": "100/s", "loop": workload.loop}
    }
    if workload.idle:
        sessions["idle"] = {"count": workload.idle, "setup": "LISTEN idle_:client_id"}
    if workload.read_ms:
        sessions["slow"] = {"setup": "LISTEN c", "read_time": f"{workload.read_ms}ms"}
    return {"profile": profile, "duration": "1s", "client_threads": _THREADS, "sessions": sessions}


class SlowListener(threading.Thread):
    def __init__(self, cluster: Cluster, pause: float) -> None:
        super().__init__(daemon=True)
        self.connection = cluster.connect()
        self.connection.execute("LISTEN c")
        self.pause, self.read, self.ending = pause, 0, False

    def run(self) -> None:
        while not self.ending:
            for _ in self.connection.notifies(timeout=0.02):
                self.read += 1
                time.sleep(0 if self.ending else self.pause)


def carried(cluster: Cluster, workload: Workload, rate: float, seconds: int) -> bool:
    slow = SlowListener(cluster, workload.read_ms / 1000) if workload.read_ms else None
    if slow:
        slow.start()
    options = ["-n", "-f", "-", "-c", workload.clients, "-j", _THREADS, "-T", seconds, "-R", rate]
    library = cluster.build.lib_dir
    done = subprocess.run(
        [cluster.build.bin_dir / "pgbench", *map(str, options), cluster.conninfo()],
        input=workload.loop + "\n", capture_output=True, text=True, timeout=seconds + 120,
        env=environment() | ({"LD_LIBRARY_PATH": str(library)} if library else {}),
    )  # fmt: skip
    sent = re.search(r"actually processed: (\d+)", done.stdout)
    lag = re.search(r"schedule lag: avg ([\d.]+)", done.stdout)
    if done.returncode or not (sent and lag):
        raise cluster.failure(f"pgbench failed: {done.stderr.strip()[-300:]}")
    # A backlog that gains 3% of what comes in is, on average, 1.5% of the run behind.
    keeps_up = float(lag[1]) / 1000 < 0.015 * seconds
    if slow:
        time.sleep(_P99)
        keeps_up &= slow.read >= int(sent[1])
        slow.ending = True
        slow.join()
        cluster.disconnect(slow.connection)
    return keeps_up


def real_wall(cluster: Cluster, workload: Workload, seconds: int) -> float:
    """The search knows nothing of the prediction."""
    cluster.start({"max_connections": workload.idle + workload.clients + 20})
    cluster.prepare()
    for number in range(workload.idle):
        cluster.connect().execute(f"LISTEN idle_{number}".encode())
    low, high = 100.0, 25_600.0
    while high > low * PRECISION:
        rate = round(sqrt(low * high))
        low, high = (rate, high) if carried(cluster, workload, rate, seconds) else (low, rate)
    return low


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m tools.studies walls", description=__doc__)
    parser.add_argument("server", metavar="BIN_DIR", help="of PostgreSQL 18")
    parser.add_argument("profile", help="what `notifysim calibrate` made of it on this machine")
    parser.add_argument("--seconds", type=int, default=3, metavar="N", help="of each real run")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="real searches of each")
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR")
    args = parser.parse_args(argv)
    walls: dict[str, list[float]] = {name: [] for name in WORKLOADS}
    with Cluster(args.server) as cluster:
        for _ in range(args.rounds):
            for name, workload in WORKLOADS.items():
                walls[name].append(real_wall(cluster, workload, args.seconds))
                print(f"{name}: really {walls[name][-1]:,.0f} txn/s", flush=True)
        version, protocol = cluster.build.version, cluster.build.protocol
    rows = []
    for name, workload in WORKLOADS.items():
        found = capacity(scenario(workload, args.profile), protocols=[protocol], remedies=False)
        [entry] = found.data["capacities"]
        predicted = entry["transactions_per_s"]
        rows.append(
            {"limit": name, **workload._asdict(), "real": walls[name], "predicted": predicted}
            | {"error": round(predicted / median(walls[name]) - 1, 3)}
            | {"bottleneck": entry["bottleneck"], "profile": entry["profile"]}
        )
        print(f"{name}: predicted {predicted:,.0f} txn/s, {rows[-1]['error']:+.0%}", flush=True)
    data = {"format": 1, "server": version, "seconds": args.seconds, "rows": rows}
    write_atomically(args.results / "walls.json", json.dumps(data, indent=1) + "\n")
    write_atomically(args.results / "walls.md", page(data))
    return int(any(abs(row["error"]) > TARGET for row in rows))


def page(data: dict[str, Any]) -> str:
    rows, profile = data["rows"], data["rows"][0]["profile"]
    table = [
        [
            row["limit"],
            f"{roughly(median(row['real']))} ({', '.join(map(roughly, row['real']))})",
            roughly(row["predicted"]),
            f"{row['error']:+.0%}" + " (missed)" * (abs(row["error"]) > TARGET),
            row["bottleneck"]["sentence"],
        ]
        for row in rows
    ]
    signals, lock, slow = WORKLOADS.values()
    return markdown.page(
        "Predicted capacity against a real server's",
        "python -m tools.studies walls BIN_DIR PROFILE",
        f"PostgreSQL {data['server']} and its clients share {profile['cores']} cores. The profile "
        "is what `notifysim calibrate` made on the same machine; none of these walls was fitted, "
        f"though calibration times like statements in closed loops. The target is {TARGET:.0%}.",
        markdown.table(
            [
                "Limited by",
                "Real txn/s: median (each search)",
                "Predicted",
                "Error",
                "The model's cause",
            ],
            table,
        ),
        "## Method",
        f"For signals, {signals.clients} clients notify beside {signals.idle} idle listeners. For "
        f"the writer lock, {lock.clients} clients insert a row and notify in a transaction. The "
        f"slow listener sleeps {slow.read_ms:g} ms after each notification from {slow.clients} "
        "clients.",
        f"`pgbench --rate` offers the load for {data['seconds']} s a run, and the rate is bisected "
        "to 5% between 100 and 25,600 txn/s. A rate is carried if the mean schedule lag stays "
        f"under 1.5% of the run, and the listener has read everything {_P99 * 1000:g} ms after "
        "the end. [walls.json](walls.json) has the numbers.",
    )
