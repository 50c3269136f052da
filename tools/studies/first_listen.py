"""results/first-listen.*: a reproducer of the lost first LISTEN, and how often it happens."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from sim.api.export import export
from sim.base.files import write_atomically
from sim.core import manifest
from sim.server import Cluster
from sim.server.calibrate.timing import pgbench
from sim.server.cluster import CLIENT
from tools.studies import markdown, parser_of, publish

_WRITERS = 4
_TABLE = f"""
DROP TABLE IF EXISTS changes;
CREATE TABLE changes (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
GRANT SELECT, INSERT ON changes TO {CLIENT}
"""
_WRITE = """WITH new AS (INSERT INTO changes DEFAULT VALUES RETURNING id)
SELECT pg_notify('c', rpad(id::text, {payload})) FROM new;"""
# Far more rows than can be uncommitted at one time.
_RECENT = "SELECT id FROM changes ORDER BY id DESC LIMIT 200"


class Load(NamedTuple):
    payload_bytes: int
    #: How often a monitor calls pg_notification_queue_usage().
    usage_per_s: int = 0
    #: Whether another session of the database listens throughout.
    other_listener: bool = False


LOADS = (Load(100), Load(4000), Load(100, 10), Load(4000, 10, other_listener=True))


def _newcomers(cluster: Cluster, running: Callable[[], bool]) -> tuple[int, int]:
    """Do as the manual says, again and again: how often, and how often it missed a change."""
    session, heard = cluster.connect(), set[int]()
    session.add_notify_handler(lambda notification: heard.add(int(notification.payload)))
    rounds = missed = 0

    def recent() -> set[int]:
        return {row[0] for row in session.execute(_RECENT)}

    while running():
        heard.clear()
        session.execute("LISTEN c")
        before = recent()
        while not (new := recent() - before) and running():
            time.sleep(0.0005)
        # Deliveries follow commit order, so with our own all that committed earlier has come.
        session.execute("NOTIFY c, '0'")
        if before and new and 0 in heard:
            rounds += 1
            missed += any(each > min(before) for each in new - heard)
        session.execute("UNLISTEN c")
        time.sleep(0.003)
    return rounds, missed


def _monitor(cluster: Cluster, per_second: int, running: Callable[[], bool]) -> None:
    session = cluster.connect()
    while per_second and running():
        session.execute("SELECT pg_notification_queue_usage()")
        time.sleep(1 / per_second)


def measure(cluster: Cluster, load: Load, seconds: int) -> dict[str, int]:
    cluster.start()
    cluster.prepare()
    cluster.connect(superuser=True).execute(_TABLE)
    if load.other_listener:
        cluster.connect().execute("LISTEN other")
    with ThreadPoolExecutor(2) as pool:
        script = _WRITE.format(payload=load.payload_bytes)
        writers = pool.submit(pgbench, cluster, script, _WRITERS, seconds)
        monitor = pool.submit(_monitor, cluster, load.usage_per_s, lambda: not writers.done())
        listens, missed = _newcomers(cluster, lambda: not writers.done())
        monitor.result()
    rate = round(writers.result())
    return load._asdict() | {"commits_per_s": rate, "first_listens": listens, "missed": missed}


def main(argv: list[str]) -> int:
    parser = parser_of("first-listen", __doc__)
    parser.add_argument("bin_dir", help="the programs of a released PostgreSQL")
    parser.add_argument("--seconds", type=int, default=15, help="for each load")
    args = parser.parse_args(argv)
    with Cluster(args.bin_dir) as cluster:
        rows = [measure(cluster, load, args.seconds) for load in LOADS]
    trace = manifest.known_trace({"protocol": "pg18", "situation": "first-listen"}, "NoLost")
    assert trace
    write_atomically(args.results / "first-listen.psql", export(trace, ["psql"])["psql"])
    headings = ["Payload (bytes)", "Usage queries/s", "Another listener", "Commits/s"]
    cells = ([("no", "yes")[v] if type(v) is bool else v for v in row.values()] for row in rows)
    publish(
        args.results,
        "first-listen",
        rows,
        "Losses at a first LISTEN, with nothing paused",
        f"PostgreSQL {cluster.build.version} with its default settings, on {os.cpu_count()} cores "
        f"that the clients share, for {args.seconds} s a row. {_WRITERS} pgbench clients each "
        "insert a row and notify its id, as fast as they can. One more session repeats LISTEN, "
        "SELECT and UNLISTEN. It has missed a change if a row that its first SELECT did not "
        "see becomes visible, and a later notification arrives but not that row's.",
        markdown.table([*headings, "First LISTENs", "Missed a change"], cells),
    )
    return 0
