"""Choosing a stretch of the log, and writing its events with the state that it began in."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta

from sim.base.errors import InputError
from sim.base.units import parse_duration
from sim.logs.record import microseconds, moment, stamp
from sim.logs.spool import Spool, as_json
from sim.notify.timed.traffic import events
from sim.notify.timed.traffic.events import UNKNOWN_CHANNEL, Details, line_of, read_details
from sim.sql import statement as kinds

#: Channels beyond so many are replayed, but not counted by name.
MAX_NAMED = 10_000
Point = datetime | time | timedelta


def read_point(text: str | None, flag: str) -> Point | None:
    """A date and time, a time of day, or a duration since the traffic began."""
    if text is None:
        return None
    try:
        if ":" not in text and "-" not in text:
            return timedelta(microseconds=parse_duration(text) // 1000)
        bare = re.sub(r"(?<=\d) ([A-Za-z]+|[-+]\d+)$|Z$", "", text.strip())  # as copied from a line
        bare = re.sub(r"(?<![\d:])(\d:)", r"0\1", bare)
        point = datetime.fromisoformat(bare) if "-" in bare[:5] else time.fromisoformat(bare)
        if point.tzinfo is None:
            return point
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"cannot read {text!r}; write '2026-03-01 14:30:00' or 14:30 by the log's own clock, "
        "or 90s since its traffic began",
        flag,
    )


def choose(
    spool: Spool, start: Point | None, end: Point | None, busiest: int | None
) -> tuple[int, int]:
    """From the first time up to, but not including, the second."""
    first, last = spool.span()

    def at(point: Point) -> int:
        if isinstance(point, timedelta):
            return first + point // timedelta(microseconds=1)
        if isinstance(point, datetime):
            return microseconds(point)
        today = datetime.combine(moment(first).date(), point)
        tomorrow = microseconds(today + timedelta(days=1))
        past_midnight = microseconds(today) < first and moment(last).date() > today.date()
        nearer = past_midnight and tomorrow - last < first - microseconds(today)
        return tomorrow if nearer else microseconds(today)

    low = first if start is None else max(first, at(start))
    high = last + 1 if end is None else min(last + 1, at(end))
    if low >= high:
        raise InputError(
            f"--from and --to leave nothing of the traffic, which lasts from {stamp(first)} "
            f"to {stamp(last)}"
        )
    if busiest is not None:
        low = spool.busiest(busiest, low, high)
        high = min(high, low + busiest)
    return low, high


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
    start: int
    end: int
    aliases: Aliases | None
    counts: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    channels: Counter[str] = field(default_factory=Counter)  # notifications on each
    databases: Counter[str | None] = field(default_factory=Counter)  # and in each
    heard: set[str] = field(default_factory=set)  # of `channels`, those that had a listener
    _open: dict[int, _Open] = field(default_factory=dict)
    _audience: dict[str, int] = field(default_factory=dict)

    def lines(self) -> Iterator[str]:
        begun = False
        for at, key, verb, text in self.spool:
            if at >= self.end:
                break
            if at >= self.start and not begun:
                begun = True
                yield from self._carried_over()
            details = read_details(text)
            if self.aliases and text:
                details = self.aliases.rename(details)
                text = _text(details)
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
                    self.counts[verb] += 1
                    yield line_of(at - self.start, connection.number, verb, text)
            self._follow(key, verb, details, begun)

    def _carried_over(self) -> Iterator[str]:
        for connection in self._open.values():
            if connection.channels or connection.in_block:
                yield self._connect(self.start, connection, new=False)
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
        counts["inferred_listeners"] += bool(details.listening and connection.channels)
        counts["unknown_channels"] += UNKNOWN_CHANNEL in connection.channels
        self.databases[details.database] += 0
        changes = {"new": new and details.new, "listening": tuple(connection.channels)}
        text = _text(details.model_copy(update=changes))
        return line_of(at - self.start, connection.number, events.CONNECT, text)

    def _follow(self, key: int, verb: str, details: Details, begun: bool) -> None:
        connection = self._open[key]
        connection.in_block = verb == events.BEGIN
        if verb == events.DISCONNECT:
            self._listen(self._open.pop(key), kinds.UNLISTEN_ALL, "")
        for kind, channel in details.actions:
            self._listen(connection, kind, channel)
        if not begun:
            return
        counts = self.counts
        if connection.channels and not connection.listened:
            connection.listened = True
            counts["listeners"] += 1
        if details.notify:
            counts["notifying_transactions"] += 1
            counts["unknown_flushes"] += details.flush is None
        for channel, size, times in details.notify:
            counts["notifications"] += times
            if size is None:
                counts["unknown_sizes"] += times
            else:
                counts["payload_bytes"] += times * size
            self.databases[connection.details.database] += times
            if channel in self.channels or len(self.channels) < MAX_NAMED:
                self.channels[channel] += times
                if channel in self._audience:
                    self.heard.add(channel)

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
