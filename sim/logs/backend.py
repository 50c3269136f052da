"""One connection of the log: which lines belong to which of its messages.

A message stays open until a later line shows how it ended. Under log_statement its text comes
first, and then its trace lines and its error. Under log_min_duration_statement the text comes
after the trace lines, and a message that fails has only its error.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from sim.logs.details import details_of, readable
from sim.logs.inference import Channels, Commits
from sim.logs.message import Call, Message, has_xid, vxid_of
from sim.logs.pipeline import PAUSE
from sim.logs.record import Record
from sim.logs.spool import BEFORE, TRACED, Spool, as_json
from sim.logs.tally import LogCounts
from sim.logs.transactions import Transactions
from sim.notify.timed.traffic import events
from sim.notify.timed.traffic.events import UNKNOWN_CHANNEL
from sim.sql import statement as kinds
from sim.sql.statement import Statement

_IN_BIND = re.compile(r"portal .*parameter \$\d")
_NAMELESS = ("", "[unknown]")


class LoggedBackend:
    def __init__(self, number: int, record: Record, spool: Spool, tally: LogCounts) -> None:
        self.transactions = Transactions(number, record.pid, spool, tally)
        self.user = self.database = ""
        self.new = False  # the log shows it connect
        self.seen = self._opened = record.at
        self._number, self._spool, self._tally = number, spool, tally
        self._session = record.session
        self._open: Message | None = None
        self._pid = record.pid
        self._id: int | None = None  # the last local transaction id, plus those that showed none
        self._notified: set[str] = set()  # by the trace, in this transaction
        self._wakeups: Counter[Channels] | None = None  # if only they show that it listens
        self.name(record.user, record.database)

    @property
    def active(self) -> bool:
        return self._open is not None or self.transactions.first is not None

    def name(self, user: str, database: str) -> None:
        self.user = self.user or ("" if user in _NAMELESS else user)
        self.database = self.database or ("" if database in _NAMELESS else database)

    def wrote(self, record: Record) -> bool:
        """Or has another connection been given this one's pid?"""
        if record.session != self._session and record.session and self._session:
            return False
        if record.database != self.database or record.user != self.user:
            self.name(record.user, record.database)
            same_database = record.database in (self.database, *_NAMELESS)
            return same_database and record.user in (self.user, *_NAMELESS)
        return True

    def sent(self, message: Message) -> None:
        """A line with a statement's text."""
        earlier = self._open
        if earlier and earlier.text is None and earlier.is_part_of(message, self._tally.tick):
            message.take_trace(earlier)
        elif earlier:
            earlier.followed = message.extended and (
                message.at - (earlier.end or earlier.at) <= PAUSE
                or any(each.opaque for each in earlier.statements)
            )
            self.transactions.run(earlier, message.vxid)
        self._open = message
        coverage = self._tally.coverage
        message.epoch, message.may_flush = coverage.epoch, coverage.flushes
        message.in_trace = self.transactions.traced

    def count_ids(self, record: Record, statements: Sequence[Statement] = ()) -> None:
        """Each transaction takes the next local id, so a gap is one that was not logged.

        A line that is written after the commit shows the id 0.
        """
        local, coverage = record.vxid.partition("/")[2], self._tally.coverage
        if not local.isdecimal():
            return
        if self.transactions.listened or any(e.name in ("call", "do") for e in statements):
            self._id = None  # wakeups and procedures use up ids too
        elif local != "0":
            if self._id is not None and (step := int(local) - self._id) > 0:
                coverage.ids_checked += 1
                coverage.ids_missing += step - 1
            self._id = int(local)
        ends = not statements or statements[0].kind in (kinds.COMMIT, kinds.ROLLBACK)
        if len(statements) > 1:  # which may be several transactions
            self._id = None
        elif self._id is not None and local == "0" and not ends:
            self._id += 1
            coverage.ids_checked += 1

    def warned(self) -> None:
        """That no transaction is in progress."""
        if self._open:
            self._open.warned = True
        self.transactions.in_step = True

    @property
    def in_commit(self) -> bool:
        return bool(self._open and self._open.commit_at is not None and not self._open.committed)

    def recall(self, source: Sequence[Statement]) -> None:
        """The line of an EXECUTE tells what was prepared, perhaps before the log began."""
        for statement in source:
            if statement.kind == kinds.PREPARE:
                self.transactions.sql.execute(statement._replace(more=True))

    def answered(self, record: Record, took: int) -> None:
        """A line with nothing but a duration."""
        message = self._open
        if message and message.text is not None and message.end is None:
            message.end = record.at
            return
        self._tally.coverage.bare_durations += 1
        own = self.transactions
        if not (message and message.logged_after) or message.extended or own.traced:
            return
        if all(each.notify for each in message.statements) and not own.sql.in_block:
            again = Message(record.at - took, "")
            again.text, again.statements = message.text, message.statements
            again.end, again.logged_after, again.guessed = record.at, True, True
            self.sent(again)

    def called(self, record: Record, call: Call) -> None:
        kind, channel, _ = call
        message, vxid = self._open, vxid_of(record)
        own = self.transactions
        may_listen = own.listened or own.uncommitted is not None or (message and message.calls)
        if kind in (kinds.UNLISTEN, kinds.UNLISTEN_ALL) and not may_listen:
            return  # Async_Unlisten returns early too, and no commit is traced
        if message is None or message.end is not None or not message.goes_on_with(vxid):
            message = self._next_transaction(record)
        if kind == kinds.QUERY:
            if own.uncommitted != vxid and not message.calls:
                self._notified.clear()
            self._notified.add(channel)
        message.calls.append(call)
        message.fired_trigger |= bool(record.context)
        message.vxid = vxid or message.vxid

    def committing(self, record: Record) -> None:
        message, vxid = self._open, vxid_of(record)
        if message is None or message.is_over() or not message.goes_on_with(vxid):
            message = self._next_transaction(record)
        message.commit_at, message.vxid = record.at, vxid or message.vxid
        message.wrote = has_xid(record)

    def committed(self, record: Record) -> None:
        if (message := self._open) and message.commit_at is not None:
            tick = self._tally.tick
            message.committed = True
            message.took = (record.at // tick - message.commit_at // tick) * tick
        if self._notified:
            self._commits().add(frozenset(self._notified))
            self._notified.clear()

    def _commits(self) -> Commits:
        return self._tally.commits[self.database]

    def inferred_channels(self) -> list[str]:
        return self._commits().channels(self._wakeups) if self._wakeups else []

    def _unnamed(self, record: Record) -> Message:
        self._settle(vxid_of(record))
        self._open = Message(record.at, vxid_of(record))
        self._open.may_flush = self._tally.coverage.flushes
        return self._open

    def _next_transaction(self, record: Record) -> Message:
        """For a trace line that the open message's transaction does not account for."""
        message = self._open
        goes_on = message and message.calls and message.end is None
        if not (message and goes_on and (rest := message.split(record.at, vxid_of(record)))):
            return self._unnamed(record)
        self._settle()
        self._open = rest
        return rest

    def is_unlistening(self) -> bool:
        """Is this line of Exec_UnlistenAllCommit that of an UNLISTEN *?"""
        message = self._open
        if not (message and message.committed):
            return False
        message.unlistens += 1
        asked = message.calls.count(Call(kinds.UNLISTEN_ALL, "")) + self.transactions.unlistens
        return message.unlistens <= asked

    def woken(self, at: int) -> None:
        """ProcessIncomingNotify runs only in a listener, and only between transactions."""
        transactions = self.transactions
        if self._open or transactions.uncommitted is not None:
            self._settle()
            transactions.abandon(at - 1)
        if not transactions.listened:
            transactions.listened = transactions.inferred = True
            transactions.channels.add(UNKNOWN_CHANNEL)
            self._wakeups = Counter()
        if self._wakeups is not None:
            self._commits().count(self._wakeups)

    def failed(self, record: Record, statements: Sequence[Statement], sqlstate: str | None) -> None:
        message = self._open
        if message and message.text is None and not message.committed:
            if not message.goes_on_with(vxid_of(record)):
                message = self._unnamed(record)
            message.statements = statements
        elif not (message and self._is_error_of(message, record)):
            if message and message.text is None and len(statements) > 1 and not message.error:
                message.statements = statements  # a COMMIT among them had run
            elif record.severity == "FATAL" and not (record.statement or sqlstate):
                return
            else:
                message = self._unnamed(record)
                message.statements = statements
        message.error = record.message
        self.transactions.failure = sqlstate
        self._settle()
        self.transactions.failure, unrecorded = None, self.transactions.failure
        if unrecorded:
            self.refused(record.at, unrecorded)

    def refused(self, at: int, sqlstate: str) -> None:
        """An incident, in a transaction that goes on or of which the log shows nothing else."""
        self.transactions.emit(at, events.FAIL, details_of(error=sqlstate), 1)

    @staticmethod
    def _is_error_of(message: Message, record: Record) -> bool:
        vxid = vxid_of(record)
        if message.text is None or message.is_over() or _IN_BIND.search(record.context):
            return False
        if len(message.statements) < 2 and not message.goes_on_with(vxid):
            return False
        if record.statement:
            same = message.end is None and record.statement.rstrip() == message.text.rstrip()
            return same and not message.survives(record.message)
        return record.severity != "FATAL"  # it was raised at Sync, by the commit

    def _settle(self, following_vxid: str = "") -> None:
        if message := self._open:
            self._open = None
            self.transactions.run(message, following_vxid)

    def holds_nothing(self) -> bool:
        self._settle()
        return self.transactions.holds_nothing()

    def close(self, at: int) -> None:
        """It has disconnected."""
        self._settle()
        self.transactions.abandon(self.transactions.last if self._tally.coverage.quiet else at)
        self._register(at)

    def leave(self, *, for_good: bool) -> None:
        """The log says no more of it. A replay need not keep one that holds nothing."""
        self._settle()
        transactions = self.transactions
        self._tally.counts["unfinished"] += transactions.may_notify
        self._register(self.seen if for_good and transactions.holds_nothing() else None)

    def _register(self, end: int | None) -> None:
        """Its first event comes last, when its database is known, and whether it listens."""
        own = self.transactions
        if own.first is None and not (own.inferred or (self.new and self.database)):
            return
        channels = [readable(each) for each in self.inferred_channels()]
        details = {
            "database": readable(self.database), "user": readable(self.user), "new": self.new,
            "pid": self._pid.isdecimal() and int(self._pid), "listens": own.listened,
            "lasts": self.new and end and max(1, end - self._opened),
            "listening": own.inferred and (channels or [UNKNOWN_CHANNEL]),
        }  # fmt: skip
        at = self._opened if self.new or own.first is None else own.first
        at = min(at, own.first - 1) if own.first is not None else at
        own.last = max(own.last, at)
        text = as_json({key: value for key, value in details.items() if value})
        before = own.inferred and not self.new
        self._spool.add(BEFORE if before else at, self._number, events.CONNECT, text)
        if end is not None:
            own.emit(end, events.DISCONNECT)
        coverage = self._tally.coverage
        if own.hid and own.traced_in == coverage.epoch == 0 and not coverage.partly_traced:
            self._spool.add(BEFORE, self._number, TRACED)
