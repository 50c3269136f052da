"""A connection's messages, once it is known how each ended, as the events of a traffic file."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable
from math import inf

from sim.logs.details import NOTHING_SENT, Sent, details_of, in_doubt, sent_of
from sim.logs.message import ACTIONS, Message, made_up, traced_calls
from sim.logs.pipeline import PAUSE, Pipeline
from sim.logs.record import SECOND, stamp
from sim.logs.spool import DOUBT, Spool
from sim.logs.tally import LogCounts
from sim.notify.timed.traffic import events
from sim.sql import statement as kinds
from sim.sql.connection import Commit, Connection
from sim.sql.statement import Statement

#: A statement that takes longer, in microseconds, commits at its end and not at its start.
_LONG = 5000
#: A session waits for something if this share of its commits, and more than a few, outlast a tick
#: of the log's clock. A mean would not do, as a busy machine delays some.
_MOSTLY, _FEW = 0.8, 4
_COMMIT = Statement(kinds.COMMIT, "")
_NOTHING = Statement(kinds.QUERY, "")
_ENDS = (kinds.COMMIT, kinds.ROLLBACK, kinds.PREPARE_TRANSACTION)
_SURELY_WRITES = re.compile(r"(?is)insert\b(?!.{0,4000}\b(?:select|conflict)\b)")


class Transactions:
    def __init__(self, number: int, pid: str, spool: Spool, tally: LogCounts) -> None:
        self.sql = Connection(number=number, observed=True)
        self.channels: set[str] = set()
        self.listened = self.inferred = False
        self.first: int | None = None  # the times of its events
        self.last = 0
        self.begins_twice = False  # the server has warned it of a BEGIN in a block
        self.traced_in = -1  # the epoch in which it last wrote a trace line
        self.hid = False  # some event of it has `hidden`
        self.failure: str | None = None  # the SQLSTATE of an incident that no event has yet
        self.pipeline = Pipeline()
        self.in_step = False  # a block that was open when the log began would have ended by now
        # Of the open transaction.
        self.uncommitted: str | None = None  # its vxid, perhaps empty, if it has trace lines
        self.may_notify = False
        self.unlistens = 0  # traced calls of Async_UnlistenAll
        self._begun = self._erred = self._unsynced = False
        self._messages = self._tables = self._hidden = 0  # that no event accounts for yet
        self._wrote: bool | None = False
        self._seems_to_write = False  # by the text
        # Of the session.
        self._ended = self._timed = self._slow = 0  # transactions
        self._keeps_state = self._sets_flush = False
        self._number, self._pid, self._spool, self._tally = number, pid, spool, tally
        self._coverage = tally.coverage

    @property
    def traced(self) -> bool:
        return self.traced_in == self._coverage.epoch or self._coverage.traces_all

    def holds_nothing(self) -> bool:
        return not (self.channels or self._begun or self.may_notify or self._keeps_state)

    def emit(self, at: int, verb: str, details: str = "", notifications: int = 0) -> None:
        self.last = at = max(at, self.last + 1)
        if self.first is None:
            self.first = at
        self._spool.add(at, self._number, verb, details, notifications)

    def abandon(self, at: int) -> None:
        """The open transaction, if there is one, is over and did not commit."""
        if self._begun or self.uncommitted is not None:
            self._roll_back(at)

    def run(self, message: Message, following_vxid: str) -> None:
        sql, statements = self.sql, message.statements
        traced = bool(message.calls) or message.commit_at is not None
        if self.uncommitted and message.vxid != self.uncommitted and (traced or not sql.in_block):
            self.abandon(message.at - 1)
        failing = self._failing(message) if message.error else None
        ended = self._ended
        self._follow_pipeline(message, traced)
        if message.has_xid is not None and not message.logged_after:
            self._wrote = self._seems_to_write = message.has_xid
        if traced:
            self._run_traced(message, failing)
        else:
            # The same vxid on the next line shows a block, or executes before one Sync.
            goes_on = (message.extended and self.uncommitted is not None) or (
                "" != following_vxid == message.vxid and not sql.in_block
            )
            for statement in statements[:failing]:
                statement = self._admit(statement, message)
                self._execute(statement._replace(more=True) if goes_on else statement, message)
        if failing is not None:
            self._fail(message, failing)
        elif statements and (sql.in_block or self._ended == ended):
            self._go_on(message)
        elif self.uncommitted is not None:
            self.last = max(self.last, message.at)

    def _follow_pipeline(self, message: Message, traced: bool) -> None:
        pipeline = self.pipeline
        self._unsynced = (message.extended or message.text is None) and not (
            message.vxid or traced or self.sql.in_block or self.traced
        )
        if pipeline.since is not None and (not self._unsynced or message.at > pipeline.expires):
            pipeline.end()
        if self._unsynced:
            slow = message.end is None and any(e.opaque or e.sleep for e in message.statements)
            pipeline.expires = inf if slow else (message.end or message.at) + PAUSE

    def _run_traced(self, message: Message, failing: int | None) -> None:
        sql, ended = self.sql, self._ended
        calls = deque(message.calls)
        if message.committed and (sql.failed or self._erred):
            sql.failed = False  # by a ROLLBACK TO that the log does not show
        if message.text is None and self._wrote is False:
            self._wrote = None
        last = len(message.statements) - 1
        for index, later in enumerate(message.reserved()[:failing]):
            effect = message.statements[index].effect
            statement = self._admit(message.statements[index], message)
            if later is not None:
                count = len(calls)
                self._call(traced_calls(statement, effect, calls, later, index == last), message)
                if statement.writes and not statement.notify and len(calls) < count:
                    self._wrote = self._wrote or message.fired_trigger or None
            more = statement.more or (message.extended and not message.committed)
            if statement.kind in ACTIONS:
                statement = _NOTHING
            self._execute(statement._replace(notify=(), actions=(), more=more), message)
        self._call(map(made_up, calls), message)
        if message.committed and (self._ended == ended or calls):
            self._execute(_COMMIT, message)

    def _call(self, calls: Iterable[Statement], message: Message) -> None:
        for call in calls:
            self.sql.execute(call)
            self.uncommitted = message.vxid
            self.unlistens += call.kind == kinds.UNLISTEN_ALL
            self.may_notify |= call.kind == kinds.QUERY

    def _admit(self, statement: Statement, message: Message) -> Statement:
        kind, effect = statement.kind, statement.effect
        if effect or kind == kinds.EXECUTE:
            statement = self.sql.admit(statement)
        if statement.opaque:
            self._tables += 1
            self._follow_writes(statement, effect is not None and effect.writes is not None)
        elif kind == kinds.BEGIN and self._ended_unseen():
            self._coverage.unseen_ends += 1
            self._execute(_COMMIT, message, doubtful=True)
        if statement.sets or kind in (kinds.PREPARE, kinds.SET):
            self._follow_settings(statement)
        if message.has_xid is not None and message.logged_after:
            self._wrote = self._seems_to_write = message.has_xid
        if not message.calls and (statement.opaque or statement.error or effect):
            if message.in_trace or (self.traced and message.epoch == self._coverage.epoch):
                # The trace shows that it did nothing, if we can be sure that it was traced.
                if statement.opaque:
                    sure = self.traced_in == message.epoch or self._coverage.trace_was_turned_on
                    notify = () if sure else tuple(map(in_doubt, statement.notify))
                    return statement._replace(notify=notify, actions=())
            elif statement.unread or (statement.error and "notify" in statement.text.lower()):
                self._hidden += 1
                self._met("cut" if message.lacks_parameters else "unread", message)
            elif statement.assumed:
                self._hidden += statement.runs_code
                self._tally.counts["unseen reads"] += not statement.runs_code
        if statement.notify:
            self.may_notify = True
            if not (message.calls or statement.opaque):
                self._coverage.partly_traced, self.traced_in = True, -1
        return statement

    def _ended_unseen(self) -> bool:
        """At a BEGIN in a block, of which the server would have warned."""
        return self.sql.in_block and not self.begins_twice and self.uncommitted is None

    def _follow_writes(self, statement: Statement, declared: bool) -> None:
        self._seems_to_write |= statement.writes
        if not self._wrote:
            if statement.writes and (declared or _SURELY_WRITES.match(statement.text)):
                self._wrote = True
            elif statement.writes or (statement.runs_code and not declared):
                self._wrote = None

    def _follow_settings(self, statement: Statement) -> None:
        self._keeps_state |= statement.kind != kinds.BEGIN and bool(
            statement.sets or statement.body
        )
        self._sets_flush |= any(each.name == "synchronous_commit" for each in statement.sets)
        if statement.name in ("trace_notify", "log_min_messages"):
            self._coverage.partly_traced, self.traced_in = True, -1
        elif self._coverage.partly_traced and any(each.name == "all" for each in statement.sets):
            self.traced_in = -1

    def _execute(self, statement: Statement, message: Message, *, doubtful: bool = False) -> None:
        sql = self.sql
        if not self.in_step and statement.kind in (kinds.BEGIN, *_ENDS):
            self.in_step = True
            unseen_block = not (sql.in_block or self._begun or message.warned or statement.joined)
            if statement.kind == kinds.ROLLBACK and unseen_block and self.first is not None:
                self._doubt(self.first)
        settings = sql.settings  # which the commit undoes, if they are LOCAL
        _, commit = sql.execute(statement)
        if commit is not None:
            if doubtful or message.guessed:
                commit = commit._replace(notify=tuple(map(in_doubt, commit.notify)))
            level = next((e.value for e in statement.sets if e.name == "synchronous_commit"), None)
            waits = (level or settings.now["synchronous_commit"]) != "off"
            self._commit(commit, message, statement, waits)
        elif statement.kind in _ENDS:
            self._roll_back(message.at, already=True)

    def _failing(self, message: Message) -> int:
        index, doubtful = message.failing()
        if doubtful and not self.traced:
            self._met("doubtful errors", message)
        return index

    def _doubt(self, since: int) -> None:
        """The commits from then on may have been one transaction, which is undone."""
        self._spool.add(since - 1, self._number, DOUBT, str(self.last))

    def _fail(self, message: Message, index: int) -> None:
        sql, statements = self.sql, message.statements
        statement = statements[index] if statements else _NOTHING
        self._tables += statement.opaque
        if self.pipeline.since is not None:
            self._doubt(self.pipeline.since)
            self.pipeline.end()
        if statement.kind in _ENDS or (message.commit_at is not None and not message.committed):
            self._roll_back(message.at)
        elif sql.in_block:
            sql.fail()
            self._go_on(message)
        elif self.uncommitted and len(statements) < 2 and not self._coverage.every_statement:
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
        details = details_of(before=self._messages, tables=self._tables, error=self.failure)
        self.emit(at, events.ROLLBACK, details, self.failure is not None)
        self.failure = None
        self._end()

    def _end(self) -> None:
        self._ended += 1
        self.uncommitted, self.unlistens = None, 0
        self._begun = self._erred = self.may_notify = self._wrote = self._seems_to_write = False
        self._messages = self._tables = self._hidden = 0

    def _commit(self, commit: Commit, message: Message, statement: Statement, waits: bool) -> None:
        notify, actions, at = commit.notify, commit.actions, message.at
        if self.uncommitted is not None and not message.committed:
            notify, actions = (), ()  # AtCommit_Notify had nothing to do
        unsynced = self._unsynced and statement.kind not in _ENDS
        if unsynced:
            notify = self.pipeline.add(max(at, self.last + 1), notify)
        sent: Sent = sent_of(notify, message.committed and not actions) if notify else NOTHING_SENT
        waits &= message.may_flush or self._sets_flush
        flush = waits and self._flush(message, bool(notify or self._hidden))
        if notify and message.text is None:
            self._tables = self._tables or int(message.wrote is not False)
        actions = actions if actions and self._follow(actions) else ()
        self._tally.counts["uses of the queue"] += bool(notify or actions)
        self.hid |= self._hidden > 0

        end = message.commit_at or message.end or at + statement.sleep // 1000
        if end - at > _LONG and (statement.opaque or statement.sleep or message.text is None):
            if self.listened:
                self._go_on(message)
            at = end
        write = details_of if len(notify) + len(actions) < 4 else details_of.__wrapped__
        details = write(
            sent, actions, flush, self._messages, self._tables, self._hidden,
            unsynced and message.followed,
        )  # fmt: skip
        self.emit(at, events.COMMIT, details, len(notify))
        self._end()

    def _flush(self, message: Message, notifies: bool) -> bool | None:
        """None is left open only for a commit that may hold the writer lock through it."""
        wrote = self._wrote if message.wrote is None else message.wrote
        if not notifies:
            return self._seems_to_write if wrote is None else wrote
        if not wrote or message.text is not None or message.took is None:
            return wrote
        # Without statements a SET synchronous_commit is not logged, but the trace times the commit.
        if self._tally.tick == SECOND:
            return None
        self._timed, self._slow = self._timed + 1, self._slow + (message.took > 0)
        counts = self._tally.counts
        counts["timed commits"] += 1
        counts["time in commits"] += message.took
        counts["slow commits"] += message.took > 0
        usual = counts["slow commits"] > max(_FEW, _MOSTLY * counts["timed commits"])
        few = 0 if usual and message.took > self._tally.tick else _FEW
        return (message.took > 0 and self._slow > max(few, _MOSTLY * self._timed)) or None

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
        self._tally.met(what, f"at {stamp(message.end or message.at)} in process {self._pid}")
