"""The one client for real servers: libpq's non-blocking calls, so that no backend holds us up."""

from __future__ import annotations

import select
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.server.properties import NO_CRASH, NO_ERROR, NO_HANG

if TYPE_CHECKING:
    import psycopg
    from psycopg.pq.abc import PGresult

#: Seconds for a statement that nothing holds up.
PATIENCE = 30
# libpq's constants.
_COPY_OUT, _COPY_IN, _FATAL_ERROR, _IDLE = 3, 4, 7, 0
_SEVERITY, _SQLSTATE, _MESSAGE, _DETAIL = b"VCMD"


class Broken(Exception):
    """The server has failed so badly that it has to be started again."""

    def __init__(self, property: str, message: str) -> None:
        super().__init__(property, message)
        self.property = property
        self.message = message


class Heard(NamedTuple):
    """All that a NotificationResponse says."""

    pid: int
    channel: str
    payload: str


class Error(NamedTuple):
    severity: str
    sqlstate: str
    message: str
    detail: str

    def __str__(self) -> str:
        said = (each.rstrip(".") for each in (self.message, self.detail) if each)
        return f"{self.severity}: {'. '.join(said)}"


class Connection:
    """`request` sends a message, and `receive` takes what has come. Neither waits for a reply."""

    def __init__(self, connection: psycopg.Connection[Any], name: str) -> None:
        from psycopg import OperationalError

        self.connection = connection
        self.name = name
        self._failure = OperationalError
        self._pq = connection.pgconn
        self._pq.notice_handler = self._take_error  # an idle session's errors come as notices
        self.pid = self._pq.backend_pid
        self.socket = self._pq.socket
        self.busy = False  # no ReadyForQuery yet
        #: Why the connection is gone, if it is.
        self.lost: str | None = None
        #: They stay until their reader removes them.
        self.errors: list[Error] = []
        #: Of the last message, the first cell of each result.
        self.values: list[bytes | None] = []
        self.copy_data = b""  # for the next COPY FROM STDIN
        self._last: PGresult | None = None

    @property
    def in_block(self) -> bool:
        return self._pq.transaction_status != _IDLE

    @property
    def value(self) -> bytes | None:
        return self.values[-1] if self.values else None

    def request(self, sql: str) -> None:
        self.busy, self.values, self._last = True, [], None
        try:
            self._pq.send_query(sql.encode())
            self._flush()
        except self._failure as error:
            self._lose(str(error))

    def receive(self) -> list[Heard]:
        """Returns the notifications."""
        pq = self._pq
        try:
            pq.consume_input()
            self.busy = self.busy and not self._take_results()
        except self._failure as error:
            self._lose(str(error))
        heard = []
        while notification := pq.notifies():
            channel, pid, payload = notification
            heard.append(Heard(pid, _text(channel), _text(payload)))
        return heard

    def wait(self, seconds: float, events: int = select.POLLIN) -> bool:
        """False if the socket has not become ready by then."""
        poller = select.poll()
        poller.register(self.socket, events)
        return bool(poller.poll(min(seconds * 1000, 2**31 - 1)))

    def complete(self, sql: str, seconds: float = PATIENCE) -> list[Heard]:
        """Send a message and wait for its reply. Returns the notifications that came meanwhile."""
        self.request(sql)
        heard = []
        while self.busy:
            if not self.wait(seconds):
                raise Broken(NO_HANG, f"{self.name} gets no answer to {sql[:40]}")
            heard += self.receive()
        return heard

    def query(self, sql: str) -> list[list[str]]:
        """The rows of SQL that must not fail."""
        self.complete(sql)
        self.expect_no_error(sql)
        if not (last := self._last):
            return []
        columns = range(last.nfields)
        return [[_text(last.get_value(row, c)) for c in columns] for row in range(last.ntuples)]

    def expect_no_error(self, sql: str) -> None:
        errors, self.errors = self.errors, []
        if self.lost:
            raise Broken(NO_CRASH, f"{self.name} loses its connection in {sql[:40]}")
        if errors:
            raise Broken(NO_ERROR, f"{self.name} gets {errors[0]} in {sql[:40]}")

    def _lose(self, why: str) -> None:
        self.lost, self.busy = self.lost or why.partition("\n")[0] or "no reason given", False

    def _flush(self) -> None:
        while self._pq.flush():
            if not self.wait(PATIENCE, select.POLLIN | select.POLLOUT):
                raise self._failure("the server has stopped reading")
            self._pq.consume_input()

    def _take_results(self) -> bool:
        """True once all have come."""
        pq = self._pq
        while not pq.is_busy():
            result = pq.get_result()
            if result is None:
                return True
            if result.status == _COPY_IN:
                if self.copy_data:
                    pq.put_copy_data(self.copy_data)
                pq.put_copy_end()
                self._flush()
            elif result.status == _COPY_OUT:
                while (size := pq.get_copy_data(1)[0]) > 0:
                    pass
                if not size:
                    return False
            elif result.status != _FATAL_ERROR:
                self._last = result
                filled = result.ntuples and result.nfields
                self.values.append(result.get_value(0, 0) if filled else None)
            elif result.error_field(_SEVERITY):
                self._take_error(result)
            else:  # libpq's own
                raise self._failure(_text(result.error_message))
        return False

    def _take_error(self, result: PGresult) -> None:
        fields = (_SEVERITY, _SQLSTATE, _MESSAGE, _DETAIL)
        error = Error(*(_text(result.error_field(each)) for each in fields))
        if error.severity in ("ERROR", "FATAL", "PANIC"):
            self.errors.append(error)


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")
