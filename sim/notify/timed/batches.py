"""What the `batcher` switch does to SQL, for the simulator and for a real server alike."""

from __future__ import annotations

from collections.abc import Iterable

from sim.sql import statement as kinds
from sim.sql.savepoints import Savepoints
from sim.sql.statement import MAX_PAYLOAD, Notification, Statement

BATCHER = "batcher"


class Withheld:
    """The notifications that a client keeps back from its open transaction."""

    def __init__(self) -> None:
        self._notify: list[Notification] = []
        self._savepoints = Savepoints[int]()

    def record(
        self, statement: Statement, failed: bool, in_transaction: bool
    ) -> list[Notification]:
        """The statement has run. Returns what it committed. In a workload any error rolls back."""
        kind = statement.kind
        self._notify += statement.notify
        if failed or kind == kinds.ROLLBACK:
            self._notify.clear()
        elif kind in (kinds.SAVEPOINT, kinds.RELEASE, kinds.ROLLBACK_TO):
            mark = self._savepoints.follow(kind, statement.name, len(self._notify))
            if kind == kinds.ROLLBACK_TO:
                del self._notify[mark:]
        if in_transaction and kind != kinds.COMMIT:
            return []
        committed, self._notify = self._notify, []
        self._savepoints.clear()
        return list(dict.fromkeys(committed))


def distinct(batch: Iterable[Notification], fold: bool) -> dict[Notification, int]:
    """What one transaction sends for the batch, each with its place there.

    PostgreSQL folds equal notifications of a transaction, so unless that is wanted, a repeat
    gets a number, as it would get its row's key.
    """
    sent: dict[Notification, int] = {}
    for place, each in enumerate(batch):
        if each in sent and not fold:
            number = f"#{place}"
            payload = each.payload.encode()[: MAX_PAYLOAD - len(number)].decode(errors="ignore")
            each = Notification.of(each.channel, payload + number)
        sent.setdefault(each, place)
    return sent


def statement_for(batch: Iterable[Notification]) -> Statement:
    def quoted(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    notify = tuple(batch)
    rows = ", ".join(f"({quoted(each.channel)}, {quoted(each.payload)})" for each in notify)
    text = f"SELECT pg_notify(c, p) FROM (VALUES {rows}) AS batch (c, p)"
    return Statement(kinds.QUERY, text, notify=notify)
