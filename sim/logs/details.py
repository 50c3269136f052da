"""Notifications as far as the log shows them, and the details of the event that commits them.

Until then they pass through a session's savepoints and merging as any others do. Their `size`
marks those that are not certain.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from itertools import count, groupby
from typing import NamedTuple

from sim.logs.spool import as_json
from sim.sql.statement import MAX_PAYLOAD, RAW_BYTE, Notification, length

#: Starts the stand-in for what the log does not show of a payload. No real one has a zero byte.
UNSEEN = "\0"
#: It may have been undone, or merged with another; it was sent, but may equal another.
_IN_DOUBT, _CUT = 0, -1
_AS_LATIN_1 = {RAW_BYTE + byte: byte for byte in range(0x80, 0x100)}
_serial = count()
Runs = tuple[tuple[str, int | None, int], ...]  # channel, payload bytes, times


class Sent(NamedTuple):
    notify: Runs = ()
    maybe: Runs = ()
    some: bool = False  # at least one of `maybe`


NOTHING_SENT = Sent()


def readable(name: str) -> str:
    """Most logs that are not UTF-8 are Latin-1, and any other names at least stay distinct."""
    return name if name.isascii() else name.translate(_AS_LATIN_1)


def distinct(notification: Notification) -> Notification:
    """Another of the same size."""
    return notification._replace(payload=f"{notification.payload}{UNSEEN}{next(_serial)}")


def in_doubt(notification: Notification) -> Notification:
    return notification._replace(size=_IN_DOUBT)


def unseen(channel: str) -> Notification:
    return Notification(channel, f"{UNSEEN}?{next(_serial)}", _IN_DOUBT)


def cut(channel: str, start: str = "") -> Notification:
    """With a payload of which only the start is known."""
    return Notification(channel, f"{start}{UNSEEN}?{next(_serial)}", _CUT)


def sent_of(notify: tuple[Notification, ...], at_least_one: bool) -> Sent:
    sure = [each for each in notify if each.size > 0]
    if len(sure) == len(notify):
        return Sent(_runs(sure))
    known, channels = {each[:2] for each in sure}, {each.channel for each in sure}
    maybe = []
    for each in notify:
        start = each.channel, each.payload.partition(UNSEEN)[0]
        if each.size == _CUT and start not in known and each.channel not in channels:
            known.add(start)
            sure.append(each)
        elif each.size <= 0 and each[:2] not in known:
            maybe.append(each)
    if at_least_one and not sure and len({each.channel for each in maybe}) == 1:
        sure.append(maybe.pop(0))
    return Sent(_runs(sure), _runs(maybe), at_least_one and not sure)


def _runs(notify: Iterable[Notification]) -> Runs:
    sized = []
    for channel, payload, _ in notify:
        start, _mark, rest = payload.partition(UNSEEN)
        sized.append((channel, None if rest[:1] == "?" else min(length(start), MAX_PAYLOAD)))
    if len(sized) == 1:
        return ((*sized[0], 1),)
    return tuple((*key, len(list(run))) for key, run in groupby(sized))


@lru_cache(maxsize=4096)
def details_of(
    sent: Sent = NOTHING_SENT,
    actions: tuple[tuple[str, str], ...] = (),
    flush: bool | None = False,
    before: int = 0,
    tables: int = 0,
    hidden: int = 0,
    unsynced: bool = False,
    error: str | None = None,
) -> str:
    every: dict[str, object] = {
        "notify": [(readable(channel), *rest) for channel, *rest in sent.notify],
        "maybe": [(readable(channel), *rest) for channel, *rest in sent.maybe],
        "some": sent.some,
        "actions": [(kind, readable(channel)) for kind, channel in actions],
        "before": before, "tables": tables, "hidden": hidden, "unsynced": unsynced, "error": error,
    }  # fmt: skip
    details = {key: value for key, value in every.items() if value}
    if flush is not False:
        details["flush"] = flush
    return as_json(details) if details else ""
