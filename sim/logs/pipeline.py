"""Executes that may share a transaction, in a log with neither %v nor a trace.

Outside a block they commit at the next Sync, which no log shows. Each is taken for a transaction of
its own. Had they been one, equal notifications were merged, and an error undid all before it.
"""

from __future__ import annotations

from sim.logs.record import SECOND
from sim.sql.statement import Notification

#: A client that is silent for so long after a quick statement has sent its Sync.
PAUSE = SECOND
_MOST_REMEMBERED = 10_000


class Pipeline:
    def __init__(self) -> None:
        self.since: int | None = None  # its first commit
        self.expires: float = 0
        self._sent: set[int] = set()

    def end(self) -> None:
        self.since = None
        self._sent.clear()

    def add(self, at: int, notify: tuple[Notification, ...]) -> tuple[Notification, ...]:
        """An execute's commit. Returns its notifications, with a repeat marked as in doubt."""
        self.since = at if self.since is None else self.since
        sent, full = self._sent, len(self._sent) > _MOST_REMEMBERED
        marked = tuple([n._replace(size=0) if full or hash(n) in sent else n for n in notify])
        if not full:
            sent.update(map(hash, notify))
        return marked
