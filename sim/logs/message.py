"""One message of a client, with all that the log says of it, as statements to run.

The text says what was sent. The lines of trace_notify, if there are any, say what it did, so
they decide which notifications there were, and the text only adds their payloads.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import count

from sim.logs.record import Record
from sim.sql import statement as kinds
from sim.sql.statement import Notification, Statement

#: Starts the stand-in for a payload that the log does not show. No real one has a zero byte.
UNSEEN = "\0"
_ACTIONS = (kinds.LISTEN, kinds.UNLISTEN, kinds.UNLISTEN_ALL)
_unseen = count()
Call = tuple[str, str]  # of Async_Notify as QUERY, or of one of _ACTIONS; and the channel


def vxid_of(record: Record) -> str:
    """Empty if the log has none, or between transactions."""
    return "" if record.vxid.endswith("/0") else record.vxid


class Message:
    end: int | None = None  # if a duration tells
    text: str | None = None  # None while only trace lines show the message
    statements: Sequence[Statement] = ()
    extended = False  # its transaction ends only at the next Sync
    lacks_parameters = is_cut = False
    error: str | None = None
    commit_at: int | None = None  # PreCommit_Notify
    committed = False  # AtCommit_Notify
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
        self.unlistens = other.unlistens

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
    kind, channel = call
    if kind == kinds.QUERY:
        return Statement(kind, "", notify=(unseen(channel),), more=True)
    return Statement(kind, "", channel, more=True)


def unseen(channel: str) -> Notification:
    """Equal to no other, since the trace does not tell which ones the server merged."""
    return Notification(channel, f"{UNSEEN}{next(_unseen)}", 0)


def distinct(notification: Notification) -> Notification:
    """For a payload whose end may be missing."""
    return notification._replace(payload=f"{notification.payload}{UNSEEN}{next(_unseen)}")


def expected(statement: Statement) -> list[Call]:
    """The trace lines that a statement's text alone accounts for."""
    if statement.kind in _ACTIONS:
        return [(statement.kind, statement.name)]
    if statement.kind == kinds.DISCARD_ALL:
        return [(kinds.UNLISTEN_ALL, "")]
    return [(kinds.QUERY, each.channel) for each in statement.notify]


def traced_calls(
    statement: Statement, calls: deque[Call], later: int, *, last: bool
) -> Iterator[Statement]:
    """Take a statement's calls from the front, and yield them with the payloads that it shows.

    One that may hide calls takes all but so many as the `later` statements account for.
    """
    payloads: dict[str, deque[Notification]] = {}
    for each in statement.notify:
        payloads.setdefault(each.channel, deque()).append(each)
    own = Counter(expected(statement))
    hides = last or statement.opaque or statement.unread or statement.kind == kinds.COMMIT
    while calls and (own[calls[0]] > 0 or (hides and len(calls) > later)):
        kind, channel = call = calls.popleft()
        own[call] -= 1
        if kind == kinds.QUERY and (known := payloads.get(channel)):
            yield Statement(kind, "", notify=(known.popleft(),), more=True)
        else:
            yield made_up(call)
