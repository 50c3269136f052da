"""What the cores are spent on, and how far behind the slowest listener's client is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import exp

from sim.live.listeners import Listeners, client_of
from sim.live.rates import Estimate, Rates, share, total
from sim.live.samples import Samples

#: What a worker's transaction that writes costs, in polls that find no job; and the most seconds
#: that such a poll costs. Fitted to the two job queues of results/walls.md.
_WRITE_IN_POLLS = Estimate(3.3, 2.8, 4)
_POLL = Estimate(1e-3, 1.2e-3, 0.7e-3)
_WRITES_FOR_A_JOB = 0.3  # at least, in a job queue that works in batches
_LEAST_WHEN_BUSY = 0.4
_FEW = 3  # looks that found unread data
_BUSY_CLIENT = 0.1  # of a core; below it, most is the cost of waking, which more load would share


@dataclass(frozen=True)
class Work:
    """In cores. On another host, only what the samples show of statements."""

    notifiers: int  # sessions
    notifying: float  # their backends
    wakeups: float | None  # the backends of the listeners that only wait
    #: The clients on this host that notify or listen, and the statements that listeners set off.
    set_off: Estimate
    #: Workers' polls that find no job. They give way to jobs as the load grows.
    polls: float
    other: float
    busy: float | None  # all of it
    #: The share of its time that the slowest listener's client needs for its notifications.
    slowest: Estimate | None
    #: What a wakeup costs on busy cores, as a share of what it costs now.
    when_busy: float
    listeners_clients: float | None
    standby_seconds: float  # that a commit waits for a synchronous standby


def work(samples: Samples, rates: Rates, listeners: Listeners) -> Work:
    sessions = {pid: own for each in samples.snapshots for pid, own in each.sessions.items()}
    client = {pid: client_of(samples, each) for pid, each in sessions.items()}
    cpu, host = _cpu(samples), samples.host

    def spent(pids: Iterable[int]) -> float:
        return sum(cpu[each] for each in pids)

    def clients(pids: Iterable[int]) -> set[int]:
        return {host.clients[pid] for pid in pids if pid in host.clients} if host else set()

    busy = sessions.keys() - listeners.waiting
    listening = {client[pid] for pid in listeners.known}
    takers = {pid for e in samples.snapshots for pid, own in e.sessions.items() if own.takes_jobs}
    working = {client[pid] for pid in takers} if listeners.count else set()
    if not (rates.reported_reads or 0) > 0.5:
        working &= listening
    workers = {pid for pid in busy if client[pid] in working and (host or pid in takers)}
    locking = {client[pid] for pid in (rates.holds + rates.waits).keys() & busy - workers}
    # A commit that does not flush holds the lock too briefly to be seen.
    notifiers = {pid for pid in busy - workers if client[pid] in locking or not locking}
    notifiers = {pid for pid in notifiers if pid in listeners.active or pid in rates.holds}
    handlers = {pid for pid in busy - workers - notifiers if client[pid] in listening}

    of_workers = spent(workers) + spent(clients(workers))
    related = clients(notifiers | handlers | listeners.known) - clients(workers)
    beside = spent(handlers) + spent(related)
    polls = _polls(rates, workers, of_workers, spent(workers) / max(1e-9, spent(busy - notifiers)))
    wakeups = spent(listeners.waiting) if host else None
    counted = spent(notifiers) + (wakeups or 0) + of_workers + beside
    first, last = samples.snapshots[0], samples.snapshots[-1]
    ours = spent(samples.own_backends) + (last.own_cpu - first.own_cpu) / samples.seconds
    all_of_it = max(counted, (last.busy - first.busy) / samples.seconds - ours) if host else None
    waits = total(samples, lambda each: each.standby_waits).total() / _activity_samples(samples)
    slowest = _slowest(samples, listeners, cpu)
    return Work(
        notifiers=max(1, len((notifiers | workers & rates.holds.keys()) & last.sessions.keys())),
        notifying=spent(notifiers),
        wakeups=wakeups,
        set_off=Estimate(*(beside + of_workers - each for each in polls)),
        polls=polls.best,
        other=(spent(sessions) if all_of_it is None else all_of_it) - counted,
        busy=all_of_it,
        slowest=slowest,
        when_busy=_when_busy(samples),
        listeners_clients=None if slowest is None else spent(clients(listeners.known | workers)),
        standby_seconds=waits / rates.xids if rates.xids else 0,
    )


def _when_busy(samples: Samples) -> float:
    first, last, burst = samples.snapshots[0].usage, samples.snapshots[-1].usage, samples.burst
    if not burst or not (runs := sum(each.runs for each in burst.values())):
        return 1
    usual = sum(last[p].cpu - first[p].cpu for p in burst) / sum(
        last[p].runs - first[p].runs for p in burst
    )
    return min(1, max(_LEAST_WHEN_BUSY, sum(each.cpu for each in burst.values()) / runs / usual))


def _activity_samples(samples: Samples) -> int:
    return max(1, sum(each.before.activity_samples for each in samples.snapshots))


def _cpu(samples: Samples) -> defaultdict[int, float]:
    """By process."""
    cpu = defaultdict[int, float](float)
    if not samples.host:
        for pid, times in total(samples, lambda each: each.runs).items():
            cpu[pid] = times / _activity_samples(samples)
        return cpu
    for a, b in pairwise(samples.snapshots):
        for pid in a.usage.keys() & b.usage.keys():
            cpu[pid] += (b.usage[pid].cpu - a.usage[pid].cpu) / samples.seconds
    first, last, own = samples.snapshots[0], samples.snapshots[-1], samples.host.own_pid
    cpu[own] = max(0, cpu[own] - (last.own_cpu - first.own_cpu) / samples.seconds)
    return cpu


def _polls(rates: Rates, workers: set[int], cores: float, their_share: float) -> Estimate:
    """The cores that go to polls in vain: the best guess, the most and the least.

    Each job wakes every idle worker, and one of them gets it. With more load none is idle.
    """
    by_workers = sum(rates.holds[pid] for pid in workers) / max(1, rates.holds.total())
    enqueued = rates.commits.best * (1 - by_workers)
    writes = (rates.xids - enqueued) * their_share
    polls = (rates.transactions - enqueued) * their_share - writes
    if not workers or polls <= 0 or writes <= _WRITES_FOR_A_JOB * enqueued:
        return Estimate(0, 0, 0)
    return Estimate(
        *(
            min(cores * polls / (polls + weight * writes), polls * cost)
            for weight, cost in zip(_WRITE_IN_POLLS, _POLL, strict=True)
        )
    )


def _slowest(samples: Samples, listeners: Listeners, cpu: dict[int, float]) -> Estimate | None:
    """None if some listener's client is out of sight."""
    host = samples.host
    if listeners.high == 0:
        return Estimate(0, 0, 0)
    if not host or any(pid not in host.clients for pid in listeners.known or listeners.active):
        return None
    found = [Estimate(0, 0, 0)]
    connections = [*host.clients.values()]
    for pid in listeners.known:
        client = host.clients[pid]
        alone = pid in listeners.waiting and connections.count(client) == 1
        running = min(1, cpu[client]) if alone and cpu[client] > _BUSY_CLIENT else 0
        unread = share(host.unread[pid], host.looks[pid]) if host.unread[pid] >= _FEW else (0, 0, 0)
        found.append(Estimate(*(min(1, running + _utilization(each)) for each in unread)))
    return max(found)


def _utilization(unread: float) -> float:
    """Of a client in whose socket data waits for this share of the time, if arrivals are Poisson.

    It reads all that is there, and handles that before it reads again. So a read gets
    1 / (1 - unread) notifications on average: those that came meanwhile, or else the next one.
    """
    if not 0 < unread < 1:
        return unread
    low, high, batch = 0.0, 1.0, 1 / (1 - unread)
    while high - low > 1e-4:
        busy = (low + high) / 2
        low, high = (busy, high) if batch * (1 - busy) > exp(-busy * batch) else (low, busy)
    return low
