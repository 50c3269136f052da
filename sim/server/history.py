"""What one connection committed, listened to and received, as its client knows it.

Ticks of one counter order the requests, replies and deliveries of all connections. This keeps
its own account of transactions, so that checking a server does not lean on the model.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sim.sql import statement as kinds
from sim.sql.savepoints import Savepoints
from sim.sql.statement import Statement

NEVER = sys.maxsize
#: Later commits and deliveries are counted but not kept, which bounds a long run's memory.
LAST_TICK = 3_000_000


class Commit(NamedTuple):
    requested: int
    confirmed: int
    notify: tuple[tuple[str, str], ...]


class Delivery(NamedTuple):
    at: int
    pid: int
    channel: str
    payload: str


@dataclass
class Subscription:
    requested: int  # the commit of the LISTEN
    confirmed: int
    leaving: int = NEVER  # the same for the UNLISTEN
    ended: int = NEVER


class History:
    def __init__(self, name: str, pid: int, database: str) -> None:
        self.name = name
        self.pid = pid
        self.database = database
        self.commits: list[Commit] = []
        self.subscriptions: dict[str, list[Subscription]] = {}
        self.received: list[Delivery] = []
        self.channels: set[str] = set()
        self.notifications = 0  # committed
        self.in_transaction = False
        self.failed = False
        #: It may have notified or listened without our knowing, so nothing of it can be checked.
        self.unseen = False
        self._pending: list[Statement] = []
        self._savepoints = Savepoints[int]()

    def record(
        self, statement: Statement, requested: int, confirmed: int, error: str | None = None
    ) -> None:
        """The server has answered a statement."""
        kind = statement.kind
        if kind in (kinds.COMMIT, kinds.ROLLBACK, kinds.PREPARE_TRANSACTION):
            if kind == kinds.COMMIT and not (error or self.failed):
                self._commit(requested, confirmed)
            self._pending.clear()
            self._savepoints.clear()
            self.in_transaction = statement.chain and not error
            self.failed = False
        elif error:
            self.failed = self.in_transaction
            if not self.in_transaction:
                self._pending.clear()
        elif kind == kinds.BEGIN:
            self.in_transaction = True
        elif kind in (kinds.SAVEPOINT, kinds.RELEASE, kinds.ROLLBACK_TO):
            mark = self._savepoints.follow(kind, statement.name, len(self._pending))
            if kind == kinds.ROLLBACK_TO:
                del self._pending[mark:]
                self.failed = False
        else:
            if statement.notify or statement.actions or kind != kinds.QUERY:
                self._pending.append(statement)
            if self._pending and not (self.in_transaction or statement.more):
                self._commit(requested, confirmed)

    def committed(self, commit: Commit, channels: set[str]) -> None:
        """A transaction has committed, and leaves the session listening on `channels`."""
        requested, confirmed, notify = commit
        self.notifications += len(notify)
        if requested > LAST_TICK:
            return
        if notify:
            self.commits.append(commit)
        if channels is not self.channels:
            for channel in sorted(channels - self.channels):
                subscription = Subscription(requested, confirmed)
                self.subscriptions.setdefault(channel, []).append(subscription)
            self._unsubscribe(self.channels - channels, requested, confirmed)
            self.channels = channels

    def close(self, tick: int) -> None:
        """From here on it is owed nothing."""
        self._unsubscribe(self.channels, tick, tick)
        self.channels = set()
        self.in_transaction = self.failed = False

    def _commit(self, requested: int, confirmed: int) -> None:
        notify: dict[tuple[str, str], None] = {}
        channels = self.channels
        for statement in self._pending:
            for each in statement.notify:
                notify[each[:2]] = None
            for kind, channel in statement.actions or [(statement.kind, statement.name)]:
                if kind == kinds.LISTEN and channel not in channels:
                    channels = channels | {channel}
                elif kind == kinds.UNLISTEN:
                    channels = channels - {channel}
                elif kind in (kinds.UNLISTEN_ALL, kinds.DISCARD_ALL):
                    channels = set()
        self._pending.clear()
        self.committed(Commit(requested, confirmed, tuple(notify)), channels)

    def _unsubscribe(self, channels: Iterable[str], requested: int, confirmed: int) -> None:
        for channel in channels:
            subscription = self.subscriptions[channel][-1]
            subscription.leaving, subscription.ended = requested, confirmed
