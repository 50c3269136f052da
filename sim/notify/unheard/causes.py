"""The reasons for which a notification reaches nobody, and the words for each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

from sim.core.run import Unheard
from sim.sql.names import quoted

LETTER_CASE: Final = "letter-case"
OTHER_DATABASE: Final = "other-database"
UNCOMMITTED: Final = "uncommitted-listen"
UNLISTENED: Final = "unlistened"
DISCONNECTED: Final = "disconnected"
POOLER: Final = "pooler"
NO_LISTENER: Final = "no-listener"
#: Those that are surely mistakes come first.
REASONS = (POOLER, LETTER_CASE, OTHER_DATABASE, UNCOMMITTED, UNLISTENED, DISCONNECTED, NO_LISTENER)
#: Of one reason. The rest share an entry, as an application may have a channel for each request.
MOST_CHANNELS = 1000
_LONGEST_STATEMENT = 200


class Said(NamedTuple):
    """A statement, and who sent it."""

    session: str
    text: str = ""
    step: int | None = None  # of a script


class Cause(NamedTuple):
    reason: str
    said: Said | None = None
    #: The database and channel of the listener that nearly got it.
    instead: tuple[str, str] = ("", "")
    database: str = ""  # that was notified
    waits: bool = False  # for a backend of its pool


NOBODY = Cause(NO_LISTENER)


class CauseCount(NamedTuple):
    total: float
    first: Cause


#: By reason and channel. The empty channel stands for all beyond MOST_CHANNELS.
Tallies = dict[tuple[str, str], CauseCount]


def entries(tallies: Mapping[tuple[str, str], CauseCount]) -> Iterator[Unheard]:
    ordered = sorted(tallies.items(), key=lambda e: (REASONS.index(e[0][0]), -e[1].total, e[0][1]))
    for (reason, channel), (count, cause) in ordered:
        entry = Unheard(channel=channel, count=count, reason=reason)
        if said := cause.said:
            entry["session"] = said.session
            if text := " ".join(said.text[:_LONGEST_STATEMENT].split()):
                entry["statement"] = text + "..." * bool(said.text[_LONGEST_STATEMENT:])
            if said.step is not None:
                entry["step"] = said.step
            entry["sentence"], entry["advice"] = _words(channel, said, cause)
        yield entry


def _words(channel: str, said: Said, cause: Cause) -> tuple[str, str]:
    who, (database, other) = said.session, cause.instead
    if cause.reason == LETTER_CASE:
        return (
            f"The letter case differs: {who} listens on {other!r}. LISTEN and NOTIFY fold a name "
            "without double quotes to lower case, and pg_notify takes its string as it is.",
            f"Write `LISTEN {quoted(channel or other)}`, or notify {other!r}. A name in lower case "
            "is safe everywhere.",
        )
    if cause.reason == OTHER_DATABASE:
        return (
            f"The listener is in another database: {who} is connected to {database!r}, and the "
            f"sender to {cause.database!r}.",
            "Connect both to one database. A notification never leaves its own.",
        )
    if cause.reason == UNCOMMITTED:
        return (
            f"The LISTEN of {who} had not committed, and it takes effect only then.",
            "Commit after LISTEN, or put that connection in autocommit mode, which many drivers "
            "do not do by default.",
        )
    if cause.reason == DISCONNECTED:
        return (
            f"The listener was disconnected: the connection of {who} had ended, and PostgreSQL "
            "keeps nothing for a listener that is away.",
            "After each reconnect, run LISTEN and then read from a table what was missed. Exempt "
            "the connection from idle timeouts.",
        )
    if cause.reason == POOLER and cause.waits:
        return (
            f"The LISTEN of {who} was waiting in the pooler, as other clients held every backend.",
            "Raise the pool's `size`, or connect listeners directly. A listener in a session pool "
            "holds its backend for good.",
        )
    if cause.reason == POOLER:
        return (
            f"The listener {who} is behind a pooler in transaction mode. Its LISTEN stays with a "
            "backend that goes back to the pool, and the pooler drops what that backend sends or "
            "passes it to another client.",
            "Give each listener a direct connection, or one through a pool in session mode. "
            "NOTIFY works through any pool.",
        )
    resets = said.text.lstrip().upper().startswith("DISCARD") or "*" in said.text
    return (
        f"The listener had stopped listening: {who} dropped "
        + ("all its channels, as a pool's reset does." if resets else "the channel."),
        "Listen on a connection of its own that never goes back to a pool, or LISTEN again after "
        "each reset."
        if resets
        else "Stay on the channel for as long as its notifications matter, or read what was "
        "missed from a table after the next LISTEN.",
    )
