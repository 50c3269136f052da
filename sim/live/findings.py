"""What is going wrong on a server, why, and what to do; and what to alert on from now on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sim.base.text import number, plural, some, time_span
from sim.core.findings import Finding
from sim.live.listeners import Listeners
from sim.live.queries import WRITER_LOCK
from sim.live.rates import Rates
from sim.live.result import Alert
from sim.live.samples import HEALTHY_PAGES, PAGE, Activity, Samples
from sim.live.work import Work

#: Waiters on average. A lock that is held half of the time has about so many.
WAITERS = 0.25
_MANY_LISTENERS = 20
ALERTS = [
    Alert(
        name="the queue fills",
        query="SELECT pg_notification_queue_usage()",
        threshold="above 0.01; commits fail at 1. Ask at most once a minute",
    ),
    Alert(
        name="commits wait for the writer lock",
        query=f"SELECT count(*) FROM pg_locks WHERE {WRITER_LOCK} AND NOT granted",
        threshold=f"a mean above {WAITERS} over the last 100 samples",
    ),
    Alert(
        name="a session may hold the queue",
        query="SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND "
        "(wait_event = 'ClientWrite' OR xact_start < now() - interval '5 min' "
        "OR state = 'idle in transaction (aborted)')",
        threshold="above 0 in three samples in a row",
    ),
]


class Held(NamedTuple):
    """The queue's tail does not move."""

    suspects: list[Activity]
    pid: int | None  # if it is certain


def held(samples: Samples, rates: Rates, listeners: Listeners) -> Held | None:
    if samples.queue is None:
        return None
    (before, after), last = samples.queue, samples.snapshots[-1].sessions
    late = samples.snapshots[len(samples.snapshots) // 2 :]
    late = late if late[1:] else samples.snapshots

    def blocked(pid: int) -> bool:
        times = sum(pid in e.sessions and e.sessions[pid].wait == "ClientWrite" for e in late)
        return 2 * times > len(late)

    def in_transaction(pid: int) -> bool:
        then = late[0].sessions.get(pid)
        return bool(then and then.began == last[pid].began and then.state not in ("", "idle"))

    suspects = [each for pid, each in last.items() if blocked(pid) or in_transaction(pid)]
    sure = [e for e in suspects if e.pid in listeners.known or e.state == "idle"]
    stuck = after >= before and after - before >= rates.pages / 2 - 1
    long = after > HEALTHY_PAGES and (sure or (stuck and (suspects or after > before + 2)))
    if not (long or (sure and after > before) or samples.echo.outcome == "queue-full"):
        return None
    suspects = sorted(sure or suspects, key=lambda each: -each.seconds)
    certain = sure or (len(suspects) == 1 and listeners.high is not None)
    return Held(suspects, samples.echo.holder or (suspects[0].pid if certain else None))


def findings(samples: Samples, rates: Rates, listeners: Listeners, work: Work) -> Iterator[Finding]:
    server, echo = samples.server, samples.echo
    if server.standby or echo.outcome == "standby":
        yield Finding(
            kind="standby",
            sentence="This is a standby. It refuses LISTEN and NOTIFY, and notifications are not "
            "replicated to it.",
            advice="Connect listeners, and `diagnose`, to the primary.",
        )
    if echo.outcome == "unheard":
        yield Finding(
            kind="pooler",
            sentence="A LISTEN on this connection hears nothing: our own notification never came. "
            "A pooler in transaction mode gives the listening backend to other clients.",
            advice="Connect listeners to the server itself, or through a pool in session mode.",
        )
    tail = held(samples, rates, listeners)
    usage = samples.queue[1] / server.max_pages if samples.queue else 0
    if tail or usage >= 0.5:
        yield from _queue(samples, tail or Held([], echo.holder), usage)
    if rates.waiters >= WAITERS or echo.outcome == "blocked":
        yield _writer_lock(samples, rates, listeners, work)


def _queue(samples: Samples, tail: Held, usage: float) -> Iterator[Finding]:
    before, after = samples.queue or (0, 0)
    session = samples.snapshots[-1].sessions.get(tail.pid or 0)
    who = f"Process {tail.pid} holds it" if tail.pid else "A listener holds it"
    advice = "Keep listeners out of long transactions, and have their clients read at all times."
    if session and session.state not in ("", "idle") and session.wait != "ClientWrite":
        who += f", a listener that has been in a transaction for {time_span(session.seconds)}"
    elif session and session.state:
        who += ", a listener whose client does not read its notifications"
    elif not tail.pid and tail.suspects:
        who += f", probably among the processes {some(each.pid for each in tail.suspects)}"
    elif not tail.pid:
        who += ", by staying in a transaction or by not reading"
    if tail.pid:
        advice = f"Fix that client, or end it: SELECT pg_terminate_backend({tail.pid}). {advice}"
    blamed: Finding = {"kind": "", "sentence": "", "advice": advice}
    if tail.pid:
        blamed["pid"] = tail.pid
    if samples.echo.outcome == "queue-full" or usage >= 0.5:
        refuses = samples.echo.outcome == "queue-full" or usage >= 1
        state = "full, and commits that notify fail" if refuses else f"{usage:.0%} full"
        yield blamed | {"kind": "queue-full", "sentence": f"The queue is {state}. {who}."}
    if after > before or usage < 0.5:
        kilobytes = after * PAGE / 1024
        size = f"{number(kilobytes)} kB" if kilobytes < 1024 else f"{number(kilobytes / 1024)} MB"
        said = f"The queue has {size}"
        if after > before and (left := samples.server.max_pages - after) > 0:
            seconds = left * samples.seconds / (after - before)
            said += f" and grows; it will be full in {time_span(seconds)}"
        yield blamed | {"kind": "queue-held", "sentence": f"{said}. {who}."}


def _writer_lock(samples: Samples, rates: Rates, listeners: Listeners, work: Work) -> Finding:
    said = (
        f"Commits wait for the writer lock, {rates.waiters:.2g} at a time on average. It is held "
        f"{rates.held.best:.0%} of the time."
    )
    if waiting := waiters(samples, rates):
        said += f" Those that wait are {some(waiting, 3, '; ')}."
    advice = "Notify less often, or in batches from one session, or make the WAL flush faster."
    found = Finding(kind="writer-lock", sentence=said, advice=advice)
    [(pid, holds)] = rates.holds.most_common(1) or [(0, 0)]
    if rates.held.best > 0.5 and holds > 0.9 * rates.holds.total() and rates.commits.best < 2:
        wait = (own := samples.snapshots[-1].sessions.get(pid)) and own.wait
        found["sentence"] += f" Process {pid} keeps it" + (
            f", waiting for {wait}." if wait else "."
        )
        found |= {"pid": pid, "advice": "See to what that process waits for, such as a standby."}
    elif samples.server.major < 19 and listeners.count >= _MANY_LISTENERS:
        crowded = work.busy is None or (work.wakeups or 0) > work.busy / 3
        found["advice"] = advice + crowded * (
            f" Each commit also wakes {plural(listeners.count, 'listener')}, for whom the holder "
            "may wait to get a core: PostgreSQL 19 or fewer listening connections would end that."
        )
    return found


def waiters(samples: Samples, rates: Rates) -> list[str]:
    """Who waits for the writer lock, those that wait most first."""
    sessions = {pid: own for each in samples.snapshots for pid, own in each.sessions.items()}
    found = Counter[str]()
    for pid in rates.waits.keys() & sessions.keys():
        own = sessions[pid]
        found[f"{own.application or 'sessions'} of role {own.role} in {own.database}"] += (
            rates.waits[pid]
        )
    return [name for name, _ in found.most_common()]


def unseen(samples: Samples, listeners: Listeners, work: Work) -> Iterator[str]:
    """What this watch could not see, and why."""
    if listeners.high is None:
        cause = (
            "the role lacks pg_monitor" if not samples.server.monitor else "track_activities is off"
        )
        yield f"Who listens, who holds the queue and what the statements cost: {cause}."
    if samples.queue is None:
        yield "The queue's size: the role may not call pg_notification_queue_usage()."
    if samples.sources is None:
        yield "The functions that notify: the role may not read the catalog."
    if samples.echo.outcome in ("refused", "blocked", "skipped"):
        cause = samples.echo.detail or "a LISTEN would have to read all of this long queue"
        yield f"Whether a notification arrives: {cause}."
    if not samples.host:
        yield "The cores, and what a wakeup costs: only the server's own Linux host shows them."
    if work.slowest is None:
        yield (
            "How fast the listeners' clients read: that takes their sockets, on the same host, "
            "and the right to look at their processes."
        )
