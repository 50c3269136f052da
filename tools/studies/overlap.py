"""results/overlap.*: idle wakeups and rates when notifiers overlap, measured and simulated."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from sim.base.files import read_text, write_atomically
from sim.base.text import number, roughly
from sim.notify.timed.run import run_workload
from sim.report.summary import grouped
from sim.scenario import load
from sim.server import Cluster
from sim.server.backends import look
from sim.server.calibrate.timing import pgbench
from tools.studies import markdown, parser_of

IDLE = 100
CLIENTS = (1, 2, 4, 8, 16)
#: The builds to whose counts the scheduler has one parameter fitted.
FITTED = ("pg18", "pg19-landed")
LOOPS = {"NOTIFY": "NOTIFY jobs;", "LISTEN and UNLISTEN": "LISTEN c;\nUNLISTEN c;"}
_MANY_CLIENTS = (1, 2, 4, 8, 32)


class Point(NamedTuple):
    protocol: str
    loop: str  # one of LOOPS, or else one beside idle listeners: "flush" or "no flush"
    payload: int
    clients: int

    def sql(self) -> str:
        notify = f"NOTIFY c, '{'x' * self.payload}';"
        flush = f"BEGIN;\nINSERT INTO stand_in DEFAULT VALUES;\n{notify}\nCOMMIT;"
        return (LOOPS | {"no flush": notify, "flush": flush})[self.loop]


class Figures(NamedTuple):
    per_s: float
    wakeups: float  # of one listener, in 1,000 commits


Rows = list[tuple[Point, Figures]]


def measure(protocol: str, bin_dir: Path) -> Iterator[tuple[Point, Figures]]:
    """One second of each point."""
    with Cluster(bin_dir) as cluster:
        cluster.start({"max_connections": IDLE + 60})
        for loop, clients in product(LOOPS, _MANY_CLIENTS) if protocol == "pg18" else ():
            point = Point(protocol, loop, 0, clients)
            yield point, Figures(pgbench(cluster, point.sql(), clients), 0)
        listeners = [cluster.connect() for _ in range(IDLE)]
        for index, each in enumerate(listeners):
            each.execute(f"LISTEN idle_{index}")

        def sleeps() -> float:
            return median(seen.sleeps for e in listeners if (seen := look(e.info.backend_pid)))

        for keys in product(("no flush", "flush"), (100, 1000), CLIENTS):
            point, before = Point(protocol, *keys), sleeps()
            rate = pgbench(cluster, point.sql(), point.clients)
            yield point, Figures(rate, 1000 * (sleeps() - before) / rate)


def simulate(point: Point) -> Figures:
    beside = point.loop not in LOOPS
    rare = point.loop == "no flush" and point.clients > 1
    commits = 160 if beside and point.protocol == "pg18" else 8000 if rare else 1600
    sessions = {
        "idle": {"count": IDLE * beside, "setup": "LISTEN idle_:client_id"},
        "n": {
            "count": point.clients,
            "transactions": commits // point.clients,
            "loop": point.sql(),
        },
    }
    (scenario,) = load(
        {"sessions": sessions, "sensitivity": False}, protocols=[point.protocol]
    ).points
    totals = run_workload(scenario, scenario.protocols[0], traces=False)["totals"]
    return Figures(totals["transactions_per_s"], 1000 * totals["wakeups"] / IDLE / commits)


def close(simulated: float, measured: float) -> bool:
    """Within 40%, or within 1 in 1,000 commits where wakeups are rarer than that."""
    return abs(simulated - measured) <= (1 if measured < 1 else 0.4 * measured)


def read(path: Path) -> Rows:
    lines = list(csv.reader(read_text(path).splitlines()))[1:] if path.exists() else []
    return [
        (Point(name, loop, int(size), int(count)), Figures(float(rate), float(wakeups)))
        for name, loop, size, count, rate, wakeups in lines
    ]


def write(path: Path, rows: Iterable[tuple[Point, Figures]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*Point._fields, *Figures._fields])
    writer.writerows([*point, round(each.per_s), round(each.wakeups, 2)] for point, each in rows)
    write_atomically(path, text.getvalue())


def page(rows: Rows) -> str:
    real = {p: [each for _, each in own] for p, own in grouped(rows, lambda row: row[0]).items()}
    model = {point: simulate(point) for point in real}
    means = {
        p: fmean(each.wakeups for each in own) for p, own in real.items() if p.loop not in LOOPS
    }
    met = {point: close(model[point].wakeups, mean) for point, mean in means.items()}

    def score(points: Sequence[Point]) -> str:
        return f"{sum(met[each] for each in points)} of {len(points)}"

    def cell(point: Point) -> str:
        seen = [round(each.wakeups, 1) for each in real[point]]
        spread = f" ({min(seen):g} to {max(seen):g})" * (max(seen) > min(seen))
        simulated = number(round(model[point].wakeups, 1))
        return f"{number(round(means[point], 1))}{spread} / " + (
            simulated if met[point] else f"**{simulated}**"
        )

    def rates(loop: str) -> list[str]:
        points = (Point("pg18", loop, 0, count) for count in _MANY_CLIENTS)
        pairs = ((fmean(each.per_s for each in real[p]), model[p].per_s) for p in points)
        return [loop, *(" / ".join(map(roughly, pair)) for pair in pairs)]

    held_out = [each for each in means if each.protocol not in FITTED]
    hard = [each for each in held_out if each.loop == "no flush" and each.clients > 1]
    return markdown.page(
        "Overlapping notifiers, on real builds and simulated",
        "python -m tools.studies overlap",
        "A notifier that releases the writer lock wakes the next, and can lose its core before "
        "`SignalBackends`. The next then signals first, and cannot advance the idle listeners. In "
        "a build of `pg19-landed` that read `getrusage` after `PreCommit_Notify` and in "
        "`SignalBackends`, 97% or more of the overtaken notifiers had been preempted in between, "
        "with 4 to 16 notifiers. With a flush the next has to wait for the disk, and almost never "
        "overtakes.",
        f"## Wakeups of each of {IDLE} idle listeners in 1,000 commits",
        "Each cell is measured / simulated. Bold is off by over 40%, or by over 1 where the "
        f"measured figure is below 1. The model is within that at {score(list(means))} points. "
        f"The scheduler's `protected_from_peers` was chosen on {' and '.join(FITTED)}. Of the "
        f"other builds' points it meets {score(held_out)}, and {score(hard)} where notifiers "
        "overlap without a flush.",
        markdown.table(
            ["Build", "Commit", "Bytes", "1 notifier", *map(str, CLIENTS[1:])],
            (
                [f"`{name}`", loop, size, *map(cell, points)]
                for (name, loop, size), points in grouped(means, lambda each: each[:3]).items()
            ),
        ),
        "## Transactions a second on 18, with no other listener",
        "`lock_queue` and `Commit` in the profile are rounded from the fall of the first row. The "
        "profile's client is slower than pgbench, which shows with few clients and with churn.",
        markdown.table(["Loop", "1 client", *map(str, _MANY_CLIENTS[1:])], map(rates, LOOPS)),
        "## Method",
        "Two AMD EPYC cores under Linux 7.3, shared with pgbench, which has a thread for each "
        "client. 18.6 is conda-forge's; `pg19-landed` was built at -O1, and the others at -O0. A "
        "wakeup is a voluntary context switch of the median listener. Each figure is the mean and "
        "range of the runs of 1 s in [overlap.csv](overlap.csv); `--measure PROTOCOL BIN_DIR` "
        "adds one. The model has the profile `linux-2core` for every build, and seed 1.",
    )


def main(argv: list[str]) -> int:
    parser = parser_of("overlap", __doc__)
    parser.add_argument(
        "--measure",
        nargs=2,
        metavar=("PROTOCOL", "BIN_DIR"),
        help="only add a run of each point on this build; the machine should be otherwise idle",
    )
    args = parser.parse_args(argv)
    saved = args.results / "overlap.csv"
    if args.measure:
        write(saved, [*read(saved), *measure(args.measure[0], Path(args.measure[1]))])
    else:
        write_atomically(args.results / "overlap.md", page(read(saved)))
    return 0
