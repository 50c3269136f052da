"""One connection, driven through libpq's non-blocking calls and keeping its History."""

from __future__ import annotations

import select
import time
from collections.abc import Iterator, Sequence

from sim.base.errors import NoVerdict
from sim.server.cluster import Cluster
from sim.server.history import LAST_TICK, Delivery, History
from sim.sql import statement as kinds
from sim.sql.statement import Statement

PATIENCE = 120  # seconds for a statement, on top of its pg_sleep

WRITE = "INSERT INTO public.stand_in DEFAULT VALUES"
READ = "SELECT 1"
# Counting wakeups, and reading SQL as the server does, depend on these.
_OUR_SETTINGS = (
    "trace_notify",
    "log_min_messages",
    "client_encoding",
    "names",
    "standard_conforming_strings",
)
ROLLBACK = Statement(kinds.ROLLBACK, "ROLLBACK")
_PING = Statement(kinds.QUERY, "")
_FATAL_ERROR, _CONNECTION_BAD, _SQLSTATE = 7, 1, ord("C")  # libpq's constants


def sql_for(statement: Statement) -> str:
    """The text to send. The cluster has none of the user's tables, so table work has stand-ins."""
    if statement.opaque:
        return WRITE if statement.writes else READ
    if statement.kind == kinds.SET and statement.name in _OUR_SETTINGS:
        return "RESET application_name"
    return statement.text


class Client:
    def __init__(self, cluster: Cluster, name: str, database: str, ticks: Iterator[int]) -> None:
        from psycopg import OperationalError

        self._lost = OperationalError
        self._cluster = cluster
        self._connection = cluster.connect(database)
        self._pq = self._connection.pgconn
        self._ticks = ticks
        self.pid = self._pq.backend_pid
        self.socket = self._pq.socket
        self.history = History(name, self.pid, database)
        self.deliveries = 0
        #: Sent and not yet answered, each with the tick of its request.
        self.under_way: list[tuple[Statement, int]] = []
        #: Of the last request: the SQLSTATE that cut it short, and its result's first cell.
        self.error: str | None = None
        self.value: bytes | None = None
        self._answered = 0

    def send(self, statements: Sequence[Statement]) -> None:
        """One message, and so one round trip. `listen` takes the reply."""
        self.under_way = [(each, next(self._ticks)) for each in statements]
        self.error = None
        self._answered = 0
        try:
            self._pq.send_query(";".join(map(sql_for, statements)).encode())
            while self._pq.flush():
                self._wait(select.POLLIN | select.POLLOUT)
                self._pq.consume_input()
        except self._lost as error:
            raise self._failure(error) from None

    def listen(self) -> int:
        """Take what has arrived, without waiting. Returns the number of notifications."""
        pq = self._pq
        try:
            pq.consume_input()
            complete = bool(self.under_way) and self._take_results()
        except self._lost as error:
            raise self._failure(error) from None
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
        if complete:
            self._record()
        return heard

    def execute(self, statement: Statement) -> None:
        self.send((statement,))
        self.finish()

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
                raise self._failure(error) from None
            time.sleep(0.002)
            self.listen()
        self.finish()

    def patience(self) -> float:
        """Seconds that what is under way may take."""
        return PATIENCE + sum(statement.sleep for statement, _ in self.under_way) / 1e9

    def close(self) -> None:
        self.history.close(next(self._ticks))
        self._cluster.disconnect(self._connection)

    def _take_results(self) -> bool:
        pq = self._pq
        while not pq.is_busy():
            result = pq.get_result()
            if result is None:
                return True
            if result.status != _FATAL_ERROR:
                self._answered += 1
                self.value = result.get_value(0, 0) if result.ntuples and result.nfields else None
            elif pq.status != _CONNECTION_BAD and (code := result.error_field(_SQLSTATE)):
                self.error = code.decode()
            else:
                raise self._lost(result.error_message.decode(errors="replace"))
        return False

    def _record(self) -> None:
        sent, self.under_way = self.under_way, []
        confirmed = next(self._ticks)
        # The last statement's result comes after its commit, so an error is never one too late.
        for statement, requested in sent[: self._answered]:
            self.history.record(statement, requested, confirmed)
        if self.error:
            statement, requested = sent[min(self._answered, len(sent) - 1)]
            self.history.record(statement, requested, confirmed, self.error)

    def _wait(self, events: int) -> None:
        seconds = self.patience()
        poller = select.poll()
        poller.register(self.socket, events)
        if not poller.poll(min(seconds * 1000, 2**31 - 1)):
            raise NoVerdict(f"{self.history.name} got no reply from the server in {seconds:.0f} s")

    def _failure(self, error: Exception) -> NoVerdict:
        cause = str(error).partition("\n")[0]
        return self._cluster.failure(f"{self.history.name} lost its connection: {cause}")
