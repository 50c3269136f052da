"""results/logs.md: logs of real servers, imported and replayed, against what their clients saw."""

from __future__ import annotations

import argparse
import gzip
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from sim.api import simulation
from sim.api.importing import import_logs
from sim.base.files import write_atomically
from sim.server import Cluster
from tools.studies import markdown
from tools.studies.log_fixture import TEXT, TRACE, VXID, Shop

Settings = dict[str, object]
_TRACE: Settings = {"trace_notify": "on", "log_min_messages": "debug1"}
_ALL: Settings = {"log_statement": "all"}
_DURATIONS: Settings = {"log_min_duration_statement": 0}
RECOMMENDED = "%m [%p] %q%u@%d %v %x "


class SetUp(NamedTuple):
    settings: Settings
    prefix: str
    shows: tuple[str, ...]
    known: bool = True  # the prefix, so that it needs no --prefix


SET_UPS = {
    "statements": SetUp(_ALL, "%m [%p] ", (TEXT,)),
    "durations, whole seconds": SetUp(_DURATIONS, "%t:%r:%u@%d:[%p]:", (TEXT,)),
    "statements and durations, verbose": SetUp(
        _ALL | _DURATIONS | {"log_error_verbosity": "verbose", "log_timezone": "<+0545>-05:45"},
        "%n|%c|%-12u|%10d|%a|%b|%i|%e|%v|%Q|%% ",
        (TEXT, VXID),
        known=False,
    ),
    "trace": SetUp(_TRACE, RECOMMENDED, (TRACE, VXID)),
    "trace and statements": SetUp(_TRACE | _ALL, "%m [%p] %q%u@%d ", (TRACE, TEXT)),
    "trace and durations": SetUp(_TRACE | _DURATIONS, RECOMMENDED, (TRACE, TEXT, VXID)),
    "trace and writes only": SetUp(_TRACE | {"log_statement": "mod"}, RECOMMENDED, (TRACE, VXID)),
}


def compare(cluster: Cluster, set_up: SetUp, turns: int, folder: Path) -> Iterator[dict[str, Any]]:
    """For each of the three formats, the real and the replayed counts. The schema must exist."""
    logs = Path(tempfile.mkdtemp(dir=cluster.directory))
    logs.chmod(0o777)
    cluster.start(
        set_up.settings
        | {"log_line_prefix": set_up.prefix, "log_connections": "on", "log_disconnections": "on"}
        | {"logging_collector": "on", "log_destination": "stderr,csvlog,jsonlog"}
        | {"log_directory": logs, "log_filename": "server.log", "log_file_mode": "0644"}
    )
    shop = Shop(cluster)
    shop.run(turns, set_up.shows)
    shop.close()
    for suffix in ("log", "csv", "json"):
        log = logs / f"server.{suffix}"
        imported = import_logs(log, folder / suffix, prefix=None if set_up.known else set_up.prefix)
        [run] = simulation.run(
            imported.scenario,
            protocols=[cluster.build.protocol],
            overrides={"sensitivity": False},
            jobs=1,
        ).runs
        real = {"notifications": shop.notifications, "deliveries": shop.deliveries}
        if TRACE in set_up.shows:
            real["wakeups"] = imported.data["wakeup_lines"]
        yield {"log": log, "real": real, "replayed": {key: run["totals"][key] for key in real}}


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
    parser = argparse.ArgumentParser("python -m tools.studies logs", description=__doc__)
    parser.add_argument("servers", nargs="+", metavar="BIN_DIR", help="of version 15 or later")
    parser.add_argument("--turns", type=int, default=140, metavar="N")
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR")
    parser.add_argument("--example", type=Path, metavar="FILE", help="only make the guide's log")
    args = parser.parse_args(argv)
    rows, exact = [], True
    for server in args.servers:
        with Cluster(server) as cluster, tempfile.TemporaryDirectory() as folder:
            cluster.start()
            Shop(cluster).create()
            if args.example:
                example(cluster, args.example)
                return 0
            for name, set_up in SET_UPS.items():
                found = list(compare(cluster, set_up, args.turns, Path(folder)))
                cells = [_cell(found, key) for key in ("notifications", "deliveries", "wakeups")]
                exact &= all("exact" in cell for cell in cells[:2])
                rows.append([cluster.build.version, f"`{cluster.build.protocol}`", name, *cells])
                print(*rows[-1], sep="; ", flush=True)
    page = markdown.page(
        "Imported logs against real servers",
        "python -m tools.studies logs BIN_DIR...",
        f"A made-up shop takes {args.turns} turns on a real server: simple and extended queries, "
        "pipelines, errors, savepoints, triggers, procedures and listeners that come and go, in "
        "two databases. Each set-up gets only the kinds of transaction that "
        "[its log can show](../docs/reference/logs.md#what-each-kind-of-log-shows). The log is "
        "imported as stderr, csvlog and jsonlog, and replayed under the server's protocol.",
        "A cell has the real count and the replay's worst error over the three formats. Clients "
        "counted the notifications and deliveries, and wakeups are the trace's lines. The clients "
        "take turns, so these runs do not test how wakeups merge under load.",
        markdown.table(
            ["Server", "Protocol", "Logging", "Notifications", "Deliveries", "Wakeups"], rows
        ),
    )
    write_atomically(args.results / "logs.md", page)
    return int(not exact)


def _cell(found: list[dict[str, Any]], key: str) -> str:
    if key not in (real := found[0]["real"]):
        return ""
    error = max((each["replayed"][key] / real[key] - 1 for each in found), key=abs)
    return f"{real[key]:,}, {f'{error:+.1%}' if error else 'exact'}"
