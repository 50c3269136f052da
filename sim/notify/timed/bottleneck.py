"""The bottleneck of a run, in a sentence, from how busy each resource was."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sim.base.text import time_span
from sim.core.run import Bottleneck, Run, SessionFigures
from sim.notify.machine.state import QUEUE_FULL
from sim.notify.timed.traffic.keys import GROUPS

if TYPE_CHECKING:
    from sim.notify.timed.schema import Workload

SATURATED = 0.85
_CROWDED = 0.7
WAKEUPS = "needless wakeups"
_HOLDER = {
    "blocked": "its client was not reading",
    "frozen": "it reads nothing",
    "in a transaction": "it was in a transaction",
    "asleep": "nobody woke it",
    "behind": "it could not keep up",
}


def bottleneck(run: Run, workload: Workload) -> Bottleneck:
    """`resource` is for programs and `sentence` for people."""
    resource, sentence = _queue(run) or _saturated(run) or _unsaturated(run, workload)
    found = Bottleneck(resource=resource, sentence=sentence)
    if resource == "cpu" and _hog(run).startswith((WAKEUPS, "sending signals")):
        needless = 2 * run["totals"]["needless_wakeups"] > run["totals"]["wakeups"]
        return found | {"cause": WAKEUPS} if needless else found
    return found


def _queue(run: Run) -> tuple[str, str] | None:
    queue, refused = run["queue"], run["sqlstates"].get(QUEUE_FULL, 0)
    who = ""
    if queue["holder"]:
        held = "will hold" if queue["holder_is"] == "frozen" else "held"
        who = f": {queue['holder']} {held} the tail because {_HOLDER[queue['holder_is']]}"
    if refused:
        return "queue", f"The queue filled up and refused {refused:,.0f} commits{who}."
    if queue["seconds_to_full"] is not None:
        return (
            "queue",
            f"The queue grows and will be full in {time_span(queue['seconds_to_full'])}{who}.",
        )
    return None


def _saturated(run: Run) -> tuple[str, str] | None:
    busy, totals = run["utilization"], run["totals"]
    lock = (
        f"The writer lock is held {busy['writer_lock']:.0%} of the time, "
        f"with {busy['writer_lock_waiters']:.1f} backends waiting"
    )
    queued = busy["writer_lock"] > SATURATED and busy["writer_lock_waiters"] > 0.5
    cores = f"The cores are {busy['cpu']:.0%} busy, most of all with {_hog(run)}."
    # Wakeups come in crowds, and so keep a process from a core before the cores are full.
    crowded = busy["cpu"] > (_CROWDED if _hog(run).startswith(WAKEUPS) else SATURATED)
    if queued and crowded and busy["disk"] + busy["standby_waiters"] < 0.5:
        return "cpu", f"{cores} Commits queue for the writer lock as its holder waits for a core."
    if queued and busy["writer_lock_in_flush"] > busy["writer_lock"] / 2:
        if busy["standby_waiters"] > busy["wal"] / 4:
            return "writer lock", (
                f"{lock}: each holds it through its own WAL flush and the standby's round trip."
            )
        if busy["disk"] < busy["wal"] / 2 and busy["cpu"] > 0.5:
            return "writer lock", (
                f"{lock}: each holds it through its own WAL flush, and longer still while it "
                f"waits for a core. The cores are busy most of all with {_hog(run)}."
            )
        return "writer lock", f"{lock}: each holds it through its own WAL flush."
    if busy["client_threads"] > SATURATED:
        return "clients", f"A thread of the clients is {busy['client_threads']:.0%} busy."
    if busy["cpu"] > SATURATED:
        return "cpu", cores
    if busy["queue_lock"] > SATURATED or busy["queue_lock_waiters"] > 1:
        return "NotifyQueueLock", (
            f"NotifyQueueLock is held exclusively {busy['queue_lock']:.0%} of the time, "
            f"with {busy['queue_lock_waiters']:.1f} backends waiting."
        )
    if queued:
        return "writer lock", f"{lock}: each hand-off waits for a sleeper to wake."
    if busy["wal"] > SATURATED and busy["disk"] > busy["wal"] / 2 and totals["wal_flushes"]:
        each = totals["wal_commits"] / totals["wal_flushes"]
        return (
            "wal",
            f"WAL is being flushed {busy['wal']:.0%} of the time, {each:.1f} commits at once.",
        )
    return None


def _hog(run: Run) -> str:
    busy = run["utilization"]
    shares = {"sending signals": busy["cpu_signalling"], "the clients": busy["cpu_clients"]}
    # A log's listeners commit their LISTENs, but it is their wakeups that keep them busy.
    senders = [name for name, own in run["sessions"].items() if _sends(own) and name != GROUPS[1]]
    sending = sum(busy["cpu_backends"][name] for name in senders)
    for name, share in busy["cpu_backends"].items():
        own = run["sessions"][name]
        if name in senders:
            share *= 1 - min(1, busy["cpu_signalling"] / sending) if sending else 1
            shares[f"the statements of `{name}`"] = share
        elif 2 * own["needless_wakeups"] > own["wakeups"]:
            shares[f"needless wakeups of `{name}`"] = share
        else:
            shares[f"deliveries to `{name}`"] = share
    most = max(shares, key=shares.__getitem__)
    return f"{most} ({shares[most]:.0%})"


def _sends(own: SessionFigures) -> bool:
    return any(
        own[key] for key in ("transactions", "failed_transactions", "handler_runs", "batches")
    )


def is_closed(run: Run, workload: Workload) -> bool:
    """Some clients go as fast as they can. Handlers that answer each other are such a loop too."""
    groups = [group for group in workload.sessions.values() if group.count]
    paced = bool(workload.traffic) or any(group.loop for group in groups)
    chained = not paced or any(group.start and group.on_notify for group in groups)
    if chained and run["totals"]["handler_runs"]:
        return True
    return any(group.loop and not group.rate for group in groups)


def _unsaturated(run: Run, workload: Workload) -> tuple[str, str]:
    busy, totals = run["utilization"], run["totals"]
    for name, own in run["sessions"].items():
        if own["undelivered"] > 10 + 0.05 * own["deliveries"]:
            return "listener", f"{name} falls behind, with {own['undelivered']:,.0f} undelivered."
    if "handlers" in run["growing"]:
        return "listener", "The runs of on_notify fall further and further behind."
    behind = totals["backlog"] > 10 + 0.05 * totals["transactions"] or "backlog" in run["growing"]
    if not (is_closed(run, workload) or behind):
        loads = {
            "the cores": busy["cpu"],
            "the writer lock": busy["writer_lock"],
            "WAL": busy["wal"],
        }
        most = max(loads, key=loads.__getitem__)
        return "none", f"The load is carried; the busiest is {most}, at {loads[most]:.0%}."
    senders = [name for name, own in run["sessions"].items() if _sends(own)]
    sending = sum(busy["cpu_backends"][name] for name in senders)
    if sending and busy["cpu_signalling"] > sending / 2 and totals["notifications"]:
        return "signals", (
            f"Notifiers spend {min(1, busy['cpu_signalling'] / sending):.0%} of their CPU time "
            f"sending signals, {totals['signals'] / totals['notifications']:,.1f} per notification."
        )
    return "clients", (
        f"The server is not saturated (cores {busy['cpu']:.0%} busy): "
        "the clients' own round trips and sleeps set the pace."
    )
