"""What a program yields: statements for the server, and things that the client does itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final, NamedTuple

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
#: NOTIFY, SELECT and whatever else runs inside a transaction without steering it.
QUERY: Final = "QUERY"
#: A zero-length identifier, which the server refuses even in a failed transaction.
SYNTAX_ERROR: Final = "SYNTAX ERROR"

ENTRY_HEADER = 18  # AsyncQueueEntryEmptySize
MAX_CHANNEL = 63  # NAMEDATALEN - 1
MAX_PAYLOAD = 7999  # NOTIFY_PAYLOAD_MAX_LENGTH - 1


class Notification(NamedTuple):
    channel: str
    payload: str
    size: int

    @classmethod
    def of(cls, channel: str, payload: str = "") -> Notification:
        """With the size that asyncQueueNotificationToEntry gives it."""
        size = ENTRY_HEADER + len(channel.encode()) + len(payload.encode())
        return cls(channel, payload, (size + 3) & ~3)


class Statement(NamedTuple):
    """One SQL statement, reduced to what the notify queue and the clock see of it."""

    kind: str
    text: str  # to send to a real server
    name: str = ""  # of the channel, the savepoint or the setting
    notify: tuple[Notification, ...] = ()
    error: str | None = None  # the SQLSTATE that it raises whenever it runs
    opaque: bool = False  # does work that the model does not look into
    writes: bool = False
    sleep: int = 0  # ns in pg_sleep
    usage: bool = False  # calls pg_notification_queue_usage()
    pipelined: bool = False  # the client sends the next statement without waiting
    chain: bool = False  # AND CHAIN
    read_only: bool | None = None  # BEGIN or SET TRANSACTION, with READ ONLY or READ WRITE
    value: bool | None = None  # of synchronous_commit; None for DEFAULT
    local: bool = False  # SET LOCAL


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
    return 0 < len(channel.encode()) <= MAX_CHANNEL and len(payload.encode()) <= MAX_PAYLOAD
