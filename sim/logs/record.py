"""One entry of a log, whatever its format, and the log's clock."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

SECOND = 10**6  # a log's times are in microseconds
EPOCH = datetime(1970, 1, 1)
_ZONE_STEP = 900 * SECOND


@dataclass(slots=True)
class Record:
    """A field that the log does not have is empty."""

    stamp: str
    pid: str
    session: str  # anything that differs between two connections with one pid
    user: str
    database: str
    vxid: str
    xid: str
    severity: str
    message: str = ""
    detail: str = ""
    context: str = ""
    statement: str = ""
    at: int = 0


def moment(at: int) -> datetime:
    return EPOCH + timedelta(microseconds=at)


def stamp(at: int) -> str:
    return moment(at).isoformat(" ", "milliseconds")


def microseconds(when: datetime) -> int:
    return (when - EPOCH) // timedelta(microseconds=1)


class Clock:
    """Turns time stamps into microseconds, in the time zone with which the log begins."""

    def __init__(self) -> None:
        self.zone: str | None = None
        self.tick = 1000  # of the last stamp
        self.whole_seconds = False
        #: Each later zone of the log, with when it begins and what to add to its times.
        self.changes: list[tuple[str, int, int]] = []
        self._second = ""
        self._base = self._shift = 0
        self._current_zone = ""

    def read(self, stamp: str) -> int:
        """ValueError for a date that does not exist."""
        if stamp[4] != "-":  # %n
            self.zone = self.zone or "UTC"
            return int(stamp.replace(".", "")) * 1000
        if stamp[:19] != self._second:
            self._second = stamp[:19]
            base = microseconds(datetime.fromisoformat(self._second))
            zone = stamp.rpartition(" ")[2]
            if self.zone and self._current_zone not in ("", zone):
                # An abbreviation does not give its offset, but the jump between two lines does.
                self._shift = round((self._base - base) / _ZONE_STEP) * _ZONE_STEP
                self.changes.append((zone, base + self._shift, self._shift))
            self.zone, self._current_zone = self.zone or zone, zone
            self._base = base + self._shift
        if stamp[19] == ".":
            self.tick = 1000
            return self._base + int(stamp[20:23]) * 1000
        self.tick, self.whole_seconds = SECOND, True
        return self._base

    def spread(self, records: Iterable[Record]) -> Iterator[Record]:
        """Records that share a stamp get times evenly over its millisecond or second, in order."""
        stamp, start, tick = "", 0, 0
        group: list[Record] = []
        for record in records:
            if record.stamp != stamp:
                stamp = record.stamp
                at = record.at or self.read(stamp)
                # Two backends may write in another order than they read the clock.
                if not start - tick <= at <= start:
                    yield from _timed(group, start, tick)
                    start, tick, group = at, self.tick, []
            group.append(record)
        yield from _timed(group, start, tick)


def _timed(group: list[Record], start: int, tick: int) -> list[Record]:
    for index, record in enumerate(group):
        record.at = start + tick * index // len(group)
    return group
