"""A scenario's connection: it sends the reader's statements, and keeps their History."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sim.base.errors import NoVerdict
from sim.server.cluster import Cluster
from sim.server.connection import Connection
from sim.server.history import LAST_TICK, Delivery, History
from sim.server.runs.standins import WRITE as WRITE
from sim.server.runs.standins import sql_for as sql_for
from sim.sql import statement as kinds
from sim.sql.binder import Binder
from sim.sql.statement import Statement

if TYPE_CHECKING:
    import psycopg

PATIENCE = 120  # seconds for a statement, on top of its pg_sleep

ROLLBACK = Statement(kinds.ROLLBACK, "ROLLBACK")
_PING = Statement(kinds.QUERY, "")
_PREPARES = (kinds.PREPARE, kinds.DEALLOCATE, kinds.DISCARD_ALL)
#: What the log says when the server ends a session in good order. A client may not be told.
_FATAL_SQLSTATES = {
    "administrator command": "57P01",
    "idle-in-transaction timeout": "25P03",
    "transaction timeout": "25P04",
    "idle-session timeout": "57P05",
}


class ScenarioConnection(Connection):
    def __init__(
        self,
        cluster: Cluster,
        connection: psycopg.Connection[Any],
        name: str,
        database: str,
        ticks: Iterator[int],
        *,
        as_written: bool = False,
        number: int = 0,
        pooled: bool = False,
    ) -> None:
        """`as_written` if the database has the user's schema. `number` is the model's.

        If it is `pooled`, its `pid` is made up.
        """
        super().__init__(connection, name)
        self.pooled = pooled
        self.has_sent = False
        self._cluster = cluster
        self._ticks = ticks
        self._as_written = as_written
        self._binder = Binder(number, lenient=True)
        self.history = History(name, self.pid, database)
        self.deliveries = 0
        #: Sent and not yet answered, each with the tick of its request.
        self.under_way: list[tuple[Statement, int]] = []
        self._unsent: list[Statement] = []  # a pipeline's further messages
        #: The SQLSTATE of the last request's first error.
        self.error: str | None = None
        self.message = ""
        #: The SQLSTATE with which the server has ended the session.
        self.ended: str | None = None

    def bind(self, statements: Sequence[Statement]) -> list[Statement]:
        """With each EXECUTE resolved and each effect spelt out, as in the model."""
        binder, bound = self._binder, []
        prepared = binder.prepared
        for each in statements:
            if each.kind in _PREPARES and each.more:  # for the rest of the message, if it works
                binder.prepared = dict(binder.prepared)
                binder.apply(each)
            bound.append(binder.bind(each))
        binder.prepared = prepared
        return bound

    def send(self, statements: Sequence[Statement]) -> None:
        """`listen` takes the reply. Each message is one round trip."""
        self.error, self.has_sent = self.ended, True
        self._unsent = [] if self.ended else list(statements)
        self._send_next()

    def listen(self) -> int:
        """Take what has arrived, without waiting. Returns the number of notifications."""
        if self.ended:
            return 0
        heard = self.receive()
        for each in heard:
            if (tick := next(self._ticks)) <= LAST_TICK:
                self.history.received.append(Delivery(tick, *each))
        self.deliveries += len(heard)
        fatal = bool(self.errors) and self.errors[-1].severity != "ERROR"
        if fatal and self.busy:
            self._lose(str(self.errors[-1]))
        elif fatal:  # it came after the reply, and the closed socket will tell of it again
            self.errors.pop()
        if self.lost:
            self._end()
        elif self.under_way and not self.busy:
            error = self.errors.pop() if self.errors else None
            self.message = error.message if error else self.message
            self._record(error.sqlstate if error else None)
            self._send_next()
        return len(heard)

    def execute(self, *statements: Statement) -> None:
        self.send(statements)
        self.finish()

    def ask(self, sql: str) -> str:
        """Run SQL of our own, and give the first cell of its result."""
        self.execute(Statement(kinds.QUERY, sql))
        return (self.value or b"").decode()

    def finish(self) -> None:
        """Wait for the reply to what is under way."""
        while self.under_way:
            if not self.wait(seconds := self.patience()):
                raise NoVerdict(f"{self.name} got no reply from the server in {seconds:.0f} s")
            self.listen()

    def ping(self) -> None:
        """An empty query, which is fine even in a failed transaction."""
        self.execute(_PING)

    def hurry(self) -> None:
        """`finish`, but cancel a long pg_sleep."""
        deadline = time.monotonic() + PATIENCE
        # Again and again, as a backend that has yet to read the query ignores a cancel.
        while time.monotonic() < deadline and self.cancel_sleep():
            time.sleep(0.002)
            self.listen()
        self.finish()

    def cancel_sleep(self) -> bool:
        """False unless a long pg_sleep is under way."""
        if self.patience() <= PATIENCE + 0.1:
            return False
        try:
            self.connection.cancel()
        except self._failure as error:
            self._lose(str(error))
        return True

    def patience(self) -> float:
        """Seconds that what is under way may take."""
        return PATIENCE + sum(statement.sleep for statement, _ in self.under_way) / 1e9

    def close(self) -> None:
        self.history.close(next(self._ticks))
        self._cluster.disconnect(self.connection)

    def _send_next(self) -> None:
        if not self._unsent:
            return
        unsent = self._unsent
        count = next((i for i, each in enumerate(unsent, 1) if not each.more), len(unsent))
        message, self._unsent = self.bind(unsent[:count]), unsent[count:]
        if message[-1].more:
            message[-1] = message[-1]._replace(more=False)
        self.under_way = [(each, next(self._ticks)) for each in message]
        self.request(";".join(sql_for(each, self._as_written) for each in message))
        if self.lost:
            self._end()

    def _record(self, error: str | None) -> None:
        sent, self.under_way = self.under_way, []
        confirmed, answered = next(self._ticks), len(self.values)
        self.history.unseen |= self._as_written and any(each.foreign for each, _ in sent)
        # The last statement's result comes after its commit, so an error is never one too late.
        for statement, requested in sent[:answered]:
            self.history.record(statement, requested, confirmed)
            if statement.kind in _PREPARES:
                self._binder.apply(statement)
        if error:
            self.error = self.error or error
            statement, requested = sent[min(answered, len(sent) - 1)]
            self.history.record(statement, requested, confirmed, error)

    def _end(self) -> None:
        """The connection is lost: by a timeout or pg_terminate_backend, or else by a crash."""
        pid = r"\d+" if self.pooled else self.pid
        pattern = rf"(?m)^{pid} FATAL:  terminating connection due to (.*)"
        causes = re.findall(pattern, self._cluster.log())
        self.ended = _FATAL_SQLSTATES.get(causes[-1]) if causes else None
        if not self.ended:
            raise self._cluster.failure(f"{self.name} lost its connection: {self.lost}")
        self._unsent = []
        if self.under_way:
            # A kill from outside may have come between a commit and its reply.
            self.history.unseen |= any(
                each.kind == kinds.COMMIT or (each.notify and not self.history.in_transaction)
                for each, _ in self.under_way
            )
            self._record(self.ended)
        self.history.close(next(self._ticks))
