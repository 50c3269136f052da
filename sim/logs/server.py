"""What each record of a log means, and which connection it belongs to."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import count

from sim.logs.backend import Backend
from sim.logs.findings import Findings
from sim.logs.message import Message, vxid_of
from sim.logs.record import Record
from sim.logs.spool import Spool
from sim.sql import Reader
from sim.sql import statement as kinds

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
_SAMPLING = re.compile(
    r'parameter "(?:log_(?:statement|transaction)_sample_rate|log_min_duration_sample)" changed'
    r' to "0?\.0*[1-9]'
)


class Server:
    def __init__(self, reader: Reader, spool: Spool, findings: Findings) -> None:
        self.reader = reader
        self.spool = spool
        self.findings = findings
        self.counts = findings.counts
        self._backends: dict[str, Backend] = {}
        self._numbers = count()
        self._room = _KEPT
        self._short = lru_cache(maxsize=256)(reader.message)

    def read(self, records: Iterable[Record]) -> None:
        for record in records:
            severity = record.severity
            if severity == "LOG":
                if not record.context:  # or a function's RAISE LOG wrote it
                    self._log(record)
            elif severity == "DEBUG":
                self._trace(record)
            elif severity == "ERROR" or severity == "FATAL":
                self._error(record)
            elif record.message.startswith("there is already a transaction in progress"):
                self._backend(record).transactions.begins_twice = True
        for backend in self._backends.values():
            backend.inferred_channels()  # one listener's may show that all can be told
        for backend in self._backends.values():
            backend.leave(for_good=not self.counts["disconnection_lines"])

    def _backend(self, record: Record) -> Backend:
        backend = self._backends.get(record.pid)
        if backend and not backend.wrote(record):
            self._close(record.pid, record.at)
            backend = None
        if not backend:
            if len(self._backends) >= self._room:
                self._let_go()
            backend = Backend(next(self._numbers), record, self.spool, self.findings)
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
        self._room = max(_KEPT, 2 * len(self._backends))

    def _log(self, record: Record) -> None:
        text = record.message
        if text.startswith(("statement: ", "execute ")):
            self._statement(record, text, None)
        elif match := _DURATION.match(text):
            took, rest = round(float(match[1]) * 1000), text[match.end() :]
            if self.findings.shortest is None or took < self.findings.shortest:
                self.findings.shortest = took
            if not rest:
                self._backend(record).answered(record)
            elif rest.startswith(("statement: ", "execute ")):
                self._statement(record, rest, took)
        elif text.startswith(("connection received: ", "connection authorized: ")):
            self._connection(record)
        elif text.startswith("disconnection: "):
            self.counts["disconnection_lines"] += 1
            if (backend := self._backends.get(record.pid)) and (
                named := _DISCONNECTED.search(text)
            ):
                backend.name(named[1], named[2])
            self._close(record.pid, record.at)
        elif text.startswith(_RESTARTS):
            self.counts["from_start"] += not self.spool.used
            for pid in list(self._backends):
                self._close(pid, record.at)
        elif _SAMPLING.match(text):
            self.counts["sampling_settings"] += 1

    def _connection(self, record: Record) -> None:
        old = self._backends.get(record.pid)
        authorized = record.message.startswith("connection authorized: ")
        if old and (old.user or old.active or not authorized):
            self._close(record.pid, record.at)
        backend = self._backend(record)
        backend.new = True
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
                message.is_cut = "...'" in record.detail
            else:
                message.lacks_parameters = "$1" in text
        elif record.detail.startswith("prepare: "):
            backend.recall(self.reader.message(record.detail.removeprefix("prepare: ")))
        if took is None:
            self.counts["statement_lines"] += 1
        else:
            self.counts["duration_lines"] += 1
            message.at, message.end = record.at - took, record.at
        message.text = text
        short = len(text) < _SHORT and not parameters
        message.statements = self._short(text) if short else self.reader.message(text, parameters)
        backend.sent(message)

    def _trace(self, record: Record) -> None:
        name, _, argument = record.message.rstrip().partition("(")
        if name == "ProcessIncomingNotify":
            self.counts["wakeup_lines"] += 1
            self._backend(record).woken()
        elif name == "Async_Notify":
            self._backend(record).called(record, kinds.QUERY, argument[:-1])
        elif name == "PreCommit_Notify":
            self._backend(record).committing(record)
        elif name == "AtCommit_Notify":
            self._backend(record).committed()
        elif name == "Async_Listen" or name == "Async_Unlisten":
            kind = kinds.LISTEN if name == "Async_Listen" else kinds.UNLISTEN
            self._backend(record).called(record, kind, argument.rpartition(",")[0])
        elif name == "Async_UnlistenAll":
            self._backend(record).called(record, kinds.UNLISTEN_ALL, "")
        elif name in ("Exec_UnlistenAllCommit", "CleanupListenersOnExit"):
            # Up to 18 one line serves both UNLISTEN * and the exit.
            backend = self._backends.get(record.pid)
            if backend and not (name.startswith("Exec") and backend.is_unlistening()):
                self._close(record.pid, record.at)
        elif name not in ("Exec_ListenPreCommit", "BecomeRegisteredListener"):
            return
        self.counts["trace_lines"] += 1

    def _error(self, record: Record) -> None:
        has_sql = self.counts["statement_lines"] or self.counts["duration_lines"]
        if record.pid in self._backends or (has_sql and record.statement):
            # Where no other statement is logged, the text of the failed ones only misleads.
            statements = self.reader.message(record.statement) if has_sql else ()
            self._backend(record).failed(record, statements)
        if record.severity == "FATAL":
            self._close(record.pid, record.at)
