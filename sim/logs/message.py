"""One message of a client, with all that the log says of it, as statements to run.

The text says what was sent. The lines of trace_notify, if there are any, say what it did, so
they decide which notifications there were, and the text only adds their payloads.
"""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sim.logs.details import cut, distinct, in_doubt, unseen
from sim.logs.record import Record
from sim.sql import statement as kinds
from sim.sql.statement import Effect, Notification, Statement

ACTIONS = (kinds.LISTEN, kinds.UNLISTEN, kinds.UNLISTEN_ALL)
_OF_VALUES = re.compile("division by zero|out of range|invalid |malformed |bind message|too long")


class Call(NamedTuple):
    kind: str  # QUERY for Async_Notify, or one of ACTIONS
    channel: str
    payload: str | None = None  # if the line's CONTEXT shows it


def has_xid(record: Record) -> bool | None:
    return bool(record.xid.strip("0.")) if record.xid else None


def vxid_of(record: Record) -> str:
    """Empty if the log has none, or between transactions."""
    return "" if record.vxid.endswith("/0") else record.vxid


class Message:
    end: int | None = None  # if a duration tells
    text: str | None = None  # None while only trace lines show the message
    statements: Sequence[Statement] = ()
    extended = False  # its transaction ends only at the next Sync
    followed = False  # soon, by another execute
    logged_after = False  # its line comes when it has run
    epoch, in_trace = 0, False  # of the trace when it was sent, and whether that covered it
    may_flush = True  # by the server's settings then
    guessed = False  # only a duration shows it, so it is taken to repeat the one before
    warned = False  # that no transaction is in progress
    lacks_parameters = False  # or has only their starts
    has_xid: bool | None = None  # its transaction, when its line was written
    fired_trigger = False  # a trace line of it comes from within a function
    error: str | None = None
    commit_at: int | None = None  # PreCommit_Notify
    committed = False  # AtCommit_Notify
    took: int | None = None  # between those two, by their stamps
    wrote: bool | None = None  # whether it had a transaction id by PreCommit_Notify
    unlistens = 0  # lines of Exec_UnlistenAllCommit

    def __init__(self, at: int, vxid: str) -> None:
        self.at = at
        self.vxid = vxid
        self.calls: list[Call] = []

    def is_over(self) -> bool:
        """Has its commit, if it makes one, been logged?"""
        return self.end is not None and not self.extended

    def goes_on_with(self, vxid: str) -> bool:
        """Can a line of this transaction still belong to it? It takes one commit at most."""
        if self.committed:
            return False
        several = len(self.statements) > 1 and not self.calls
        return vxid == self.vxid or not (vxid and self.vxid) or several

    def is_part_of(self, named: Message, tick: int) -> bool:
        """Were these trace lines written while a statement ran whose duration is now logged?"""
        if named.end is None or self.at < named.at - 2 * tick:
            return False
        return len(named.statements) > 1 or not named.vxid or named.vxid == self.vxid

    def take_trace(self, other: Message) -> None:
        self.calls, self.vxid, self.wrote = other.calls, other.vxid, other.wrote
        self.commit_at, self.committed = other.commit_at, other.committed
        self.unlistens, self.fired_trigger = other.unlistens, other.fired_trigger

    def reserved(self) -> list[int | None]:
        """For each statement, how many calls the later ones account for; None if it made none.

        Trace lines are cut at each commit and each new vxid, so a message with several
        transactions has those of only some.
        """
        found: list[int | None] = []
        later, excluded, begins = 0, False, False
        for statement in reversed(self.statements):
            begins |= statement.kind == kinds.BEGIN
            if statement.kind == kinds.COMMIT:
                excluded = begins and not self.committed
            elif statement.kind == kinds.ROLLBACK:
                excluded = bool(self.vxid) and self.committed
            found.append(None if excluded else later)
            later += 0 if excluded else len(expected(statement))
        return found[::-1]

    def split(self, at: int, vxid: str) -> Message | None:
        """The trace goes on in another transaction: take off the statements after the first."""
        statements, calls = self.statements, False
        ending = kinds.COMMIT if self.committed else kinds.ROLLBACK
        for index, each in enumerate(statements[:-1]):
            calls |= bool(expected(each))
            if calls and each.kind == ending:
                rest = Message(at, vxid)
                rest.text, rest.statements = self.text, statements[index + 1 :]
                rest.may_flush, rest.in_trace = self.may_flush, True
                self.statements = statements[: index + 1]
                return rest
        return None

    def survives(self, error: str) -> bool:
        """Could this error be that of the next Bind of the same text, which is not logged?"""
        if not self.extended or self.vxid or self.calls or not _OF_VALUES.search(error):
            return False
        return all(not each.error and (each.notify or not each.opaque) for each in self.statements)

    def failing(self) -> tuple[int, bool]:
        """Which statement raised the error, and whether a wrong guess could lose a commit."""
        statements = self.statements
        if len(statements) < 2 or str(self.error).startswith("syntax error"):
            return 0, False
        certain = [index for index, each in enumerate(statements) if each.error]
        able = [index for index, each in enumerate(statements) if each.opaque]
        ends = [index for index, each in enumerate(statements) if each.kind == kinds.COMMIT]
        if self.committed and ends and ends[0] + 1 < len(statements):
            return next(
                (index for index in (*certain, *able) if index > ends[0]), ends[0] + 1
            ), False
        candidates = certain or able or [len(statements) - 1]
        return candidates[0], any(candidates[0] < end < candidates[-1] for end in ends)


def made_up(call: Call) -> Statement:
    """A call that no statement's text accounts for. An EXCEPTION block may have undone it."""
    kind, channel, payload = call
    if kind != kinds.QUERY:
        return Statement(kind, "", channel, more=True)
    sent = unseen(channel) if payload is None else in_doubt(Notification.of(channel, payload))
    return Statement(kind, "", notify=(sent,), more=True)


def expected(statement: Statement) -> list[tuple[str, str]]:
    """The trace lines that a statement's text alone accounts for."""
    if statement.kind in ACTIONS:
        return [(statement.kind, statement.name)]
    if statement.kind == kinds.DISCARD_ALL:
        return [(kinds.UNLISTEN_ALL, "")]
    return [*statement.actions, *((kinds.QUERY, each.channel) for each in statement.notify)]


def traced_calls(
    statement: Statement, effect: Effect | None, calls: deque[Call], later: int, last: bool
) -> Iterator[Statement]:
    """Take a statement's calls from the front, and yield them with the payloads that it shows.

    One that may hide calls takes all but so many as the `later` statements account for. The trace
    says how often a trigger fired, and its `effect` what it sends each time.
    """
    payloads: dict[str, deque[Notification]] = {}
    for each in statement.notify:
        payloads.setdefault(each.channel, deque()).append(each)
    declared = {each.channel: each for each in effect.notify} if effect else {}
    own = Counter(expected(statement))
    hides = last or statement.opaque or statement.unread or statement.kind == kinds.COMMIT
    while calls and (own[calls[0][:2]] > 0 or (hides and len(calls) > later)):
        kind, channel, _ = call = calls.popleft()
        own[kind, channel] -= 1
        if kind != kinds.QUERY:
            sent = None
        elif known := payloads.get(channel):
            sent = known.popleft()
        elif said := declared.get(channel):
            sent = Notification.of(channel, said.payload or "?" * said.bytes)
            sent = distinct(sent) if said.payload is None and said.bytes else sent
        else:  # what the statement calls itself, no EXCEPTION block undoes
            sent = cut(channel) if statement.unread and not statement.runs_code else None
        yield Statement(kind, "", notify=(sent,), more=True) if sent else made_up(call)
