"""Connections: ordinary ones, and those whose backend moves one pause point at a time."""

from __future__ import annotations

import select
import time
from collections import deque
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.notify.machine import steps
from sim.server.stepping import points
from sim.server.stepping.queue import Queue
from sim.server.stepping.tracer import Call, Tracee

if TYPE_CHECKING:
    import psycopg
    from psycopg.pq.abc import PGresult

NO_ERROR, NO_HANG, NO_CRASH = "NoError", "NoHang", "NoCrash"
#: Seconds for a statement that nothing holds up.
PATIENCE = 30
_SEVERITY, _SQLSTATE, _MESSAGE, _DETAIL = map(ord, "VCMD")


class Broken(Exception):
    """The server has failed so badly that the schedule ends, and it has to be started again."""

    def __init__(self, property: str, message: str) -> None:
        super().__init__(property, message)
        self.property = property
        self.message = message


class Delivery(NamedTuple):
    channel: str
    payload: str


class Error(NamedTuple):
    sqlstate: str
    text: str


class Client:
    """A connection on libpq's own level, since a backend that is paused must not hold us up."""

    def __init__(self, connection: psycopg.Connection[Any], name: str) -> None:
        self.connection = connection
        self.name = name
        self._libpq = connection.pgconn
        self._libpq.notice_handler = self._take  # an idle session's errors come as notices
        self.pid = self._libpq.backend_pid
        self.socket = self._libpq.socket
        self.connected = True
        self.busy = False  # no ReadyForQuery yet
        self.rows: list[list[str]] = []
        self.inbox: deque[Delivery | Error] = deque()

    def send(self, sql: str) -> None:
        import psycopg

        self.busy, self.rows = True, []
        with suppress(psycopg.OperationalError):  # a lost connection shows when we receive
            self._libpq.send_query(sql.encode())
            while self._libpq.flush():
                select.select([], [self.socket], [], PATIENCE)

    def receive(self) -> None:
        """Take in whatever has arrived."""
        import psycopg

        libpq = self._libpq
        try:
            libpq.consume_input()
        except psycopg.OperationalError:
            self.connected = self.busy = False
            return
        while self.busy and not libpq.is_busy():
            if (result := libpq.get_result()) is None:
                self.busy = False
            else:
                self._take(result)
        while notify := libpq.notifies():
            self.inbox.append(Delivery(_text(notify.relname), _text(notify.extra)))

    def ask(self, sql: str) -> list[list[str]]:
        """Run a statement on a backend that is not traced."""
        self.send(sql)
        deadline = time.monotonic() + PATIENCE
        while self.busy:
            if not select.select([self.socket], [], [], max(0, deadline - time.monotonic()))[0]:
                raise Broken(NO_HANG, f"{self.name} gets no answer to {sql[:40]}")
            self.receive()
        self.expect_no_error(sql)
        return self.rows

    def expect_no_error(self, sql: str) -> None:
        errors = [each for each in self.inbox if isinstance(each, Error)]
        self.inbox.clear()
        if not self.connected:
            raise Broken(NO_CRASH, f"{self.name} loses its connection in {sql[:40]}")
        if errors:
            raise Broken(NO_ERROR, f"{self.name} gets {errors[0].text} in {sql[:40]}")

    def _take(self, result: PGresult) -> None:
        severity = _text(result.error_field(_SEVERITY))
        if severity in ("ERROR", "FATAL", "PANIC"):
            said = (_text(result.error_field(field)).rstrip(".") for field in (_MESSAGE, _DETAIL))
            text = f"{severity}: {'. '.join(filter(None, said))}"
            self.inbox.append(Error(_text(result.error_field(_SQLSTATE)), text))
        columns = range(result.nfields)
        self.rows += (
            [_text(result.get_value(r, c)) for c in columns] for r in range(result.ntuples)
        )


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


class Session(Client):
    """A client and its traced backend."""

    def __init__(self, connection: psycopg.Connection[Any], queue: Queue, postmaster: int) -> None:
        super().__init__(connection, "a new session")
        # A first use of the queue takes locks to attach to shared tables, which is no step.
        self.ask("LISTEN p; NOTIFY p")
        self.ask("UNLISTEN *")
        oid = self.ask("SELECT oid FROM pg_database WHERE datname = current_database()")
        self.key = queue.key(self.pid, int(oid[0][0]))
        self.tracee = Tracee(self.pid, postmaster)
        self.course = points.Course(self.tracee, partial(queue.registered, self.key))
        #: The step that it is paused before, and the call that begins that step.
        self.at: str | None = None
        self.call = Call("", 0, 0)
        #: Pause points to run through, or None for all of them.
        self.ignores: frozenset[str] | None = None

    @property
    def gone(self) -> bool:
        return self.tracee.exit_code is not None

    @property
    def where(self) -> str:
        if self.gone:
            return steps.GONE
        return self.at or (points.BLOCKED if self.busy or self.course.reading else steps.IDLE)

    def resume(self, *, fail: bool = False) -> None:
        self.at = None
        self.tracee.resume(fail=fail)

    def attend(self) -> bool:
        """Deal with the backend's stop, if it has stopped at a call."""
        call = self.tracee.poll()
        if call is None:
            return self.gone
        step = self.course.point(call)
        if step is None or self.ignores is None or step in self.ignores:
            self.tracee.resume()
        else:
            self.at, self.call = step, call
        return True
