"""A connection to somebody's production server: every wait ends, and no transaction stays open.

Each call is one message, and so one transaction, with its own timeouts. Nothing is SET for the
session, which behind a pooler would be somebody else's next.
"""

from __future__ import annotations

import re
import selectors
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from sim.base.errors import InputError, NoVerdict

if TYPE_CHECKING:
    from psycopg.errors import Diagnostic

CONNECT_SECONDS = 10
#: For the server to end a statement, and for us to give up on a server that does not.
STATEMENT_SECONDS, REPLY_SECONDS = 5, 15
_TIMEOUT = f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s'; "
Row = list[str | None]


class Refused(Exception):
    """The server answered with an error, and the connection goes on."""

    def __init__(self, sqlstate: str, message: str) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class MonitoringConnection:
    def __init__(self, conninfo: str) -> None:
        try:
            import psycopg
            from psycopg.conninfo import conninfo_to_dict
        except ImportError:
            raise NoVerdict("diagnose needs psycopg: pip install '.[postgres]'") from None
        if "=" not in conninfo and "://" not in conninfo and re.fullmatch(r"[\w$-]+", conninfo):
            conninfo = f"dbname={conninfo}"  # as psql takes it
        try:
            given = conninfo_to_dict(conninfo)
        except (psycopg.Error, ValueError):  # its message would quote the text, password and all
            raise InputError(
                "cannot read the connection string; write it like 'host=db dbname=app user=me' "
                "or postgresql://me@db/app, with a URI's special characters percent-encoded"
            ) from None
        own = {"connect_timeout": str(CONNECT_SECONDS), "fallback_application_name": "notifysim"}
        merged = psycopg.conninfo.make_conninfo("", **own | given | {"client_encoding": "UTF8"})
        try:
            self._connection = psycopg.connect(merged, autocommit=True, prepare_threshold=None)
        except (psycopg.Error, ValueError) as error:
            raise InputError(f"cannot connect: {_reason(error, conninfo)}") from None
        self._libpq = self._connection.pgconn
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._libpq.socket, selectors.EVENT_READ)
        #: The details of the server's warnings.
        self.warnings: list[str] = []
        self._connection.add_notice_handler(self._warned)
        #: The process that the server named at login. A pooler makes one up.
        self.login_pid = self._libpq.backend_pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._selector.close()
        self._connection.close()

    def row(self, sql: str) -> list[str]:
        """The only row, with NULL as empty text."""
        return [each or "" for each in self.rows(sql)[0]]

    def rows(self, sql: str, meanwhile: Callable[[], float] | None = None) -> list[Row]:
        """Of the last statement, as text. Raises Refused, or NoVerdict if the server is gone.

        `meanwhile` is called during the wait, and returns the time at which to call it again.
        """
        from psycopg import OperationalError, pq

        libpq, deadline = self._libpq, time.monotonic() + REPLY_SECONDS
        results = []
        try:
            libpq.send_query((_TIMEOUT + sql).encode())
            while True:
                while libpq.flush() or libpq.is_busy():
                    until = min(deadline, meanwhile()) if meanwhile else deadline
                    if not self._receive(until) and until == deadline:
                        raise NoVerdict(f"the server has not answered for {REPLY_SECONDS} s")
                if (result := libpq.get_result()) is None:
                    break
                results.append(result)
        except OperationalError as error:
            said = [each.error_message.decode(errors="replace") for each in results]
            raise _lost(next(filter(None, said), str(error))) from None
        last = results[-1]
        if last.status == pq.ExecStatus.FATAL_ERROR:
            if libpq.status != pq.ConnStatus.OK:
                raise _lost(last.error_message.decode(errors="replace"))
            fields = pq.DiagnosticField.SQLSTATE, pq.DiagnosticField.MESSAGE_PRIMARY
            raise Refused(*(_text(last.error_field(each)) or "" for each in fields))
        columns = range(last.nfields)
        return [[_text(last.get_value(n, each)) for each in columns] for n in range(last.ntuples)]

    def hears(self, seconds: float) -> bool:
        """Whether a notification has come since the last call, or comes within that time."""
        from psycopg import OperationalError

        deadline = time.monotonic() + seconds
        try:
            while not self._libpq.notifies():
                if not self._receive(deadline):
                    return False
        except OperationalError as error:
            raise _lost(str(error)) from None
        return True

    def _receive(self, deadline: float) -> bool:
        if not self._selector.select(max(0, deadline - time.monotonic())):
            return False
        self._libpq.consume_input()
        return True

    def _warned(self, notice: Diagnostic) -> None:
        self.warnings.append(notice.message_detail or "")


def _text(value: bytes | None) -> str | None:
    return None if value is None else value.decode(errors="replace")


def _lost(why: str) -> NoVerdict:
    return NoVerdict(f"the connection to the server was lost: {' '.join(why.split())[:200]}")


def _reason(error: Exception, conninfo: str) -> str:
    """libpq's, unless a mistyped URI has put a part of the password where libpq would quote it."""
    if re.search(r"://[^/?@]*:.*[@/?].*@", conninfo):
        return "check the URI, and percent-encode any @, / or ? in its password"
    said = " ".join(str(error).partition("Multiple connection attempts")[0].split())
    return said.removeprefix("connection failed: ").removeprefix("connection is bad: ")
