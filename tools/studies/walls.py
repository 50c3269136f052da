"""results/walls.md: the limit that `diagnose` and `capacity` predict, against a real server's.

Run it as root or as the server's user, on an otherwise idle machine.
"""

from __future__ import annotations

import json
import time
from math import sqrt
from typing import NotRequired, TypedDict

import yaml
from psycopg.conninfo import make_conninfo

from sim.api.capacity import capacity
from sim.api.diagnosis import diagnose
from sim.base.files import write_atomically
from sim.base.text import roughly
from sim.server import Cluster
from tools.applications.running import APPLICATIONS, P99, running
from tools.studies import markdown, parser_of

#: The study fails beyond these: of the estimate, of the listeners, and the range as a factor.
ERROR, MISCOUNT, WIDTH = 0.3, 0.25, 2
_PRECISION, _LEAST, _MOST = 1.05, 100, 12_800
_RUN, _WATCH = 3, 30  # seconds
_ROLE = """DO $$BEGIN CREATE ROLE monitor LOGIN IN ROLE pg_monitor;
EXCEPTION WHEN duplicate_object THEN END$$"""


class Row(TypedDict):
    """Rates are those of pgbench: transactions, or jobs, a second."""

    server: str
    real: float
    watched_at: float
    listeners: int
    scenario: str
    estimate: NotRequired[float]
    range: NotRequired[list[float]]
    limit: NotRequired[str]


def measure(cluster: Cluster, name: str, python: str) -> Row:
    """The search for the real limit knows nothing of the prediction."""
    with running(cluster, APPLICATIONS[name], python) as application:
        low, high = float(_LEAST), float(_MOST)
        while high > low * _PRECISION:
            rate = round(sqrt(low * high))
            low, high = (rate, high) if application.carries(rate, _RUN) else (low, rate)
        application.admin.execute(_ROLE)
        application.offer(low // 4, 2 * _WATCH)
        time.sleep(1)
        seen = diagnose(make_conninfo(application.conninfo, user="monitor"), duration=f"{_WATCH}s")
    return Row(
        server=cluster.build.version,
        real=low,
        watched_at=low // 4,
        listeners=seen.data["listeners"],
        scenario=seen.data["scenario"],
    )


def predict(row: Row) -> Row:
    [found] = capacity(yaml.safe_load(row["scenario"]), jobs=1).data["capacities"]
    limit = found["bottleneck"]
    predicted: Row = {
        **row,
        "estimate": round(found["speed"] * row["watched_at"]),
        "range": [round(each * row["watched_at"]) for each in found["speed_range"]],
        "limit": limit.get("cause", limit["resource"]),
    }
    return predicted


def misses(name: str, row: Row) -> list[str]:
    (low, high), real = row["range"], APPLICATIONS[name].listeners
    found = {
        "estimate": abs(row["estimate"] / row["real"] - 1) > ERROR,
        "range": not low <= row["real"] <= high,
        "width": high > WIDTH * low,
        "listeners": abs(row["listeners"] - real) > MISCOUNT * real,
    }
    return [what for what, missed in found.items() if missed]


def main(argv: list[str]) -> int:
    parser = parser_of("walls", __doc__)
    parser.add_argument("server", metavar="BIN_DIR", help="of PostgreSQL 18")
    parser.add_argument("python", help="one that has procrastinate, pgqueuer, asyncpg and psycopg")
    parser.add_argument("--only", action="append", choices=APPLICATIONS, help="keep the others")
    parser.add_argument("--step", choices=("measure", "predict"), help="only this one")
    args = parser.parse_args(argv)
    file, names = args.results / "walls.json", args.only or APPLICATIONS
    rows: dict[str, Row] = json.loads(file.read_text()) if file.exists() else {}

    def keep(name: str, row: Row) -> None:
        rows[name] = row
        write_atomically(file, json.dumps(rows, indent=1) + "\n")
        print(name, {key: each for key, each in row.items() if key != "scenario"}, flush=True)

    if args.step != "predict":
        with Cluster(args.server) as cluster:
            for name in names:
                keep(name, measure(cluster, name, args.python))
    if args.step == "measure":
        return 0
    for name in names:
        keep(name, predict(rows[name]))
    write_atomically(args.results / "walls.md", page(rows))
    return int(any(misses(name, row) for name, row in rows.items()))


def page(rows: dict[str, Row]) -> str:
    table = [
        [
            name,
            roughly(row["real"]),
            f"{roughly(row['estimate'])} ({row['estimate'] / row['real'] - 1:+.0%})",
            " to ".join(map(roughly, row["range"])),
            f"{row['range'][1] / row['range'][0]:.1f}",
            f"{row['listeners']} of {APPLICATIONS[name].listeners}",
            row["limit"],
        ]
        for name, row in rows.items()
    ]
    headings = ["Workload", "Real limit", "Estimate", "Range", "Width", "Listeners", "Limit named"]
    return markdown.page(
        "Predicted capacity against a real server's",
        "python -m tools.studies walls BIN_DIR PYTHON",
        f"`diagnose` watched each workload for {_WATCH} s at a quarter of its real limit, on the "
        "server's host, through a role with only `pg_monitor`. `capacity` then ran on its "
        f"scenario, unedited. PostgreSQL {next(iter(rows.values()))['server']} and its clients "
        "share two AMD EPYC cores. Rates are transactions, or jobs, a second.",
        markdown.table(headings, table),
        "These are no blind test. The method was developed on earlier samples of the same "
        "workloads, and three of its constants were fitted to those: how much shorter the writer "
        "lock is held when it is busy, what a job costs beside a poll, and the model's error.",
        "## Method",
        "[tools/applications](../tools/applications/running.py) has the workloads. For signals, 4 "
        "clients notify beside 200 idle listeners. For the writer lock, 8 clients insert a row and "
        "notify. The slow listener sleeps 2 ms after each notification. In the chat application a "
        "trigger notifies one of 60 listening users. procrastinate 3.10 has 6 workers and pgqueuer "
        "1.6 has 4, with their default settings and jobs that do nothing.",
        f"`pgbench --rate` offers the load for {_RUN} s a run, and the rate is bisected once, to "
        "5%. A rate is carried if the mean schedule lag stays under 1.5% of the run, fewer than 3% "
        f"of the jobs are left, and the listeners have read everything {P99 * 1000:g} ms after the "
        "end. On this virtual machine, two searches of one real limit can differ by 45%. "
        "[walls.json](walls.json) has the scenarios.",
    )
