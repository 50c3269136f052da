"""The connections of one run on a freshly started server, and the check at its end."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

from sim.base.errors import InputError, NoVerdict
from sim.core.run import Run
from sim.scenario.harmless import harmless
from sim.scenario.settings import DEFAULT_DATABASE
from sim.server.backends import Spinning, settle, wait_for_exit
from sim.server.cluster import Cluster
from sim.server.history import LAST_TICK, History
from sim.server.oracle import OBSERVABLE, Oracle, first_of_each
from sim.server.runs.connection import ROLLBACK, ScenarioConnection
from sim.server.runs.pools import Pooler
from sim.server.runs.schema import load_schema
from sim.server.runs.standins import is_replaced
from sim.sql import statement as kinds
from sim.sql.statement import Notification, Statement

if TYPE_CHECKING:
    import psycopg

    from sim.scenario import Scenario
    from sim.sql import Program

USAGE = Statement(kinds.QUERY, "SELECT pg_notification_queue_usage()", usage=True)
_SINCE = {"idle_session_timeout": 14, "transaction_timeout": 17}
_SPARE_CONNECTIONS = 20  # ours, the superuser's, and backends on their way out


class Sessions:
    def __init__(
        self, cluster: Cluster, scenario: Scenario, most: int, settings: Mapping[str, object]
    ) -> None:
        """Start the server for `most` sessions at a time, with `settings` over the scenario's."""
        self.cluster = cluster
        self.scenario = scenario
        self.ticks = count(1)
        self.all: list[ScenarioConnection] = []
        self.connected: dict[ScenarioConnection, None] = {}
        self.poolers: dict[str, Pooler] = {}  # by group
        _allow_files(most + 100)
        asked = harmless(scenario.settings.for_server())
        room = max(scenario.settings.max_connections or 80, most) + _SPARE_CONNECTIONS
        databases = list(dict.fromkeys((DEFAULT_DATABASE, *scenario.databases.values())))
        settings = {**asked, **settings, "max_connections": room}
        try:
            cluster.start(settings)
        except InputError as error:
            named = [name for name in asked if name in error.cause]
            raise scenario.error(error.cause, "settings", *named[:1]) from None
        for name, since in _SINCE.items():
            if name in scenario.settings.session and cluster.build.major < since:
                cause = f"PostgreSQL {cluster.build.version} has no setting {name}"
                raise scenario.error(f"{cause}; it came with {since}", "settings", name)
        self.as_written = scenario.schema is not None
        self.notes: list[str] = []
        if self.as_written:
            self.notes = load_schema(scenario, cluster, databases)
            cluster.start(settings)  # for an empty queue, whatever the schema has notified
        else:
            cluster.prepare(databases)

    @property
    def unseen(self) -> bool:
        """Some statement may have notified without our knowing."""
        return any(client.history.unseen for client in self.all)

    def log_in(self, database: str, pooler: Pooler | None) -> psycopg.Connection[Any]:
        """The slow part of `connect`, which another thread may do."""
        if pooler:
            return self.cluster.connect_to(pooler.conninfo)
        return self.cluster.connect(database, settings=self.scenario.settings.session)

    def connect(
        self,
        name: str,
        database: str,
        pooler: Pooler | None = None,
        connection: psycopg.Connection[Any] | None = None,
    ) -> ScenarioConnection:
        client = ScenarioConnection(
            self.cluster, connection or self.log_in(database, pooler), name, database, self.ticks,
            as_written=self.as_written, number=len(self.all), pooled=bool(pooler),
        )  # fmt: skip
        if pooler:
            pooler.clients.append(client)
        self.all.append(client)
        self.connected[client] = None
        return client

    def disconnect(self, client: ScenarioConnection, *, wait: bool = True) -> None:
        del self.connected[client]
        client.close()
        if wait:
            wait_for_exit(client.pid)

    def settle(self, clients: list[ScenarioConnection] | None = None) -> None:
        clients = list(self.connected) if clients is None else clients
        try:
            settle([each for each in clients if not each.pooled])
        except Spinning:
            self.cluster.stop(signal.SIGQUIT)
            raise
        # No process is known to be a pooled client's, but a reply comes after what it is owed.
        for pooler in self.poolers.values():
            for client in set(pooler.holders()).intersection(clients):
                client.ping()

    def end_transactions(self) -> None:
        """What a listener in a transaction is owed comes only after that."""
        for client in self.connected:
            if client.history.in_transaction:
                client.execute(ROLLBACK)
        self.settle()

    def queue_usage(self) -> float:
        """From a session of our own. It advances the tail."""
        client = ScenarioConnection(
            self.cluster, self.cluster.connect(), "notifysim", DEFAULT_DATABASE, self.ticks
        )
        client.execute(USAGE)
        client.close()
        return float(client.value or 0)

    def _checkable(self) -> list[History]:
        """Through a pooler, a notification does not tell which client has sent it."""
        direct = [client.history for client in self.all if not client.pooled]
        pids = {history.pid for history in direct}
        for history in direct if self.poolers else ():
            history.received = [each for each in history.received if each.pid in pids]
        return direct

    def conclude(self, programs: list[Program]) -> Run:
        """What every run on a server has. Call it last: it ends transactions and may notify."""
        build = self.cluster.build
        self.end_transactions()
        whole = next(self.ticks) <= LAST_TICK
        oracle = Oracle(self._checkable(), whole=whole)
        if oracle.missing:
            self.queue_usage()  # or a full queue would refuse the probes
        probes = {(history.database, key[1]) for history, key, _ in oracle.missing}
        for database, channel in sorted(probes):
            quoted = channel.replace('"', '""')
            notify = (Notification.of(channel),)
            prober = self.connect("notifysim", database)
            prober.execute(Statement(kinds.QUERY, f'NOTIFY "{quoted}"', notify=notify))
            self.disconnect(prober)
            self.settle()

        notes = list(self.notes)
        statements = (each for program in programs for each in program.statements)
        replaced = [each for each in statements if is_replaced(each, self.as_written)]
        if unseen := [each.history.name for each in self.all if each.history.unseen]:
            names = list(dict.fromkeys(name.partition("[")[0] for name in unseen))
            notes.append(
                f"The server's clients could not check what {', '.join(names[:5])} sent or "
                "received, as they cannot tell what that should have been."
            )
        if self.poolers:
            notes.append(f"No property is checked through the pool of {', '.join(self.poolers)}.")
        if not whole:
            notes.append(
                f"Only the first {LAST_TICK:,} messages were checked, and so not NoStranded."
            )
        return {
            "protocol": build.protocol,
            "source": "server",
            "server_version": build.version,
            "seed": self.scenario.seed,
            "parameters": dict(self.scenario.parameters),
            "checked": [name for name in OBSERVABLE if whole or name != "NoStranded"],
            "violations": [
                {"property": each.property, "backend": each.backend, "message": each.message}
                for each in first_of_each(oracle.violations())
            ],
            "notes": notes,
            "replaced": list(dict.fromkeys(each.assumed or each.text for each in replaced)),
            "assumed": list(dict.fromkeys(each.assumed for each in replaced if each.assumed)),
        }


def _allow_files(wanted: int) -> None:
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):
            raise NoVerdict(f"this needs {wanted} open files; raise ulimit -n") from None
