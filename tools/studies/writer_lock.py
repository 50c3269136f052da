"""results/writer-lock.*: what weakening the writer lock gains, predicted and measured."""

from __future__ import annotations

import csv
import io
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from sim.api import simulation
from sim.base.files import read_text, write_atomically
from sim.base.text import number, plural
from sim.scenario import load
from sim.server import Cluster, run_on_server
from tools.studies import markdown, parser_of

Row = dict[str, str]
SCENARIO = "weak-writer-lock"
WRITERS = (1, 8, 32)
LOOPS = {
    "INSERT and NOTIFY": "BEGIN; INSERT INTO jobs DEFAULT VALUES; NOTIFY jobs; COMMIT",
    "NOTIFY alone": "NOTIFY jobs",
}
BUILT = ("pg18", "wal")
REPEATS = 3
PROFILE = "linux-2core"
#: A listener crashes the build of `wal`.
_NO_LISTENER = {"sessions.listener.count": 0}


def _point(loop: str, writers: int) -> dict[str, Any]:
    return {"sessions.writers.loop": LOOPS[loop], "sessions.writers.count": writers}


def measure(bin_dirs: list[Path]) -> list[Row]:
    """The two builds take turns, so that a change in the machine's load hits both."""
    rows = []
    with ExitStack() as stack:
        clusters = [stack.enter_context(Cluster(each)) for each in bin_dirs]
        for _, loop, writers in product(range(REPEATS), LOOPS, WRITERS):
            changes = _point(loop, writers) | _NO_LISTENER | {"warmup": "200ms", "duration": "1s"}
            (scenario,) = load(SCENARIO, overrides=changes).points
            for name, cluster in zip(BUILT, clusters, strict=True):
                rate = run_on_server(scenario, cluster)["totals"]["transactions_per_s"]
                rows.append(
                    {"build": name, "loop": loop, "writers": str(writers), "per_s": f"{rate:.0f}"}
                )
    return rows


def _predict(loop: str, writers: int, **options: Any) -> dict[str, float]:
    # Each writer's share of a fixed number of commits, as the rates differ a hundredfold.
    # Without a flush a convoy on the lock takes a while to form, and a short run flatters many.
    each = 640 // writers if "INSERT" in loop else max(200, 1600 // writers)
    length = {"warmup": 0, "duration": None, "sessions.writers.transactions": each}
    changes = _point(loop, writers) | length | {"replications": 1} | options.pop("changes", {})
    runs = simulation.run(SCENARIO, overrides=changes, jobs=1, **options).runs
    return {one["protocol"]: one["totals"]["transactions_per_s"] for one in runs}


def _predicted_table(loop: str) -> str:
    rates = [_predict(loop, writers) for writers in WRITERS]
    return markdown.table(
        [loop, *(plural(count, "writer") for count in WRITERS)],
        ([f"`{name}`", *(number(each[name]) for each in rates)] for name in rates[0]),
    )


def _measured_section(rows: list[Row]) -> list[str]:
    def rates(*key: object) -> list[int]:
        wanted = tuple(map(str, key))
        return [int(r["per_s"]) for r in rows if (r["build"], r["loop"], r["writers"]) == wanted]

    # With many writers the lock is never free, so one commit takes about one flush.
    flush = round(1e6 / median(rates("pg18", next(iter(LOOPS)), WRITERS[1])))
    changes = _NO_LISTENER | {"profile": PROFILE, "costs.wal_flush": f"{flush}us"}

    def line(loop: str, writers: int) -> list[object]:
        real = [rates(name, loop, writers) for name in BUILT]
        model = _predict(loop, writers, protocols=BUILT, changes=changes)
        return [
            loop,
            writers,
            *(f"{median(each):,.0f} ({min(each):,} to {max(each):,})" for each in real),
            f"{median(real[1]) / median(real[0]):.2f}",
            f"{model['wal'] / model['pg18']:.2f}",
        ]

    return [
        "## Measured on the build of `wal`",
        "Commit 92d9df8626 beside 8ffd9ac3b2, which has the queue code of 18. Both were built with "
        "`-O0`, and ran with `fsync` on, on a Linux virtual machine with two cores that the Python "
        "client shared, with other work at a lower priority. "
        "Nobody listens, since a listener crashes that build under this load. "
        f"Each figure is the median and range of {REPEATS} runs of 1 s "
        "([writer-lock.csv](writer-lock.csv)). To measure again, give this study "
        "`--servers PG18_BIN_DIR WAL_BIN_DIR`.",
        markdown.table(
            ["Transaction", "Writers", "`pg18`", "`wal`", "Ratio, measured", "Ratio, predicted"],
            (line(loop, writers) for loop, writers in product(LOOPS, WRITERS)),
        ),
        f"The predicted ratio is for the profile `{PROFILE}`, whose costs are those of an "
        f"optimized build. One cost is fitted: a WAL flush of {flush} us, from the rate of `pg18` "
        f"with {WRITERS[1]} writers that INSERT. Where the cores limit a build rather than its "
        "flushes, as they do `pg18` with NOTIFY alone, the two ratios are not comparable.",
    ]


def main(argv: list[str]) -> int:
    parser = parser_of("writer-lock", __doc__)
    parser.add_argument(
        "--servers",
        type=Path,
        nargs=2,
        metavar=("PG18_BIN_DIR", "WAL_BIN_DIR"),
        help="only measure these two builds and save the rates, for the next run's page",
    )
    args = parser.parse_args(argv)
    saved = args.results / "writer-lock.csv"
    if args.servers:
        rows, text = measure(args.servers), io.StringIO()
        writer = csv.DictWriter(text, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomically(saved, text.getvalue())
        return 0

    rows = list(csv.DictReader(read_text(saved).splitlines())) if saved.exists() else []
    page = markdown.page(
        "What weakening the writer lock gains",
        "python -m tools.studies results writer-lock",
        "Transactions per second. "
        "[What each design gives up](../docs/findings/writer-lock.md) is another matter.",
        "## Predicted",
        f"From the scenario `{SCENARIO}`: one listener, the profile `m3-max`, and an assumed WAL "
        "flush of 1 ms.",
        *map(_predicted_table, LOOPS),
        *(_measured_section(rows) if rows else ()),
    )
    write_atomically(args.results / "writer-lock.md", page)
    return 0
