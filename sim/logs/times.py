"""Which period of the log to import: where its traffic is whole, within --from and --to."""

from __future__ import annotations

import re
from datetime import datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple

from sim.base.errors import InputError
from sim.base.units import parse_duration
from sim.logs.coverage import Coverage
from sim.logs.record import SECOND, Clock, microseconds, moment, stamp
from sim.logs.spool import Spool

_ZONE = re.compile(r"(:\d\d(?:\.\d+)?) ?((?![AaPp][Mm]$)[A-Za-z][\w/]*|[-+]\d\d(?::?\d\d)?)$")
_END_OF_TIME = 2**62


class Point(NamedTuple):
    when: datetime | time | timedelta  # the last is since the traffic began
    zone: str | None
    flag: str


class Period(NamedTuple):
    """From `start` up to, but not including, `end`."""

    start: int
    end: int
    pauses: list[tuple[int, int]]  # when logging was off; the replay leaves them out
    asked: tuple[int, int]  # by --from and --to alone
    left_out: int = 0  # transactions before and after the time in which logging was on

    def elapsed(self, at: int) -> int:
        return at - self.start - sum(max(0, min(at, b) - a) for a, b in self.pauses)

    @property
    def length(self) -> int:
        return max(1, self.elapsed(self.end))


def read_point(text: str | None, flag: str) -> Point | None:
    """A date and time, a time of day, or a duration since the traffic began."""
    if text is None:
        return None
    try:
        if ":" not in text and "-" not in text:
            return Point(timedelta(microseconds=parse_duration(text) // 1000), None, flag)
        bare = text.strip()
        if zone := _ZONE.search(bare):
            bare = bare[: zone.end(1)]
        bare = re.sub(r"(?<![\d:])(\d:)", r"0\1", bare)
        when = datetime.fromisoformat(bare) if "-" in bare[:5] else time.fromisoformat(bare)
        if when.tzinfo is None:
            return Point(when, zone[2] if zone else None, flag)
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"cannot read {text!r}; write '2026-03-01 14:30:00' or 14:30 by the log's own clock, "
        "or 90s since its traffic began",
        flag,
    )


def _offset(zone: str) -> int | None:
    """From UTC. An abbreviation such as CST or IST may stand for several."""
    if zone.upper() in ("Z", "UTC", "GMT"):
        return 0
    if not (match := re.fullmatch(r"([-+])(\d\d):?(\d\d)?", zone)):
        return None
    return int(match[1] + "1") * (int(match[2]) * 60 + int(match[3] or 0)) * 60 * SECOND


def _shift(point: Point, clock: Clock) -> int | None:
    """From the point's zone, if it names one, to the one in which the log begins."""
    if point.zone is None:
        return None
    zones = {str(clock.zone): 0} | {zone: shift for zone, _, shift in clock.changes}
    for zone, shift in zones.items():
        theirs, ours = _offset(point.zone), _offset(zone)
        if zone.upper() == point.zone.upper():
            return shift
        if theirs is not None and ours is not None:
            return shift + ours - theirs
    raise InputError(
        f"the log's times are in {clock.zone}, and how far that is from {point.zone} is not "
        "certain; give the time by the log's own clock",
        point.flag,
    )


def _at(point: Point, first: int, last: int, clock: Clock) -> int:
    when = point.when
    if isinstance(when, timedelta):
        return first + when // timedelta(microseconds=1)
    shift = _shift(point, clock)

    def on_the_clock(local: datetime) -> int:
        at = microseconds(local)
        if shift is not None:
            return at + shift
        return next((at + by for _, since, by in clock.changes[::-1] if at + by >= since), at)

    if isinstance(when, datetime):
        return on_the_clock(when)
    today = moment(first).date()
    steps = (0, 1, -1) if shift else (0, 1) if moment(last).date() > today else (0,)
    days = (today + timedelta(days=each) for each in steps)
    candidates = (on_the_clock(datetime.combine(day, when)) for day in days)
    return min(candidates, key=lambda at: max(first - at, at - last, 0))


def choose(
    spool: Spool, coverage: Coverage, clock: Clock, points: list[Point | None], busiest: int | None
) -> Period:
    periods = (
        spool.span(on and on - SECOND // 10, off and off + SECOND) for on, off in coverage.periods
    )
    spans = [each for each in periods if each]
    if not spans:
        incidents = [each.at for each in spool.incidents()] or [0]
        spans = [spool.span() or (incidents[0], incidents[-1])]
    first, last = spans[0][0], spans[-1][1]
    start, end = (each and _at(each, first, last, clock) for each in points)
    asked = start or 0, _END_OF_TIME if end is None else end
    low, high = max(first, asked[0]), min(last + 1, asked[1])
    if low >= high:
        if not any(spool.incidents(*asked)):
            raise InputError(
                f"--from and --to leave nothing of the traffic, which lasts from {stamp(first)} "
                f"to {stamp(last)} {clock.zone}"
            )
        times = [each.at for each in spool.incidents(*asked)]
        return Period(times[0], times[-1] + 1, [], asked)
    if busiest is not None:
        low = spool.busiest(busiest, low, high)
        high = min(high, low + busiest)
    pauses = [(max(low, a[1] + 1), b[0]) for a, b in pairwise(spans) if a[1] < b[0] > low]
    return Period(low, high, pauses, asked, spool.commits_outside(first, last))
