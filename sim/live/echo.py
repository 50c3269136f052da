"""A listener of our own: whether it hears a notification, and how often others' commits wake it.

It listens on a channel that nobody else uses, and is never left in a transaction. So its backend
reads the queue whatever becomes of us, and never holds it.
"""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Collection

from sim.live import queries
from sim.live.connection import MonitoringConnection, Refused
from sim.live.host import LocalHost
from sim.live.samples import Echo, ServerFacts, Usage, Wakeups

_HEAR_SECONDS = 3
#: A first LISTEN reads all of a queue that is held, and no timeout can end that.
MOST_PAGES = 16_384
_WAKEUPS_IN_A_BURST, _MOST_IN_A_BURST, _LISTENERS_FOR_A_BURST = 3000, 40, 10
_TRIES_TO_UNLISTEN = 100
_QUEUE_FULL, _READ_ONLY, _TIMEOUTS = "54000", "25006", ("55P03", "57014")


class OwnListener:
    def __init__(self, connection: MonitoringConnection) -> None:
        self._connection = connection
        self._channel = f"notifysim_{secrets.token_hex(8)}"
        self.pid: int | None = None  # while it listens
        self._first: tuple[int, int] | None = None
        self._asked = 0

    def test(
        self,
        sender: MonitoringConnection,
        pages: int,
        host: LocalHost | None,
        backends: Collection[int],
    ) -> Echo:
        """`sender` notifies: a pooler would hand a session its own notification with the reply."""
        woke: frozenset[int] | None = None
        try:
            if pages <= MOST_PAGES:
                listen = f"LISTEN {self._channel}; SELECT pg_backend_pid()"
                self.pid = int(self._connection.row(listen)[0])
            # On the host, twice: a backend that both wake was not woken by chance.
            for _ in range(2 if host else 1):
                before = host.of_backends(backends) if host else {}
                sender.rows(f"SET LOCAL lock_timeout = '2s'; NOTIFY {self._channel}")
                if self.pid is None:
                    return Echo("skipped", holder=_blamed(sender))
                if not self._connection.hears(_HEAR_SECONDS):
                    return Echo("unheard", holder=_blamed(sender))
                if host:
                    time.sleep(0.05 + len(backends) * 2e-4)
                    after = host.of_backends(before)
                    now = {pid for pid, each in after.items() if each.runs > before[pid].runs}
                    woke = frozenset(now) if woke is None else woke & now
        except Refused as error:
            if error.sqlstate == _QUEUE_FULL:
                return Echo("queue-full", holder=_blamed(sender))
            if error.sqlstate == _READ_ONLY:
                return Echo("standby", str(error))
            return Echo("blocked" if error.sqlstate in _TIMEOUTS else "refused", str(error))
        return Echo("heard", holder=_blamed(sender), woke=woke)

    def wakeups(self) -> Wakeups:
        """Since the first call."""
        transaction, xid = map(int, self._connection.row(queries.OWN_TRANSACTIONS))
        self._first = self._first or (transaction, xid)
        self._asked += 1
        ours = self._asked - 1
        return Wakeups((transaction - self._first[0] - ours) % 2**32, xid - self._first[1])

    def stop(self, server: ServerFacts) -> None:
        """A pooler keeps the backend, so try until it hands us the one that listens."""
        for _ in range(_TRIES_TO_UNLISTEN if self.pid and not server.direct else 0):
            unlisten = f"UNLISTEN {self._channel}; SELECT pg_backend_pid()"
            if int(self._connection.row(unlisten)[0]) == self.pid:
                break
            time.sleep(0.01)
        self.pid = None
        self._connection.close()


def burst(
    sender: MonitoringConnection, host: LocalHost, waiting: Collection[int]
) -> dict[int, Usage] | None:
    """Notify a few times in a row, to see what these listeners' wakeups cost on busy cores.

    A core that has been idle has cold caches, so at a light load a wakeup can cost twice what it
    will at the limit.
    """
    count = min(_MOST_IN_A_BURST, _WAKEUPS_IN_A_BURST // max(1, len(waiting)))
    if len(waiting) < _LISTENERS_FOR_A_BURST or count < 4:
        return None
    notify = f"SET LOCAL lock_timeout = '1s'; NOTIFY notifysim_{secrets.token_hex(8)}"
    before: dict[int, Usage] = {}
    try:
        for number in range(count):
            if number == count // 4:  # the first ones warm the cores up
                before = host.of_backends(waiting)
            sender.rows(notify)
    except Refused:
        return None
    after = host.of_backends(before)
    return {p: Usage(e.cpu - before[p].cpu, e.runs - before[p].runs) for p, e in after.items()}


def _blamed(sender: MonitoringConnection) -> int | None:
    """From half full, a commit is warned with the holder's PID, the one number in any language."""
    numbers = (re.search(r"\d+", each) for each in sender.warnings)
    return next((int(each[0]) for each in numbers if each), None)
