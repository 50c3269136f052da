"""results/logs.md: logs of real servers, imported and replayed, against what their clients saw."""

from __future__ import annotations

import gzip
import tempfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

from sim.api import simulation
from sim.api.importing import import_logs
from sim.base.files import write_atomically
from sim.core.findings import Ranges, spelled
from sim.server import Cluster
from tools.studies import markdown, parser_of
from tools.studies.log_fixture import EVERYTHING, TEXT, TRACE, TRIGGERS, VXID, Shop

Settings = dict[str, object]
_TRACE: Settings = {"trace_notify": "on", "log_min_messages": "debug1"}
_ALL: Settings = {"log_statement": "all"}
_MOD: Settings = {"log_statement": "mod"}
_DURATIONS: Settings = {"log_min_duration_statement": 0}
RECOMMENDED = "%m [%p] %q%u@%d %v %x "


class SetUp(NamedTuple):
    settings: Settings
    prefix: str
    #: The kinds of transaction for which its best guess must be exact. Empty if there are none.
    shows: tuple[str, ...] = ()


_SAMPLED: Settings = {"log_min_duration_sample": 0, "log_statement_sample_rate": 0.5}
_SLOW: Settings = {"log_min_duration_statement": 1, "log_duration": "on"}
COMPLETE = "complete"
SET_UPS = {
    COMPLETE: SetUp(_TRACE | _ALL, RECOMMENDED, (TRACE, TEXT, VXID)),
    "statements": SetUp(_ALL, "%m [%p] ", (TEXT,)),
    "durations, whole seconds": SetUp(_DURATIONS, "%t:%r:%u@%d:[%p]:", (TEXT,)),
    "statements and durations, verbose": SetUp(
        _ALL | _DURATIONS | {"log_error_verbosity": "verbose", "log_timezone": "<+0545>-05:45"},
        "%n|%c|user=%-12u|db=%d|%a|%b|%i|%e|%v|%Q|%% ",
        (TEXT, VXID),
    ),
    "trace": SetUp(_TRACE, RECOMMENDED, (TRACE, VXID, TRIGGERS)),
    "trace and statements": SetUp(_TRACE | _ALL, "%m [%p] %q%u@%d ", (TRACE, TEXT, TRIGGERS)),
    "trace and durations": SetUp(_TRACE | _DURATIONS, RECOMMENDED, (TRACE, TEXT, VXID, TRIGGERS)),
    "trace and writes": SetUp(_TRACE | _MOD, RECOMMENDED, (TRACE, VXID, TRIGGERS)),
    "trace without %v, terse": SetUp(_TRACE | {"log_error_verbosity": "terse"}, "%m [%p] "),
    "cut parameters": SetUp(_ALL | {"log_parameter_max_length": 10}, RECOMMENDED),
    "sampled transactions": SetUp({"log_transaction_sample_rate": 0.5}, RECOMMENDED),
    "sampled statements": SetUp(_SAMPLED, "%m [%p] "),
    "slow statements": SetUp(_SLOW, "%m [%p] "),
}  # fmt: skip


class Figure(NamedTuple):
    real: int
    guess: float
    low: float
    high: float | None

    @property
    def covered(self) -> bool:
        return self.low <= self.real <= (self.real if self.high is None else self.high)


class Compared(NamedTuple):
    figures: dict[str, Figure]
    ranges: Ranges  # of the import


def compare(
    cluster: Cluster, set_up: SetUp, kinds: Collection[str], turns: int, folder: Path, seed: int = 1
) -> Iterator[Compared]:
    """For stderr, csvlog and jsonlog, what clients saw beside the replay. The schema must exist."""
    logs = Path(tempfile.mkdtemp(dir=cluster.directory))
    logs.chmod(0o777)
    cluster.start(
        set_up.settings
        | {"log_line_prefix": set_up.prefix, "log_connections": "on", "log_disconnections": "on"}
        | {"logging_collector": "on", "log_destination": "stderr,csvlog,jsonlog"}
        | {"log_directory": logs, "log_filename": "server.log", "log_file_mode": "0644"}
    )
    shop = Shop(cluster, seed)
    shop.run(turns, kinds)
    shop.close()
    for suffix in ("log", "csv", "json"):
        imported = import_logs(logs / f"server.{suffix}", folder / suffix)
        [run] = simulation.run(
            imported.scenario,
            protocols=[cluster.build.protocol],
            overrides={"sensitivity": False},
            jobs=1,
        ).runs
        ranges, figures = imported.data["ranges"], {}
        for name, real, guess, known in (
            ("notifications", shop.notifications, imported.data["notifications"], ranges),
            ("listeners", shop.listeners, imported.data["listeners"], ranges),
            ("replayed", shop.notifications, run["totals"]["notifications"], run.get("ranges", {})),
            ("deliveries", shop.deliveries, run["totals"]["deliveries"], run.get("ranges", {})),
        ):
            low, high = known.get(name.replace("replayed", "notifications"), (guess, guess))
            figures[name] = Figure(real, guess, low or 0, high)
        yield Compared(figures, ranges)


def example(cluster: Cluster, file: Path) -> None:
    """The guide's log: 20 s from the middle of a server's day, under the settings that it gives."""
    cluster.start({"log_line_prefix": RECOMMENDED, "max_connections": 200})
    shop, random = Shop(cluster), Random(1)
    for number in range(100):
        shop.listen(f"user_{number}")
    workers = [shop.listen("jobs") for _ in range(4)]
    writers = [shop.connect() for _ in range(24)]
    for name, value in _TRACE.items():
        writers[0].execute(f"ALTER SYSTEM SET {name} = {value}".encode())
    writers[0].execute("SELECT pg_reload_conf()")
    time.sleep(0.5)
    start, end = len(cluster.log()), time.monotonic() + 20
    while time.monotonic() < end:
        writer = random.choice(writers)
        with writer.transaction(force_rollback=random.random() < 0.05):
            writer.execute("INSERT INTO jobs DEFAULT VALUES")
            if random.random() < 0.3:
                writer.execute("SELECT pg_notify(%s, 'hello')", [f"user_{random.randrange(100)}"])
        random.choice(workers).execute("SELECT count(*) FROM jobs")
        time.sleep(random.expovariate(20))
    time.sleep(0.1)
    write_atomically(file, gzip.compress(cluster.log()[start:].encode(), mtime=0))


def main(argv: list[str]) -> int:
    parser = parser_of("logs", __doc__)
    parser.add_argument("servers", nargs="+", metavar="BIN_DIR", help="of version 15 or later")
    parser.add_argument("--turns", type=int, default=140, metavar="N")
    parser.add_argument("--example", type=Path, metavar="FILE", help="only make the guide's log")
    args = parser.parse_args(argv)
    rows, sound = [], True
    for server in args.servers:
        with Cluster(server) as cluster, tempfile.TemporaryDirectory() as folder:
            cluster.start()
            Shop(cluster).create()
            if args.example:
                example(cluster, args.example)
                return 0
            for name, set_up in SET_UPS.items():
                kinds = set_up.shows if name == COMPLETE else EVERYTHING
                found = list(compare(cluster, set_up, kinds, args.turns, Path(folder)))
                covered = all(e.covered for each in found for e in each.figures.values())
                sound &= covered and not (name == COMPLETE and any(e.ranges for e in found))
                cells = [_cell(found[0].figures[key]) for key in ("notifications", "deliveries")]
                rows.append([cluster.build.version, name, *cells, "yes" if covered else "NO"])
                print(*rows[-1], sep="; ", flush=True)
    page = markdown.page(
        "Imported logs against real servers",
        "python -m tools.studies logs BIN_DIR...",
        f"Clients take {args.turns} turns on a real server, in two databases: simple and extended "
        "queries, pipelines, errors, savepoints, triggers, EXCEPTION blocks, and listeners that "
        "come and go. The complete log has the trace, all statements, `%v` and `%x`, and its "
        "traffic has no triggers, whose payloads no log shows.",
        "A cell has what the clients counted, then what the stderr log and its replay give. The "
        "last column is for notifications, deliveries and listeners, in all three formats.",
        markdown.table(["Server", "Logging", "Notifications", "Deliveries", "Within range"], rows),
    )
    write_atomically(args.results / "logs.md", page)
    return int(not sound)


def _cell(figure: Figure) -> str:
    exact = figure.low == figure.high
    return f"{figure.real:,}: " + (f"{figure.guess:,}" if exact else spelled([*figure[2:]]))
