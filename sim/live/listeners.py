"""Which sessions listen. No view says so, and a listener's last statement is often not LISTEN.

A listener reads the queue in a transaction of its own, so a sample can catch an idle session in
one. On the server's host, the kernel also counts how often an idle backend was woken.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, exp

from sim.live.rates import Rates, total
from sim.live.samples import Activity, Samples

_FEW_WAKEUPS = 3
_OF_THE_MOST = 0.25  # other signals wake an idle backend too, but seldom
#: Up to 18 a listener of any database is woken when it is four pages behind.
_SURELY_WOKEN_PAGES = 10


@dataclass(frozen=True)
class Listeners:
    count: int
    low: int
    high: int | None  # None if we may not see the sessions' states
    known: frozenset[int]
    #: Those of them that ran no statement, so that all they cost is their wakeups.
    waiting: frozenset[int]
    #: The sessions that ran statements.
    active: frozenset[int]
    elsewhere: int  # of the count, in other databases than the one that notifies


def client_of(samples: Samples, session: Activity) -> Hashable:
    """The same for the sessions of one process, or failing that of one application."""
    process = samples.host.clients.get(session.pid) if samples.host else None
    return process or (session.address, session.role, session.application)


def listeners(samples: Samples, rates: Rates) -> Listeners:
    sessions = samples.snapshots[-1].sessions
    quiet, pages, wakeups, caught = _while_quiet(samples)
    caught += total(samples, lambda each: each.reads)
    said = {pid for e in samples.snapshots for pid, own in e.sessions.items() if own.listen}
    woken, unwoken = _by_wakeups(samples, quiet, pages, wakeups)
    known = ((said | set(caught) | woken) - unwoken) & sessions.keys()
    active = {pid for pid in sessions if quiet[pid] < 1000 * samples.seconds / 2}
    possible = sessions.keys() - known - unwoken

    count, most = _uncaught(caught, caught.keys() - said, len(possible - active), samples)
    least = 0
    if (reads := rates.reported_reads) is None or reads > 0.5:
        # Signals merge, so there are at least as many such listeners as reads for each commit.
        busy, found = possible & active, len(known & active)
        least = min(len(busy), max(0, round(0.8 * (reads or 0)) - found))
        count += max(least, min(len(busy), _workers(samples, busy, known)))
        most += len(busy)
    visible = all(each.state not in ("", "disabled") for each in sessions.values())
    return Listeners(
        count=len(known) + count,
        low=len(known) + least,
        high=len(known) + max(most, count) if visible else None,
        known=frozenset(known),
        waiting=frozenset(known - active),
        active=frozenset(active),
        elsewhere=sum(sessions[pid].database != rates.database for pid in known),
    )


def _while_quiet(
    samples: Samples,
) -> tuple[Counter[int], Counter[int], Counter[int], Counter[int]]:
    """By session, over the intervals in which it ran no statement: their milliseconds, the pages
    written, its wakeups, and the samples that caught it in a transaction."""
    quiet, pages, wakeups, caught = Counter[int](), Counter[int](), Counter[int](), Counter[int]()
    for a, b in pairwise(samples.snapshots):
        for pid, now in b.sessions.items():
            then = a.sessions.get(pid)
            if then and then.changed == now.changed and now.state.startswith("idle"):
                quiet[pid] += round(1000 * (b.at - a.at))
                pages[pid] += b.pages - a.pages
                if pid in a.usage and pid in b.usage:
                    wakeups[pid] += b.usage[pid].runs - a.usage[pid].runs
                if now.state == "idle":
                    caught[pid] += b.before.in_transaction[pid]
    return quiet, pages, wakeups, +caught


def _by_wakeups(
    samples: Samples, quiet: Counter[int], pages: Counter[int], wakeups: Counter[int]
) -> tuple[set[int], set[int]]:
    """Those that surely listen, and those that surely do not."""
    if not samples.host:
        return set(), set()
    first, last = samples.snapshots[0].sessions, samples.snapshots[-1].sessions
    broadcasts = samples.server.major < 19
    most: dict[str, float] = {}
    for pid in quiet.keys() & last.keys():
        most[last[pid].database] = max(most.get(last[pid].database, 0), wakeups[pid] / quiet[pid])
    woken = {
        pid
        for pid in quiet.keys() & last.keys()
        if wakeups[pid] >= _FEW_WAKEUPS
        and (not broadcasts or wakeups[pid] / quiet[pid] >= _OF_THE_MOST * most[last[pid].database])
    }
    unwoken: set[int] = set()
    if broadcasts:
        unwoken = {pid for pid in quiet if pages[pid] >= _SURELY_WOKEN_PAGES and not wakeups[pid]}
    if broadcasts and (woke := samples.echo.woke) is not None:
        # Only of sessions that have run nothing since, and so cannot have begun to listen.
        for pid, then in first.items():
            same = pid in last and last[pid].changed == then.changed and then.seconds > 0.5
            if same and then.database == samples.server.database and then.state.startswith("idle"):
                if pid in woke:
                    woken.add(pid)
                elif wakeups[pid] < _FEW_WAKEUPS and not then.listen:
                    unwoken.add(pid)
    return woken, unwoken - woken


def _uncaught(
    caught: Counter[int], only_caught: set[int], candidates: int, samples: Samples
) -> tuple[int, int]:
    """How many idle listeners the samples missed, and at most, from how often the others recur."""
    catches, recurring = caught.total(), caught.total() - len(caught)
    if samples.host or samples.server.major >= 19 or not recurring:
        guess = 0 if samples.host or samples.server.major >= 19 else 2 * len(only_caught)
        return min(candidates, guess), candidates

    def missed(repeats: float, seen: float) -> int:
        """With catches that are Poisson, of which those of zero are not seen."""
        if repeats <= 0:
            return candidates
        mean, rate = catches / max(1, catches - repeats), 1.0
        for _ in range(200):
            rate = mean * (1 - exp(-rate))
        return min(candidates, round(seen * exp(-rate) / max(1e-9, 1 - exp(-rate))))

    seen = len(only_caught)
    # Some are caught more easily than others, which makes for more repeats than chance would.
    fewest = 0.7 * recurring - 2 * recurring**0.5
    return missed(recurring, seen), missed(fewest, seen + 3 + ceil(2 * seen**0.5))


def _workers(samples: Samples, busy: set[int], known: set[int]) -> int:
    """The workers of a job queue each listen, so count those of which no session is known to."""
    sessions = samples.snapshots[-1].sessions
    served = {client_of(samples, sessions[pid]) for pid in known}
    taking = {pid for e in samples.snapshots for pid, own in e.sessions.items() if own.takes_jobs}
    own = [client_of(samples, sessions[pid]) for pid in busy & taking]
    unserved = [each for each in own if each not in served]
    return len({each for each in unserved if isinstance(each, int)}) or len(unserved)
