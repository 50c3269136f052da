"""A connection's messages, once it is known how each ended, as the events of a traffic file."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from typing import Any

from sim.logs.findings import Findings
from sim.logs.message import UNSEEN, Message, distinct, made_up, traced_calls
from sim.logs.record import stamp
from sim.logs.spool import Spool, as_json
from sim.notify.timed.traffic import events
from sim.sql import statement as kinds
from sim.sql.connection import Commit, Connection
from sim.sql.statement import MAX_PAYLOAD, Notification, Statement

#: A statement that takes longer, in microseconds, commits at its end and not at its start.
_LONG = 5000
_COMMIT = Statement(kinds.COMMIT, "")
_NOTHING = Statement(kinds.QUERY, "")
_WRITE = Statement(kinds.QUERY, "", writes=True, more=True)
_ACTIONS = (kinds.LISTEN, kinds.UNLISTEN, kinds.UNLISTEN_ALL)
_ENDS = (kinds.COMMIT, kinds.ROLLBACK, kinds.PREPARE_TRANSACTION)


class Transactions:
    def __init__(self, number: int, pid: str, spool: Spool, findings: Findings) -> None:
        self.sql = Connection(number=number, observed=True)
        self.channels: set[str] = set()
        self.listened = self.inferred = False
        self.first: int | None = None  # the times of its events
        self.last = 0
        self.ended = 0  # transactions
        self.begins_twice = False  # the server has warned it of a BEGIN in a block
        # Of the open transaction.
        self.uncommitted: str | None = None  # its vxid, perhaps empty, if it has trace lines
        self.may_notify = False
        self.unlistens = 0  # traced calls of Async_UnlistenAll
        self._begun = self._erred = False
        self._messages = self._tables = 0  # that no event accounts for yet
        self._keeps_state = False
        self._number, self._pid, self._spool, self._findings = number, pid, spool, findings

    def holds_nothing(self) -> bool:
        return not (self.channels or self._begun or self.may_notify or self._keeps_state)

    def emit(self, at: int, verb: str, details: str = "", notifications: int = 0) -> None:
        self.last = at = max(at, self.last + 1)
        if self.first is None:
            self.first = at
        self._spool.add(at, self._number, verb, details, notifications)

    def abandon(self) -> None:
        """The open transaction, if there is one, is over and did not commit."""
        if self._begun or self.uncommitted is not None:
            self._roll_back(self.last)

    def run(self, message: Message, following_vxid: str) -> None:
        sql, statements = self.sql, message.statements
        traced = bool(message.calls) or message.commit_at is not None
        if self.uncommitted and message.vxid != self.uncommitted and (traced or not sql.in_block):
            self.abandon()
        failing = self._failing(message) if message.error else None
        ended = self.ended
        if traced:
            self._run_traced(message, failing)
        else:
            # Outside a block an execute commits only at the next Sync, which is not logged.
            goes_on = message.extended and (
                self.uncommitted is not None or "" != following_vxid == message.vxid
            )
            for statement in statements[:failing]:
                statement = self._admit(statement, message)
                self._execute(statement._replace(more=True) if goes_on else statement, message)
        if failing is not None:
            self._fail(message, failing)
        elif statements and (sql.in_block or self.ended == ended):
            self._go_on(message)
        elif self.uncommitted is not None:
            self.last = max(self.last, message.at)

    def _run_traced(self, message: Message, failing: int | None) -> None:
        sql, counts, ended = self.sql, self._findings.counts, self.ended
        calls = deque(message.calls)
        if message.committed and (sql.failed or self._erred):
            sql.failed = False
            counts["recovered"] += 1
        counts["no_vxid"] += not message.vxid and message.text is None and bool(calls)
        last = len(message.statements) - 1
        for index, later in enumerate(message.reserved()[:failing]):
            statement = self._admit(message.statements[index], message)
            if later is not None:
                self._call(traced_calls(statement, calls, later, last=index == last), message)
            more = statement.more or (message.extended and not message.committed)
            if statement.kind in _ACTIONS:
                statement = _NOTHING
            self._execute(statement._replace(notify=(), actions=(), more=more), message)
        self._call(map(made_up, calls), message)
        if message.committed and (self.ended == ended or calls):
            self._execute(_COMMIT, message)

    def _call(self, calls: Iterable[Statement], message: Message) -> None:
        for call in calls:
            self.sql.execute(call)
            self.uncommitted = message.vxid
            self.unlistens += call.kind == kinds.UNLISTEN_ALL
            self.may_notify |= call.kind == kinds.QUERY

    def _admit(self, statement: Statement, message: Message) -> Statement:
        counts, declared = self._findings.counts, statement.effect
        if declared or statement.kind == kinds.EXECUTE:
            statement = self.sql.admit(statement)
        if statement.opaque:
            self._tables += 1
            counts["assumed"] += bool(statement.assumed)
        elif statement.kind == kinds.BEGIN and self.sql.in_block and not self.begins_twice:
            if self.uncommitted is None:  # no warning, so the block before it had ended
                counts["unseen_ends"] += 1
                self._execute(_COMMIT, message)
        elif statement.sets or statement.kind == kinds.PREPARE:
            self._keeps_state |= statement.kind != kinds.BEGIN
        if (declared or statement.unread or statement.error == "22023") and not message.calls:
            if counts["trace_lines"] and statement.opaque:  # which shows that it did nothing
                return statement._replace(notify=(), actions=())
            if statement.unread or statement.error:
                self._met("no_parameters" if message.lacks_parameters else "unread", message)
        if statement.notify:
            self.may_notify = True
            if message.is_cut and (cut := sum(n.payload.endswith("...") for n in statement.notify)):
                counts["cut_payloads"] += cut
                return statement._replace(notify=tuple(map(distinct, statement.notify)))
        return statement

    def _execute(self, statement: Statement, message: Message) -> None:
        if message.wrote:
            self.sql.execute(_WRITE)
        _, commit = self.sql.execute(statement)
        if commit is not None:
            self._commit(commit, message, statement)
        elif statement.kind in _ENDS:
            self._roll_back(message.at, already=True)

    def _failing(self, message: Message) -> int:
        index, doubtful = message.failing()
        if doubtful:
            self._met("doubtful_errors", message)
        return index

    def _fail(self, message: Message, index: int) -> None:
        sql, statements = self.sql, message.statements
        statement = statements[index] if statements else _NOTHING
        self._tables += statement.opaque
        if statement.kind in _ENDS or (message.commit_at is not None and not message.committed):
            self._roll_back(message.at)
        elif sql.in_block:
            sql.fail()
            self._go_on(message)
        elif self.uncommitted and len(statements) < 2:
            # It may be in a block that the log does not show, and go back to a savepoint.
            self._erred, self.last = True, max(self.last, message.at)
        elif statements or self._begun or self.uncommitted is not None:
            self._roll_back(message.at)

    def _go_on(self, message: Message) -> None:
        """Only a listener's open transaction matters to the queue. All else waits for its end."""
        if self.listened and not self._begun:
            self.emit(message.at, events.BEGIN)
        else:
            self._messages += 1
        self._begun = True

    def _roll_back(self, at: int, *, already: bool = False) -> None:
        if not already:
            self.sql.rollback()
        self.emit(at, events.ROLLBACK, _details((), (), False, self._messages, self._tables))
        self._end()

    def _end(self) -> None:
        self.ended += 1
        self.uncommitted, self.unlistens = None, 0
        self._begun = self._erred = self.may_notify = False
        self._messages = self._tables = 0

    def _commit(self, commit: Commit, message: Message, statement: Statement) -> None:
        if self.uncommitted is not None and not message.committed:
            commit = commit._replace(notify=(), actions=())  # AtCommit_Notify had nothing to do
        flush: bool | None = commit.flush and message.wrote is not False
        notify = tuple([_channel_and_size(each) for each in commit.notify])
        if self.uncommitted is not None and any(size is None for _, size in notify):
            flush = flush if commit.wrote or message.wrote is not None else None
            self._tables = self._tables or int(flush is not False)
        actions = commit.actions if commit.actions and self._follow(commit.actions) else ()
        if notify or actions:
            self._findings.counts["uses_of_the_queue"] += 1

        at = message.at
        end = message.commit_at or message.end or at + statement.sleep // 1000
        if end - at > _LONG and (statement.opaque or statement.sleep or message.text is None):
            if self.listened:
                self._go_on(message)
            at = end
        write = _details if len(notify) + len(actions) < 4 else _details.__wrapped__
        details = write(notify, actions, flush, self._messages, self._tables)
        self.emit(at, events.COMMIT, details, len(notify))
        self._end()

    def _follow(self, actions: tuple[tuple[str, str], ...]) -> bool:
        """Whether they can matter. A pooler's DISCARD ALL mostly does not."""
        for kind, channel in actions:
            if kind == kinds.LISTEN:
                self.channels.add(channel)
                self.listened = True
            elif kind == kinds.UNLISTEN:
                self.channels.discard(channel)
            else:
                self.channels.clear()
        return self.listened

    def _met(self, what: str, message: Message) -> None:
        self._findings.met(what, f"at {stamp(message.end or message.at)} in process {self._pid}")


@lru_cache(maxsize=4096)
def _details(
    notify: tuple[tuple[str, int | None], ...],
    actions: tuple[tuple[str, str], ...],
    flush: bool | None,
    before: int,
    tables: int,
) -> str:
    runs = [(*key, len(list(run))) for key, run in groupby(notify)]
    details: dict[str, Any] = {
        "notify": runs,
        "actions": actions,
        "before": before,
        "tables": tables,
    }
    details = {key: value for key, value in details.items() if value}
    if flush is not False:
        details["flush"] = flush
    return as_json(details) if details else ""


def _channel_and_size(notification: Notification) -> tuple[str, int | None]:
    channel, payload, _ = notification
    if payload.startswith(UNSEEN):
        return channel, None
    return channel, min(len(payload.partition(UNSEEN)[0].encode()), MAX_PAYLOAD)
