"""Writing and counting the events of a period of the log, with the state that it began in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from sim.logs.spool import DOUBT, TRACED, Spool, as_json
from sim.logs.times import Period
from sim.notify.timed.traffic import events
from sim.notify.timed.traffic.events import UNKNOWN_CHANNEL, Details, line_of, read_details
from sim.sql import statement as kinds

#: Channels beyond so many are replayed, but not counted by name.
MAX_NAMED = 10_000


class Aliases:
    """Names by order of appearance. A channel keeps its length, on which an entry's size rests."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, str]] = {"c": {}, "db": {}, "user": {}}

    def of(self, kind: str, name: str) -> str:
        names = self._names[kind]
        if name and name not in names:
            width = min(len(name.encode()), kinds.MAX_CHANNEL) if kind == "c" else 0
            names[name] = kind + str(len(names) + 1).zfill(width - 1)
        return names.get(name, name)

    def rename(self, details: Details) -> Details:
        changes: dict[str, object] = {
            "database": details.database and self.of("db", details.database),
            "user": details.user and self.of("user", details.user),
            "listening": tuple(self.of("c", each) for each in details.listening),
            "notify": tuple((self.of("c", name), *rest) for name, *rest in details.notify),
            "maybe": tuple((self.of("c", name), *rest) for name, *rest in details.maybe),
            "actions": tuple((kind, self.of("c", name)) for kind, name in details.actions),
        }
        return details.model_copy(update=changes)


@dataclass(slots=True)
class _Open:
    details: Details
    channels: dict[str, None]
    in_block: bool = False
    number: int | None = None  # in the file, once it has appeared there
    listened: bool = False


@dataclass
class Window:
    """Its lines, and once they have been read what they hold."""

    spool: Spool
    period: Period
    aliases: Aliases | None
    traced: bool  # every session all along, as only the whole log has shown
    counts: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    channels: Counter[str] = field(default_factory=Counter)  # notifications on each
    databases: Counter[str | None] = field(default_factory=Counter)  # and in each
    heard: set[str] = field(default_factory=set)  # of `channels`, those that had a listener
    _open: dict[int, _Open] = field(default_factory=dict)
    _doubted: dict[int, int] = field(default_factory=dict)  # until when, by connection
    _traced: set[int] = field(default_factory=set)
    _audience: dict[str, int] = field(default_factory=dict)

    def lines(self) -> Iterator[str]:
        begun, (start, end, *_) = False, self.period
        for at, key, verb, text in self.spool:
            if at >= end:
                break
            if verb == DOUBT:
                self._doubted[key] = int(text)
                continue
            if verb == TRACED:
                self._traced.add(key)
                continue
            if at >= start and not begun:
                begun = True
                yield from self._carried_over()
            details = read_details(text)
            if (changed := self._corrected(at, key, details)) is not details:
                details, text = changed, _text(changed)
            if verb == events.CONNECT:
                self._open[key] = _Open(details, {})
                for channel in details.listening:
                    self._listen(self._open[key], kinds.LISTEN, channel)
            connection = self._open[key]
            if begun and not (verb == events.DISCONNECT and connection.number is None):
                if connection.number is None:
                    yield self._connect(at, connection, new=verb == events.CONNECT)
                if verb != events.CONNECT:
                    assert connection.number is not None
                    self.counts["events"] += 1
                    self._count(verb, details, connection)
                    yield line_of(self.period.elapsed(at), connection.number, verb, text)
            self._follow(key, verb, details, begun)
        self.counts["staying"] = sum(bool(each.channels) for each in self._open.values())

    def _corrected(self, at: int, key: int, details: Details) -> Details:
        """By what later lines have shown."""
        if details.hidden and (self.traced or key in self._traced):
            details = details.model_copy(update={"hidden": 0})
        if details.notify and at <= self._doubted.get(key, -1):
            changes = {"notify": (), "maybe": details.notify + details.maybe}
            details = details.model_copy(update=changes)
        return self.aliases.rename(details) if self.aliases else details

    def _carried_over(self) -> Iterator[str]:
        for connection in self._open.values():
            if connection.channels or connection.in_block:
                yield self._connect(self.period.start, connection, new=False)
                assert connection.number is not None
                if connection.in_block:
                    self.counts["events"] += 1
                    yield line_of(0, connection.number, events.BEGIN, "")

    def _connect(self, at: int, connection: _Open, *, new: bool) -> str:
        counts, details = self.counts, connection.details
        connection.number = counts["connections"]
        connection.listened = bool(connection.channels)
        counts["events"] += 1
        counts["connections"] += 1
        counts["listeners"] += connection.listened
        counts["inferred listeners"] += bool(details.listening and connection.channels)
        counts["unknown channels"] += UNKNOWN_CHANNEL in connection.channels
        counts["unnamed databases"] += details.listens and details.database is None
        self.databases[details.database] += 0
        changes = {"new": new and details.new, "listening": tuple(connection.channels)}
        text = _text(details.model_copy(update=changes))
        return line_of(self.period.elapsed(at), connection.number, events.CONNECT, text)

    def _follow(self, key: int, verb: str, details: Details, begun: bool) -> None:
        connection = self._open[key]
        if verb != events.FAIL:
            connection.in_block = verb == events.BEGIN
        if verb == events.DISCONNECT:
            self._listen(self._open.pop(key), kinds.UNLISTEN_ALL, "")
            self._doubted.pop(key, None)
        for kind, channel in details.actions:
            self._listen(connection, kind, channel)
        if begun and connection.channels and not connection.listened:
            connection.listened = True
            self.counts["listeners"] += 1
        for channel, _, _ in details.notify + details.maybe if begun else ():
            if channel in self._audience and channel in self.channels:
                self.heard.add(channel)

    def _count(self, verb: str, details: Details, connection: _Open) -> None:
        counts = self.counts
        if details.error:
            counts["failed"] += 1
        elif verb == events.ROLLBACK:
            counts["rollbacks"] += 1
        if verb != events.COMMIT:
            return
        sure = bool(details.notify or details.some)
        counts["transactions"] += 1
        counts["sure transactions"] += not details.unsynced and (sure or not details.maybe)
        counts["unsynced"] += details.unsynced
        counts["hidden"] += details.hidden
        counts["flushes" if details.flush else "unknown flushes"] += details.flush is not False
        if not (sure or details.maybe):
            counts["may notify"] += bool(details.hidden)
            return
        counts["notifying"] += 1
        counts["sure notifying"] += sure and not details.unsynced
        counts["sure notifications"] += sum(each[2] for each in details.notify) + details.some
        counts["unnamed databases"] += connection.details.database is None
        for channel, size, times in details.notify + details.maybe:
            counts["notifications"] += times
            if size is None:
                counts["unknown sizes"] += times
            else:
                counts["payload bytes"] += times * size
            self.databases[connection.details.database] += times
            if channel in self.channels or len(self.channels) < MAX_NAMED:
                self.channels[channel] += times

    def _listen(self, connection: _Open, kind: str, channel: str) -> None:
        own, audience = connection.channels, self._audience
        if kind == kinds.LISTEN:
            if channel not in own:
                own[channel] = None
                audience[channel] = audience.get(channel, 0) + 1
            return
        for each in list(own) if kind == kinds.UNLISTEN_ALL else {channel} & own.keys():
            del own[each]
            audience[each] -= 1
            if not audience[each]:
                del audience[each]


def _text(details: Details) -> str:
    given = details.model_dump(exclude_defaults=True)
    return as_json(given) if given else ""
