"""One connection, driven through libpq's non-blocking calls and keeping its History."""

from __future__ import annotations

import re
import select
import time
from collections.abc import Iterator, Mapping, Sequence

from sim.base.errors import NoVerdict
from sim.server.cluster import Cluster
from sim.server.history import LAST_TICK, Delivery, History
from sim.server.runs.standins import WRITE as WRITE
from sim.server.runs.standins import sql_for as sql_for
from sim.sql import statement as kinds
from sim.sql.binder import Binder
from sim.sql.statement import Statement

PATIENCE = 120  # seconds for a statement, on top of its pg_sleep

ROLLBACK = Statement(kinds.ROLLBACK, "ROLLBACK")
_PING = Statement(kinds.QUERY, "")
_PREPARES = (kinds.PREPARE, kinds.DEALLOCATE, kinds.DISCARD_ALL)
#: What the log says when the server ends a session in good order. A client may not be told.
_FAREWELLS = {
    "administrator command": "57P01",
    "idle-in-transaction timeout": "25P03",
    "transaction timeout": "25P04",
    "idle-session timeout": "57P05",
}
# libpq's constants.
_COPY_OUT, _COPY_IN, _FATAL_ERROR, _CONNECTION_BAD, _IDLE = 3, 4, 7, 1, 0
_SQLSTATE, _SEVERITY, _MESSAGE = b"CVM"


class Client:
    def __init__(
        self,
        cluster: Cluster,
        name: str,
        database: str,
        ticks: Iterator[int],
        *,
        settings: Mapping[str, str] | None = None,
        as_written: bool = False,
        number: int = 0,
    ) -> None:
        """`as_written` if the database has the user's schema. `number` is the model's."""
        from psycopg import OperationalError

        self._lost = OperationalError
        self._cluster = cluster
        self._connection = cluster.connect(database, settings=settings)
        self._pq = self._connection.pgconn
        self._ticks = ticks
        self._as_written = as_written
        self._binder = Binder(number, lenient=True)
        self.pid = self._pq.backend_pid
        self.socket = self._pq.socket
        self.history = History(name, self.pid, database)
        self.deliveries = 0
        #: Sent and not yet answered, each with the tick of its request.
        self.under_way: list[tuple[Statement, int]] = []
        self._unsent: list[Statement] = []  # a pipeline's further messages
        #: Of the last request: the first error, and the first cell of each result before it.
        self.error: str | None = None
        self.message = ""
        self.values: list[bytes | None] = []
        #: The SQLSTATE with which the server has ended the session.
        self.ended: str | None = None
        self.rows = b""  # for the next COPY FROM STDIN
        self._failure_now: str | None = None  # of the message under way

    @property
    def value(self) -> bytes | None:
        return self.values[-1] if self.values else None

    @property
    def in_block(self) -> bool:
        return self._pq.transaction_status != _IDLE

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
        self.error = self.ended
        self._unsent = [] if self.ended else list(statements)
        self._send_next()

    def listen(self) -> int:
        """Take what has arrived, without waiting. Returns the number of notifications."""
        if self.ended:
            return 0
        pq, complete, lost = self._pq, False, None
        try:
            pq.consume_input()
            complete = bool(self.under_way) and self._take_results()
        except self._lost as error:
            lost = error
        heard = 0
        while notification := pq.notifies():
            heard += 1
            tick = next(self._ticks)
            if tick <= LAST_TICK:
                channel, pid, payload = notification
                self.history.received.append(
                    Delivery(
                        tick,
                        pid,
                        channel.decode(errors="replace"),
                        payload.decode(errors="replace"),
                    )
                )
        self.deliveries += heard
        if lost:
            self._end(lost)
        elif complete:
            self._record()
            self._send_next()
        return heard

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
            self._wait(select.POLLIN)
            self.listen()

    def ping(self) -> None:
        """An empty query, which is fine even in a failed transaction."""
        self.execute(_PING)

    def hurry(self) -> None:
        """`finish`, but cancel a long pg_sleep."""
        deadline = time.monotonic() + PATIENCE
        # Again and again, as a backend that has yet to read the query ignores a cancel.
        while self.patience() > PATIENCE + 0.1 and time.monotonic() < deadline:
            try:
                self._connection.cancel()
            except self._lost as error:
                self._end(error)
            time.sleep(0.002)
            self.listen()
        self.finish()

    def patience(self) -> float:
        """Seconds that what is under way may take."""
        return PATIENCE + sum(statement.sleep for statement, _ in self.under_way) / 1e9

    def close(self) -> None:
        self.history.close(next(self._ticks))
        self._cluster.disconnect(self._connection)

    def _send_next(self) -> None:
        if not self._unsent:
            return
        unsent = self._unsent
        count = next((i for i, each in enumerate(unsent, 1) if not each.more), len(unsent))
        message, self._unsent = self.bind(unsent[:count]), unsent[count:]
        if message[-1].more:
            message[-1] = message[-1]._replace(more=False)
        self.under_way = [(each, next(self._ticks)) for each in message]
        self.values, self._failure_now = [], None
        try:
            self._pq.send_query(";".join(sql_for(s, self._as_written) for s in message).encode())
            self._flush()
        except self._lost as error:
            self._end(error)

    def _flush(self) -> None:
        while self._pq.flush():
            self._wait(select.POLLIN | select.POLLOUT)
            self._pq.consume_input()

    def _take_results(self) -> bool:
        pq = self._pq
        while not pq.is_busy():
            result = pq.get_result()
            if result is None:
                return True
            if result.status == _COPY_IN:
                if self.rows:
                    pq.put_copy_data(self.rows)
                pq.put_copy_end()
                self._flush()
            elif result.status == _COPY_OUT:
                while (size := pq.get_copy_data(1)[0]) > 0:
                    pass
                if not size:
                    return False
            elif result.status != _FATAL_ERROR:
                self.values.append(
                    result.get_value(0, 0) if result.ntuples and result.nfields else None
                )
            elif pq.status == _CONNECTION_BAD or result.error_field(_SEVERITY) != b"ERROR":
                raise self._lost(result.error_message.decode(errors="replace"))
            else:
                self._failure_now = (result.error_field(_SQLSTATE) or b"XX000").decode()
                self.message = (result.error_field(_MESSAGE) or b"").decode(errors="replace")
        return False

    def _record(self) -> None:
        sent, self.under_way = self.under_way, []
        confirmed, answered = next(self._ticks), len(self.values)
        self.history.unseen |= self._as_written and any(each.foreign for each, _ in sent)
        # The last statement's result comes after its commit, so an error is never one too late.
        for statement, requested in sent[:answered]:
            self.history.record(statement, requested, confirmed)
            if statement.kind in _PREPARES:
                self._binder.apply(statement)
        if error := self._failure_now:
            self.error = self.error or error
            statement, requested = sent[min(answered, len(sent) - 1)]
            self.history.record(statement, requested, confirmed, error)

    def _end(self, error: Exception) -> None:
        """The connection is lost: by a timeout or pg_terminate_backend, or else by a crash."""
        pattern = rf"(?m)^{self.pid} FATAL:  terminating connection due to (.*)"
        causes = re.findall(pattern, self._cluster.log())
        self.ended = _FAREWELLS.get(causes[-1]) if causes else None
        if not self.ended:
            cause = str(error).partition("\n")[0]
            raise self._cluster.failure(
                f"{self.history.name} lost its connection: {cause}"
            ) from None
        self._unsent = []
        if self.under_way:
            # A kill from outside may have come between a commit and its reply.
            self.history.unseen |= any(
                each.kind == kinds.COMMIT or (each.notify and not self.history.in_transaction)
                for each, _ in self.under_way
            )
            self._failure_now = self.ended
            self._record()
        self.history.close(next(self._ticks))

    def _wait(self, events: int) -> None:
        seconds = self.patience()
        poller = select.poll()
        poller.register(self.socket, events)
        if not poller.poll(min(seconds * 1000, 2**31 - 1)):
            raise NoVerdict(f"{self.history.name} got no reply from the server in {seconds:.0f} s")
