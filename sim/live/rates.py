"""How many commits notify, how much they write, and how long they hold the writer lock."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from statistics import median
from typing import NamedTuple

from sim.live.samples import PAGE, Interval, Samples

#: The statistics are reported up to a second late, so they are this inexact over a short watch.
_LAG = 1.5
_BURST = 2.5  # times the usual hits of an interval
SMALLEST_ENTRY = 20  # bytes


class Estimate(NamedTuple):
    best: float
    low: float
    high: float

    def times(self, factor: float) -> Estimate:
        return Estimate(self.best * factor, self.low * factor, self.high * factor)


def share(hits: int, samples: int) -> Estimate:
    """With Wilson's interval, at two standard errors."""
    if not samples:
        return Estimate(0, 0, 1)
    middle = (hits + 2) / (samples + 4)
    half = 2 * sqrt(hits * max(0, samples - hits) / samples + 1) / (samples + 4)
    return Estimate(min(1, hits / samples), max(0, middle - half), min(1, middle + half))


def total(samples: Samples, part: Callable[[Interval], Counter[int]]) -> Counter[int]:
    return sum((part(each.before) for each in samples.snapshots), Counter())


@dataclass(frozen=True)
class Rates:
    commits: Estimate  # that notify, a second
    bytes: Estimate  # of the queue, for each of them
    pages: int  # written in all
    xids: float  # a second
    transactions: float
    #: Reads of the queue for each commit, by listeners that run statements and so report them.
    reported_reads: float | None
    database: str  # in which most of them commit
    held: Estimate  # the share of the time
    waiters: float
    holds: Counter[int]  # samples, by process
    waits: Counter[int]


def rates(samples: Samples) -> Rates:
    first, last, seconds = samples.snapshots[0], samples.snapshots[-1], samples.seconds
    count = sum(each.before.lock_samples for each in samples.snapshots)
    holds, waits = total(samples, lambda e: e.holds), total(samples, lambda e: e.waits)
    databases = Counter[str]()
    for pid, times in holds.items():
        if session := last.sessions.get(pid) or first.sessions.get(pid):
            databases[session.database] += times
    database = max(databases, key=databases.__getitem__, default=samples.server.database)
    # A standby sees the primary's transaction IDs go by.
    xids = 0 if samples.server.standby else (last.xid - first.xid) / seconds
    commits, reads = _commits(samples, xids, database == samples.server.database)
    pages = max(0, last.pages - first.pages)

    def size(pages: float, rate: float) -> float:
        return max(SMALLEST_ENTRY, pages * PAGE / max(1, rate * seconds))

    slack = 1 + pages * _LAG / seconds / 2
    ours = samples.wakeups.wakeups if samples.wakeups else 0
    return Rates(
        commits=commits,
        bytes=Estimate(
            size(pages, commits.best),
            size(pages - slack, commits.high),
            size(pages + slack, commits.low),
        ),
        pages=pages,
        xids=xids,
        transactions=max(xids, (last.transactions - first.transactions - ours) / seconds),
        reported_reads=reads,
        database=database,
        held=share(holds.total(), count),
        waiters=waits.total() / max(1, count),
        holds=holds,
        waits=waits,
    )


def _commits(samples: Samples, xids: float, here: bool) -> tuple[Estimate, float | None]:
    """No counter counts them, but three bound them.

    Each takes a transaction ID, and hits the queue's head page, as do listeners. Up to 18 each
    also wakes our own listener, though two that come at once wake it only once.
    """
    hits, slack = _hits(samples), 1.1 + _LAG / samples.seconds
    ours = samples.wakeups
    woken = xids * min(1, ours.wakeups / ours.xids) if ours and ours.xids and here else None
    if woken is not None and woken < 0.02 * min(hits, xids):
        woken = None  # they commit in another database
    if woken is None:
        most = min(xids, hits * slack)
        best = xids if xids < hits * slack else hits
        same = best == xids and hits < xids * slack
        active = _active_sessions(samples)
        return Estimate(best, best if same else min(best, hits / (1 + active)), most), None
    if (hits < xids * slack and xids < hits * slack) or woken > 0.9 * xids:
        return Estimate(xids, xids, xids), max(0, hits / xids - 1) if xids else None
    most = max(woken, min(xids, hits * slack))
    if hits < woken * slack * 1.15:
        return Estimate(min(max(woken, hits), most), woken, most), 0
    best = sqrt(woken * most) if _crowded(samples) else woken
    return Estimate(best, woken, most), hits / best - 1 if best else None


def _hits(samples: Samples) -> float:
    """A second, less those of our listener and those that only turn a page."""
    start, ours = samples.snapshots[0].xid, samples.wakeups
    counts = []
    for a, b in pairwise(samples.snapshots):
        count = float(b.hits - a.hits - (b.pages - a.pages))
        if ours and ours.xids:
            during = min(b.xid - start, ours.xids) - min(a.xid - start, ours.xids)
            count -= ours.wakeups * during / ours.xids
        counts.append(count)
    # A listener that only waits reports all its reads at once, when it exits or a timer rings.
    usual = median([each for each in counts if each > 0] or [0])
    steady = [each for each in counts if each <= _BURST * usual] or [0]
    return max(0, sum(steady) / len(steady) * len(counts) / samples.seconds)


def _active_sessions(samples: Samples) -> int:
    first, last = samples.snapshots[0].sessions, samples.snapshots[-1].sessions
    return sum(pid not in first or first[pid].changed != e.changed for pid, e in last.items())


def _crowded(samples: Samples) -> bool:
    """Our listener may have had to wait for a core."""
    first, last = samples.snapshots[0], samples.snapshots[-1]
    return not samples.host or last.busy - first.busy > 0.8 * samples.host.cores * samples.seconds
