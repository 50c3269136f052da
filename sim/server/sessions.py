"""The connections of one run on a freshly started server, and the check at its end."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

from sim.base.errors import InputError, NoVerdict
from sim.scenario.harmless import harmless
from sim.server.backends import settle, wait_for_exit
from sim.server.client import ROLLBACK, Client
from sim.server.cluster import Cluster
from sim.server.history import LAST_TICK
from sim.server.properties import OBSERVABLE, Audit
from sim.sql import statement as kinds
from sim.sql.statement import Notification, Statement

if TYPE_CHECKING:
    from sim.scenario import Scenario
    from sim.sql import Program

USAGE = Statement(kinds.QUERY, "SELECT pg_notification_queue_usage()", usage=True)
_STAND_INS = "The server has none of your tables: a write ran as one INSERT, a read as SELECT 1."
_SPARE_CONNECTIONS = 20  # ours, the superuser's, and backends on their way out


class Sessions:
    def __init__(
        self, cluster: Cluster, scenario: Scenario, most: int, settings: Mapping[str, object]
    ) -> None:
        """Start the server for `most` sessions at a time, with `settings` over the scenario's."""
        self.cluster = cluster
        self.scenario = scenario
        self.ticks = count(1)
        self.all: list[Client] = []
        self.connected: dict[Client, None] = {}
        _allow_files(most + 100)
        asked = harmless(scenario.settings.for_server())
        room = max(scenario.settings.max_connections or 80, most) + _SPARE_CONNECTIONS
        try:
            cluster.start({**asked, **settings, "max_connections": room})
        except InputError as error:
            named = [name for name in asked if name in error.cause]
            raise scenario.error(error.cause, "settings", *named[:1]) from None
        cluster.prepare(scenario.databases.values())

    def connect(self, name: str, database: str) -> Client:
        client = Client(self.cluster, name, database, self.ticks)
        self.all.append(client)
        self.connected[client] = None
        return client

    def disconnect(self, client: Client, *, wait: bool = True) -> None:
        del self.connected[client]
        client.close()
        if wait:
            wait_for_exit(client.pid)

    def settle(self, clients: list[Client] | None = None) -> None:
        settle(list(self.connected) if clients is None else clients)

    def end_transactions(self) -> None:
        """What a listener in a transaction is owed comes only after that."""
        for client in self.connected:
            if client.history.in_transaction:
                client.execute(ROLLBACK)
        self.settle()

    def queue_usage(self) -> float:
        """From a session of our own. It advances the tail."""
        client = Client(self.cluster, "notifysim", "postgres", self.ticks)
        client.execute(USAGE)
        client.close()
        return float(client.value or 0)

    def conclude(self, programs: list[Program]) -> dict[str, Any]:
        """What every run on a server has. Call it last: it ends transactions and may notify."""
        build = self.cluster.build
        self.end_transactions()
        whole = next(self.ticks) <= LAST_TICK
        audit = Audit([client.history for client in self.all], whole=whole)
        if audit.missing:
            self.queue_usage()  # or a full queue would refuse the probes
        probes = {(history.database, key[1]) for history, key, _ in audit.missing}
        for database, channel in sorted(probes):
            quoted = channel.replace('"', '""')
            notify = (Notification.of(channel),)
            prober = self.connect("notifysim", database)
            prober.execute(Statement(kinds.QUERY, f'NOTIFY "{quoted}"', notify=notify))
            self.disconnect(prober)
            self.settle()

        notes = []
        if any(statement.opaque for program in programs for statement in program.statements):
            notes.append(_STAND_INS)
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
            "violations": audit.violations(),
            "notes": notes,
        }


def _allow_files(wanted: int) -> None:
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):
            raise NoVerdict(f"this needs {wanted} open files; raise ulimit -n") from None
