"""What a program yields: statements for the server, and things that the client does itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

BEGIN: Final = "BEGIN"
COMMIT: Final = "COMMIT"
ROLLBACK: Final = "ROLLBACK"
SAVEPOINT: Final = "SAVEPOINT"
RELEASE: Final = "RELEASE"
ROLLBACK_TO: Final = "ROLLBACK TO"
LISTEN: Final = "LISTEN"
UNLISTEN: Final = "UNLISTEN"
UNLISTEN_ALL: Final = "UNLISTEN *"
DISCARD_ALL: Final = "DISCARD ALL"
SET: Final = "SET"
PREPARE: Final = "PREPARE"
EXECUTE: Final = "EXECUTE"
DEALLOCATE: Final = "DEALLOCATE"
PREPARE_TRANSACTION: Final = "PREPARE TRANSACTION"
#: NOTIFY, SELECT and whatever else runs inside a transaction without steering it.
QUERY: Final = "QUERY"
#: A zero-length identifier, which the server refuses even in a failed transaction.
SYNTAX_ERROR: Final = "SYNTAX ERROR"

ENTRY_HEADER = 18  # AsyncQueueEntryEmptySize
MAX_CHANNEL = 63  # NAMEDATALEN - 1
MAX_PAYLOAD = 7999  # NOTIFY_PAYLOAD_MAX_LENGTH - 1

#: A byte of a log that is not UTF-8 is held as this private character plus its value.
RAW_BYTE = 0xEF00
_RAW = re.compile("[\uef80-\uefff]")


def length(text: str) -> int:
    """In bytes, on the server."""
    return len(text) if text.isascii() else len(text.encode()) - 2 * len(_RAW.findall(text))


class Notification(NamedTuple):
    channel: str
    payload: str
    size: int

    @classmethod
    def of(cls, channel: str, payload: str = "") -> Notification:
        """With the size that asyncQueueNotificationToEntry gives it."""
        size = ENTRY_HEADER + length(channel) + length(payload)
        return cls(channel, payload, (size + 3) & ~3)


#: In an effect's channel: this session's number; and, in turn, that of each that listens so.
OWN_SESSION, ANY_SESSION = "{session}", "{any}"
#: Parts the channels of which each session takes one. No identifier can hold it.
OR = "\0"


class Declared(NamedTuple):
    """Notifications that an effect sends each time that its statement runs."""

    channel: str
    bytes: int = 0
    payload: str | None = None  # None: another each time, as with a row's id
    times: float = 1  # on average


class Effect(NamedTuple):
    """What the user says that a statement does."""

    match: str  # in lower case, with single spaces
    writes: float | None = None  # in this share of its runs
    notify: tuple[Declared, ...] = ()
    actions: tuple[tuple[str, str], ...] = ()
    work: int | None = None
    sleep: int = 0
    error: str | None = None
    steps: frozenset[int] | None = None  # of a script; None for all


class Assignment(NamedTuple):
    """SET, RESET or set_config() of a setting that the model follows."""

    name: str  # or "all"
    value: bool | int | str | None  # a time is in ns; None is DEFAULT
    local: bool = False


class Activity(NamedTuple):
    """A row of pg_stat_activity."""

    pid: int
    datname: str
    application_name: str
    state: str
    query: str


class Evaluation(NamedTuple):
    """What came of running a query."""

    notify: tuple[Notification, ...] = ()
    error: str | None = None
    sleep: int = 0
    usage: bool = False
    sets: tuple[Assignment, ...] = ()
    estimate: tuple[int, int] | None = None


class Statement(NamedTuple):
    """One SQL statement, reduced to what the notify queue and the clock see of it."""

    kind: str
    text: str  # to send to a real server
    name: str = ""  # of the channel, savepoint, setting or prepared statement; a query's verb
    notify: tuple[Notification, ...] = ()
    error: str | None = None  # the SQLSTATE that it raises whenever it runs
    sleep: int = 0  # ns off the CPU, as in pg_sleep
    usage: bool = False  # calls pg_notification_queue_usage()
    sets: tuple[Assignment, ...] = ()
    #: If only a sample of its rows was run: the calls of pg_notify and their bytes in all rows.
    estimate: tuple[int, int] | None = None
    actions: tuple[tuple[str, str], ...] = ()  # LISTENs and UNLISTENs inside it, with channels
    #: Whom it ends, given all sessions and its own; and the SQLSTATE if it then fails.
    terminates: Callable[[Sequence[Activity], Activity], tuple[set[int], str | None]] | None = None
    chain: bool = False  # AND CHAIN
    in_block: bool | None = None  # it runs only inside a transaction block, or only outside

    opaque: bool = False  # does work that the model does not look into
    writes: bool = False
    work: int | None = None  # ns on a core, if an effect says so
    effect: Effect | None = None  # until Connection.admit has spelt it out
    functions: tuple[str, ...] = ()  # those of the user's that it calls, which may write
    foreign: bool = False  # needs the user's tables, functions or rights
    assumed: str = ""  # the statement as written, if it is taken to notify nothing without proof
    unread: str = ""  # why we cannot tell what it notifies, although it visibly does
    note: str = ""  # what the model ignores of it

    runs_code: bool = False  # a trigger or a function of the user's may be behind it
    inert: bool = False  # other strings or numbers in its text would change nothing else
    joined: bool = False  # one of several in a message, which are one implicit block
    more: bool = False  # and not their last
    pipelined: bool = False  # the client sends the next statement without waiting

    body: Statement | None = None  # of PREPARE
    arguments: tuple[Any, ...] = ()  # EXECUTE's values, or PREPARE's types
    bind: Callable[[Sequence[Any]], Evaluation] | None = None  # if it has to wait for $1, $2 ...

    def bound(self, parameters: Sequence[Any]) -> Statement:
        """With values for $1, $2 ... Raises SqlError if it needs one that is not known."""
        if self.bind is None:
            return self
        # Evaluation's fields follow `name`, and this is several times faster than _replace.
        return tuple.__new__(Statement, (*self[:3], *self.bind(parameters), *self[9:-1], None))


@dataclass(frozen=True, slots=True)
class Sleep:
    """`\\sleep`: the client waits."""

    ns: int


@dataclass(frozen=True, slots=True)
class Disconnect:
    """`\\q`."""


def is_sendable(notification: Notification) -> bool:
    """Async_Notify's checks, which raise 22023."""
    channel, payload, _ = notification
    return 0 < length(channel) <= MAX_CHANNEL and length(payload) <= MAX_PAYLOAD
