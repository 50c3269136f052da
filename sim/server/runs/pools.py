"""A real PgBouncer for each group that has a `pool`, and what can be seen of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sim.core.run import PoolFigures
from sim.server.cluster import CLIENT, Cluster
from sim.server.pgbouncer import pgbouncer
from sim.server.runs.connection import ScenarioConnection

if TYPE_CHECKING:
    from sim.notify.timed.schema import Pooling
    from sim.scenario import Scenario

_DROPPED = b"got packet 'A' from server when not linked"
#: As in the model, no timer of the pooler's ends a wait or a backend.
_SETTINGS = {
    "query_wait_timeout": 0, "server_idle_timeout": 0, "server_check_query": "",
    "log_connections": 0, "log_disconnections": 0, "max_client_conn": 200_000,
}  # fmt: skip


class Pooler:
    def __init__(self, cluster: Cluster, conninfo: str, keys: Pooling) -> None:
        from psycopg.conninfo import conninfo_to_dict, make_conninfo

        self.cluster = cluster
        self.conninfo = conninfo
        self.keys = keys
        self.clients: list[ScenarioConnection] = []  # one for each connection that there has been
        self.left_waiting = 0
        self._log = Path(str(conninfo_to_dict(conninfo)["host"]), "log")
        self._console = cluster.connect_to(make_conninfo(conninfo, dbname="pgbouncer"))
        self._before = 0, 0

    def holders(self) -> list[ScenarioConnection]:
        """The clients that surely have a backend, and no statement under way."""
        live = (each for each in self.clients if not (each.ended or each.connection.closed))
        resting = (each for each in live if each.has_sent and not each.under_way)
        return [e for e in resting if self.keys.mode == "session" or e.history.in_transaction]

    def is_full(self) -> bool:
        return len(self.holders()) >= self.keys.size

    def pids(self) -> list[int]:
        """Of its backends. The one that a client is told is made up."""
        rows = self._console.pgconn.exec_(b"SHOW SERVERS")
        column = [rows.fname(each) for each in range(rows.nfields)].index(b"remote_pid")
        return [int(rows.get_value(each, column) or 0) for each in range(rows.ntuples)]

    def begin(self) -> None:
        """The warm-up is over."""
        self._before = self._lost()

    def figures(self) -> PoolFigures:
        """Once no client is in a transaction. It asks each idle backend for its channels."""
        backends, listening, late = len(self.pids()), 0, list[object]()
        probes = []
        for _ in range(backends if self.keys.mode == "transaction" else 0):
            probes.append(probe := self.cluster.connect_to(self.conninfo))
            probe.add_notify_handler(late.append)  # on its way to be dropped
            probe.execute("BEGIN")  # so that the next probe gets another backend
            listening += bool(probe.execute("SELECT pg_listening_channels()").fetchone())
        for probe in probes:
            probe.execute("ROLLBACK")
            self.cluster.disconnect(probe)
        dropped, misdelivered = self._lost()
        return PoolFigures(
            mode=self.keys.mode, size=self.keys.size,
            dropped=dropped + len(late) - self._before[0],
            misdelivered=misdelivered - self._before[1], backends=backends, listening=listening,
            waiting=self.left_waiting,
        )  # fmt: skip

    def _lost(self) -> tuple[int, int]:
        unasked = sum(
            not any(
                listen.requested <= each.at <= listen.ended
                for listen in client.history.subscriptions.get(each.channel, ())
            )
            for client in self.clients
            for each in client.history.received
        )
        return self._log.read_bytes().count(_DROPPED), unasked


@contextmanager
def poolers(scenario: Scenario, cluster: Cluster) -> Iterator[dict[str, Pooler]]:
    """By group. The cluster is running."""
    groups = scenario.workload.sessions.items()
    pooled = {name: keys.pool for name, keys in groups if keys.pool and keys.count}
    with ExitStack() as stack:
        if pooled and scenario.settings.session:
            stack.enter_context(_as_defaults(scenario, cluster))
        found = {}
        for name, keys in pooled.items():
            direct = cluster.conninfo(scenario.database(name))
            started = pgbouncer(cluster, direct, keys.mode, keys.size, _SETTINGS)
            found[name] = Pooler(cluster, stack.enter_context(started), keys)
        yield found


@contextmanager
def _as_defaults(scenario: Scenario, cluster: Cluster) -> Iterator[None]:
    """PgBouncer refuses settings in a connection's options, so they go on the role."""
    from psycopg.sql import SQL, Identifier

    admin, role = cluster.connect(superuser=True), Identifier(CLIENT)
    for name, value in scenario.settings.session.items():
        admin.execute(SQL("ALTER ROLE {} SET {} = {}").format(role, Identifier(name), value))
    try:
        yield
    finally:
        if not cluster.crash():
            admin.execute(SQL("ALTER ROLE {} RESET ALL").format(role))
