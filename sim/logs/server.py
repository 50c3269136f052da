"""What each record of a log means, and which connection it belongs to."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import count

from sim.logs.backend import LoggedBackend
from sim.logs.coverage import STATEMENTS, TRACE
from sim.logs.details import cut
from sim.logs.incidents import Incidents
from sim.logs.message import Call, Message, has_xid, vxid_of
from sim.logs.record import SECOND, Record
from sim.logs.spool import Spool
from sim.logs.tally import LogCounts
from sim.sql import Reader
from sim.sql import statement as kinds
from sim.sql.statement import Statement, length

#: Beyond so many, the connections that have been idle longest and hold nothing are let go.
_KEPT = 2000
_SHORT = 32  # BEGIN, COMMIT and their like, which are half of most logs
_DURATION = re.compile(r"duration: (\d{1,12}\.\d+) ms(?: *\Z|  )")
_PARAMETER = re.compile(r"\$\d+ = (?:NULL|('(?:[^']++|'')*+'))")
_AUTHORIZED = re.compile(
    r"user=(.*?) database=(.*?)(?: application_name=.*| SSL enabled.*| GSS \(.*)?\Z", re.DOTALL
)
_DISCONNECTED = re.compile(r"user=(.*?) database=(.*?) host=", re.DOTALL)
_RESTARTS = (
    "database system is ready to accept connections",
    "database system is shut down",
    "terminating any other active server processes",
)
#: DEBUG lines of the server's own processes, which no session's SET brings about.
_OF_THE_SERVER = (
    "registering background worker", "checkpoint record is at", "starting background worker",
    "autovacuum", "checkpointer updated", "performing replication slot checkpoint",
)  # fmt: skip
_IN_FUNCTION = re.compile(r'SQL statement "(.*?)"(?:\nPL/pgSQL function |\Z)', re.DOTALL)


class LoggedServer:
    def __init__(self, reader: Reader, spool: Spool, tally: LogCounts) -> None:
        self.reader = reader
        self.spool = spool
        self.tally = tally
        self.counts = tally.counts
        self.coverage = tally.coverage
        self._incidents = Incidents(spool)
        self._plain = Reader()
        self._payload = lru_cache(maxsize=256)(self._payload_in)
        self._backends: dict[str, LoggedBackend] = {}
        self._numbers = count()
        self._room = _KEPT
        self._short = lru_cache(maxsize=256)(reader.message)

    def read(self, records: Iterable[Record]) -> None:
        for record in records:
            severity = record.severity
            if severity == "LOG":
                if record.message.startswith("process "):
                    self._incidents.wait(record)
                elif not record.context:  # or a function's RAISE LOG wrote it
                    self._log(record)
            elif severity == "DEBUG":
                self._trace(record)
            elif severity == "ERROR" or severity == "FATAL":
                self._error(record)
            elif record.message.startswith("there is already a transaction in progress"):
                self._backend(record).transactions.begins_twice = True
            elif record.message.startswith("there is no transaction in progress"):
                self._backend(record).warned()
            else:
                self._incidents.warning(record)
        for backend in self._backends.values():
            backend.inferred_channels()  # one listener's may show that all can be told
        for backend in self._backends.values():
            backend.leave(for_good=not self.counts["disconnection lines"])

    def _backend(self, record: Record) -> LoggedBackend:
        backend = self._backends.get(record.pid)
        if backend and not backend.wrote(record):
            self._close(record.pid, record.at)
            backend = None
        if not backend:
            if len(self._backends) >= self._room:
                self._let_go()
            backend = LoggedBackend(next(self._numbers), record, self.spool, self.tally)
            self._backends[record.pid] = backend
        backend.seen = record.at
        return backend

    def _close(self, pid: str, at: int) -> None:
        if backend := self._backends.pop(pid, None):
            backend.close(at)

    def _let_go(self) -> None:
        """A log without disconnections would otherwise keep every process that it ever names."""
        by_age = sorted(self._backends.items(), key=lambda each: each[1].seen)
        for pid, backend in by_age[: len(by_age) // 2]:
            if backend.holds_nothing():
                self._backends.pop(pid).leave(for_good=True)
        self.counts["let go"] += 1
        self._room = max(_KEPT, 2 * len(self._backends))

    def _log(self, record: Record) -> None:
        text = record.message
        if text.startswith(("statement: ", "execute ")):
            self._statement(record, text, None)
        elif match := _DURATION.match(text):
            took, rest = round(float(match[1]) * 1000), text[match.end() :]
            if not rest:
                self._backend(record).answered(record, took)
                return
            if self.coverage.shortest is None or took < self.coverage.shortest:
                self.coverage.shortest = took
            if rest.startswith(("statement: ", "execute ")):
                self._statement(record, rest, took)
            elif backend := self._backends.get(record.pid):  # parse or bind
                backend.count_ids(record)
        elif text.startswith(("connection received: ", "connection authorized: ")):
            self._connection(record)
        elif text.startswith("disconnection: "):
            self.counts["disconnection lines"] += 1
            if (backend := self._backends.get(record.pid)) and (
                named := _DISCONNECTED.search(text)
            ):
                backend.name(named[1], named[2])
            self._close(record.pid, record.at)
        elif text.startswith(_RESTARTS):
            self.coverage.from_start |= not (self.spool.used or self.coverage.periods)
            for pid in list(self._backends):
                self._close(pid, record.at)
        elif self.coverage.changed(text, record.at):
            known = self.counts["connection lines"] and not self.counts["let go"]
            self.coverage.open_before = len(self._backends) if known else None

    def _connection(self, record: Record) -> None:
        old = self._backends.get(record.pid)
        authorized = record.message.startswith("connection authorized: ")
        if old and (old.user or old.active or not authorized):
            self._close(record.pid, record.at)
        backend = self._backend(record)
        backend.new = backend.transactions.in_step = True
        self.counts["connection lines"] += 1
        if authorized and (named := _AUTHORIZED.search(record.message)):
            backend.name(named[1], named[2])

    def _statement(self, record: Record, line: str, took: int | None) -> None:
        head, _, text = line.partition(": ")
        backend = self._backend(record)
        message = Message(record.at, vxid_of(record))
        parameters: tuple[str | None, ...] = ()
        if head != "statement":
            if head.startswith("execute fetch from "):  # more rows of a statement that has run
                return
            message.extended = True
            if record.detail.startswith(("Parameters: ", "parameters: ")):
                quoted = _PARAMETER.findall(record.detail)
                parameters = tuple([q[1:-1].replace("''", "'") if q else None for q in quoted])
            else:
                message.lacks_parameters = "$1" in text
        elif record.detail.startswith("prepare: "):
            backend.recall(self.reader.message(record.detail.removeprefix("prepare: ")))
        message.text = text
        if parameters:
            statements = self._with_parameters(message, text, parameters)
        else:
            statements = self._short(text) if len(text) < _SHORT else self.reader.message(text)
        message.statements, coverage = statements, self.coverage
        for each in statements if len(text) >= _SHORT else ():
            self.tally.names.read(each)
        if took is None:
            coverage.statement_lines += 1
            if (coverage.quiet or not coverage.every_statement) and all(
                map(_is_no_mod, statements)
            ):
                coverage.shows(STATEMENTS, record.at)
        else:
            coverage.duration_lines += 1
            message.at, message.end, message.logged_after = record.at - took, record.at, True
        message.has_xid = has_xid(record)
        if took is not None and not message.vxid:  # after the commit, every line has the id 0
            message.has_xid = message.has_xid or None
        if coverage.duration_lines:
            backend.count_ids(record, statements)
        backend.sent(message)

    def _with_parameters(
        self, message: Message, text: str, values: tuple[str | None, ...]
    ) -> tuple[Statement, ...]:
        """log_parameter_max_length ends a value that it cuts with three dots."""
        statements, coverage = self.reader.message(text, values), self.coverage
        is_cut = []
        for value in values:
            if value and value.endswith("...") and length(value) > coverage.longest_parameter:
                is_cut.append(value)
            elif value and len(value) > coverage.longest_parameter:
                coverage.longest_parameter = len(value)
        if not is_cut or len(statements) != 1:
            return statements
        message.lacks_parameters = True
        # What changes with another end is what the log does not show.
        others = [f"{each[:-3]}?" if each and each in is_cut else each for each in values]
        (one,), (other,) = statements, self.reader.message(text, others)
        if [n.channel for n in one.notify] != [n.channel for n in other.notify] or (
            one.effect != other.effect
        ):
            return (one._replace(notify=(), effect=None, opaque=True, unread="a value is cut"),)
        pairs = zip(one.notify, other.notify, strict=True)
        notify = (
            a if a == b else cut(a.channel, a.payload.partition("...")[0] * ("..." in a.payload))
            for a, b in pairs
        )
        return (one._replace(notify=tuple(notify)),)

    def _payload_in(self, context: str, channel: str) -> str | None:
        """The innermost statement of a CONTEXT, if it can only ever send one payload."""
        if not (match := _IN_FUNCTION.match(context)):
            return None
        statements = self._plain.message(match[1])
        sent = {each[:2] for statement in statements for each in statement.notify}
        if len(sent) != 1 or any(each.opaque for each in statements):
            return None
        name, payload = sent.pop()
        return payload if name == channel else None

    def _trace(self, record: Record) -> None:
        name, _, argument = record.message.rstrip().partition("(")
        coverage = self.coverage
        if name == "ProcessIncomingNotify":
            backend = self._backend(record)
            backend.woken(record.at)
            if not coverage.quiet:
                self.counts["wakeup lines"] += 1
            elif record.at > (coverage.periods[-1][1] or 0) + SECOND:
                coverage.still_tracing[record.pid] = None
            coverage.trace_lines += 1
            return
        if name == "Async_Notify":
            channel = argument[:-1]
            payload = self._payload(record.context, channel) if record.context else None
            call = Call(kinds.QUERY, channel, payload)
        elif name == "PreCommit_Notify":
            return self._backend(record).committing(record)
        elif name == "AtCommit_Notify":
            return self._backend(record).committed(record)
        elif name == "Async_Listen" or name == "Async_Unlisten":
            kind = kinds.LISTEN if name == "Async_Listen" else kinds.UNLISTEN
            call = Call(kind, argument.rpartition(",")[0])
        elif name == "Async_UnlistenAll":
            call = Call(kinds.UNLISTEN_ALL, "")
        elif name in ("Exec_UnlistenAllCommit", "CleanupListenersOnExit"):
            # Up to 18 one line serves both UNLISTEN * and the exit.
            known = self._backends.get(record.pid)
            if known and not (name.startswith("Exec") and known.is_unlistening()):
                self._close(record.pid, record.at)
            return
        else:
            coverage.debug_everywhere |= name.startswith(_OF_THE_SERVER) and not coverage.epoch
            return
        backend = self._backend(record)
        backend.called(record, call)
        backend.transactions.traced_in = coverage.epoch
        coverage.trace_lines += 1
        coverage.shows(TRACE, record.at)

    def _error(self, record: Record) -> None:
        coverage, backend = self.coverage, self._backends.get(record.pid)
        sqlstate = self._incidents.error(record, in_commit=bool(backend and backend.in_commit))
        has_sql = coverage.has_statements
        if not coverage.quiet and (backend or (has_sql and record.statement)):
            # Where no other statement is logged, the text of the failed ones only misleads.
            statements = self.reader.message(record.statement) if has_sql else ()
            backend = self._backend(record)
            backend.count_ids(record, statements)
            backend.failed(record, statements, sqlstate)
        elif sqlstate:
            self._backend(record).refused(record.at, sqlstate)
        if record.severity == "FATAL":
            self._close(record.pid, record.at)


def _is_no_mod(statement: Statement) -> bool:
    """Would only log_statement = all log it?"""
    if statement.kind != kinds.QUERY:
        return statement.kind not in (kinds.EXECUTE, kinds.PREPARE, kinds.SYNTAX_ERROR)
    return statement.name in ("select", "show") or bool(statement.notify and not statement.name)
