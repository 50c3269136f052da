"""A situation's sessions within bounds: who takes part, and what each may do."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import cycle, islice, pairwise, product
from typing import NamedTuple

from sim.core import bounds as core
from sim.core.bounds import bound
from sim.notify.machine.state import Geometry, net_effect
from sim.notify.protocols.protocol import Protocol
from sim.sql.statement import LISTEN, UNLISTEN, UNLISTEN_ALL

ROOMY = 1000  # pages: more than any search can fill
MOST_SESSIONS = 64
MOST_CHANNELS = 8
#: The bounds that can size a group of sessions.
COUNTS = ("notifiers", "listeners")

Batch = tuple[tuple[str, int], ...]  # channel and size
#: The longest list of LISTENs and UNLISTENs in one transaction, with `any-order`.
_MOST_ACTIONS = 3


class Change(NamedTuple):
    """A transaction's LISTENs and UNLISTENs, as `Transaction` takes them."""

    listen: tuple[str, ...]
    unlisten: tuple[str, ...]
    actions: tuple[tuple[str, str], ...] = ()


def in_order(actions: tuple[tuple[str, str], ...], channels: Set[str]) -> Change:
    """What these statements come to in a session that is on `channels`."""
    listen, unlisten = net_effect(actions, channels)
    return Change(tuple(sorted(listen)), tuple(sorted(unlisten)), actions)


@dataclass(frozen=True)
class Bounds(core.Bounds):
    notifiers: int = bound(2, 1, 8, "backends that notify")
    listeners: int = bound(1, 0, 8, "listeners registered from the start")
    entries: int = bound(3, 1, 64, "notifications in all")
    batch: int = bound(2, 1, 16, "notifications in one transaction")
    channels: int = bound(2, 1, MOST_CHANNELS, "channels that a session's statements name")
    commands: int = bound(0, 0, 32, "disconnects and statements other than NOTIFY")
    page_size: int = bound(1, 1, 16, "entries per page")
    cleanup_delay: int = bound(2, 1, 16, "QUEUE_CLEANUP_DELAY, in pages")
    max_pages: int = bound(ROOMY, 1, ROOMY, "max_notify_queue_pages")
    overlap: int = bound(MOST_SESSIONS, 1, MOST_SESSIONS, "backends at work at one time")

    def under(self, protocol: Protocol) -> Bounds:
        """A protocol's own cleanup delay overrides the model's."""
        return replace(self, cleanup_delay=protocol.cleanup_delay or self.cleanup_delay)

    def geometry(self) -> Geometry:
        return Geometry(self.page_size, 1, 1, self.cleanup_delay, self.max_pages)

    def stated(self) -> dict[str, int]:
        """For a result: every bound that limits anything."""
        idle = {"commands": 0, "max_pages": ROOMY, "overlap": MOST_SESSIONS}
        return {name: value for name, value in asdict(self).items() if idle.get(name) != value}


def plain(name: str) -> str:
    """A user's name for TLA+, where it is a string that TLC also prints as a record's field."""
    return name if re.fullmatch(r"[a-z][a-z0-9_]*", name) else f"hex{name.encode().hex()}"


class Permitted(NamedTuple):
    """What a situation's file says of one session."""

    database: str = "db1"
    listening: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()
    sizes: tuple[int, ...] = (1,)
    listen: tuple[str, ...] = ()
    unlisten: tuple[str, ...] = ()
    may: tuple[str, ...] = ()

    def renamed(self) -> Permitted:
        return self._replace(
            database=plain(self.database),
            listening=tuple(map(plain, self.listening)),
            notify=tuple(map(plain, self.notify)),
            listen=tuple(map(plain, self.listen)),
            unlisten=tuple(map(plain, self.unlisten)),
        )


class Group(NamedTuple):
    name: str
    count_: int | str | None  # a number, a bound's name, or None for one session of that name
    sessions: tuple[Permitted, ...]  # its members take these in turn

    def renamed(self) -> Group:
        return Group(plain(self.name), self.count_, tuple(each.renamed() for each in self.sessions))

    def members(self, bounds: Bounds) -> list[tuple[str, Permitted]]:
        if self.count_ is None:
            return [(self.name, self.sessions[0])]
        count = self.count_ if isinstance(self.count_, int) else getattr(bounds, self.count_)
        turns = enumerate(islice(cycle(self.sessions), count), 1)
        return [(f"{self.name}{number}", each) for number, each in turns]


class BoundedSession(NamedTuple):
    """One element of the spec's Sessions."""

    name: str
    database: str
    channels: tuple[str, ...]
    batches: tuple[Batch, ...]
    changes: tuple[Change, ...]
    may: tuple[str, ...]
    kind: int = 0  # above 0, and equal, for sessions that never listen and differ in name only

    @property
    def audible(self) -> set[str]:
        """The channels that it can ever be on."""
        return {*self.channels, *(channel for each in self.changes for channel in each.listen)}

    @property
    def notified(self) -> set[str]:
        return {channel for batch in self.batches for channel, _ in batch}

    @property
    def named_channels(self) -> set[str]:
        return self.audible.union(self.notified, *(each.unlisten for each in self.changes))

    @property
    def has_commands(self) -> bool:
        return bool(self.changes or {"begin", "disconnect"} & {*self.may})


@lru_cache(maxsize=1024)
def sessions_of(groups: tuple[Group, ...], bounds: Bounds) -> tuple[BoundedSession, ...]:
    sessions = [_session(*each, bounds) for group in groups for each in group.members(bounds)]
    alike = Counter(each[1:] for each in sessions if not each.audible)
    kinds = {key: kind for kind, (key, count) in enumerate(alike.items(), 1) if count > 1}
    return tuple(each._replace(kind=kinds.get(each[1:], 0)) for each in sessions)


def _session(name: str, permitted: Permitted, bounds: Bounds) -> BoundedSession:
    notify, listen, unlisten = (
        each[: bounds.channels] for each in (permitted.notify, permitted.listen, permitted.unlisten)
    )
    sizes = sorted({min(size, bounds.page_size) for size in permitted.sizes})
    batches = _batches(notify, sizes, min(bounds.batch, bounds.entries))
    changes = [Change((each,), ()) for each in listen] + [Change((), (each,)) for each in unlisten]
    if "any-order" in permitted.may:
        changes = [in_order(each, set()) for each in _lists(listen, unlisten)]
    elif "mix" in permitted.may:
        changes = [Change(*each) for each in product(_picks(listen), _picks(unlisten))][1:]
    return BoundedSession(
        name, permitted.database, permitted.listening, batches, tuple(changes), permitted.may
    )


def _batches(channels: Sequence[str], sizes: Sequence[int], most: int) -> tuple[Batch, ...]:
    """Every batch of one or two. A longer one repeats one or, with three channels or more, goes
    round them, or repeats one before it ends on the next.
    """
    notes = list(product(channels, sizes))
    found = [
        each for length in range(1, min(most, 2) + 1) for each in product(notes, repeat=length)
    ]
    for length in range(3, most + 1):
        found += [(each,) * length for each in notes]
        for first in range(len(channels) if len(channels) > 2 else 0):
            for turns in (range(first, first + length), [first] * (length - 1) + [first + 1]):
                found.append(tuple((channels[i % len(channels)], sizes[0]) for i in turns))
    return tuple(found)


def _lists(listen: Sequence[str], unlisten: Sequence[str]) -> list[tuple[tuple[str, str], ...]]:
    """Every short list of these statements and UNLISTEN *, in which none follows itself."""
    statements = [(LISTEN, each) for each in listen] + [(UNLISTEN, each) for each in unlisten]
    statements.append((UNLISTEN_ALL, ""))
    every = (each for n in range(_MOST_ACTIONS) for each in product(statements, repeat=n + 1))
    return [each for each in every if all(first != second for first, second in pairwise(each))]


def _picks(channels: tuple[str, ...]) -> list[tuple[str, ...]]:
    """None, one or all."""
    return list(dict.fromkeys([(), *((each,) for each in channels), tuple(sorted(channels))]))


def _delivers(sessions: Sequence[BoundedSession], bounds: Bounds) -> bool:
    sent = {(r.database, channel) for r in sessions for channel in r.notified}
    heard = ((r, r.audible if bounds.commands else r.channels) for r in sessions)
    return any((r.database, channel) in sent for r, channels in heard for channel in channels)


def _joins(sessions: Sequence[BoundedSession], bounds: Bounds) -> bool:
    return bounds.commands > 0 and any(r.audible and not r.channels for r in sessions)


def _crosses(sessions: Sequence[BoundedSession], _: Bounds) -> bool:
    return any(
        n.database != r.database for n in sessions if n.batches for r in sessions if r.audible
    )


def _shares(sessions: Sequence[BoundedSession], _: Bounds) -> bool:
    heard = [(r.database, channel) for r in sessions for channel in r.audible]
    return len(set(heard)) < len(heard)


def _fails(sessions: Sequence[BoundedSession], bounds: Bounds) -> bool:
    failing = (r for r in sessions if "read-error" in r.may and r.audible)
    return bounds.commands > 0 and any(r.has_commands or r.batches for r in failing)


def _fills(sessions: Sequence[BoundedSession], bounds: Bounds) -> bool:
    largest = max((size for r in sessions for batch in r.batches for _, size in batch), default=0)
    if largest <= 1:
        return largest * bounds.entries > bounds.max_pages * bounds.page_size
    return bounds.entries >= bounds.max_pages  # fillers may waste most of a page


#: What a situation can be about: a test that it must pass to happen, and what a failure means.
NEEDS: dict[str, tuple[Callable[[Sequence[BoundedSession], Bounds], bool], str]] = {
    "delivery": (_delivers, "nobody listens on a channel that is notified"),
    "command": (
        lambda sessions, bounds: bounds.commands > 0 and any(r.has_commands for r in sessions),
        "no session can run a command other than NOTIFY",
    ),
    "first-listen": (_joins, "no session can run its first LISTEN"),
    "two-databases": (_crosses, "no notifier is in another database than a listener"),
    "read-error": (_fails, "no read can fail"),
    "full-queue": (_fills, "the queue cannot fill"),
    "shared-channel": (_shares, "no two listeners share a channel"),
    "shared-page": (
        lambda _, bounds: min(bounds.page_size, bounds.entries) > 1,
        "no page can hold two entries",
    ),
}
