"""The steps of SignalBackends: choosing whom to wake, and waking them."""

from __future__ import annotations

from sim.notify.machine import steps
from sim.notify.machine.commit import after_signals
from sim.notify.machine.monitored import MonitoredQueue
from sim.notify.machine.state import Backend, Batch


def choose_targets(m: MonitoredQueue, b: Backend) -> int:
    """The locked part of SignalBackends; one hold of NotifyQueueLock."""
    txn = b.txn
    assert txn is not None
    m.choosing = b
    batch = Batch(txn.before, txn.after, m.head, m.horizon(m.head))
    interested = m.protocol.targets.interested(m, b.database, txn)
    bystanders = m.positions.bystanders(m)
    if interested is None:
        b.reason = "broadcast"
        interested = [each for each in m.listeners if each.database == b.database]
        visited = len(m.listeners)
    else:
        b.reason = "channel"
        visited = len(interested) + len(bystanders)

    targets = m.positions.choose(m, interested, batch)
    laggards: list[Backend] = []
    if bystanders and len(targets) < len(m.listeners):
        chosen = set(targets)
        others = [each for each in bystanders if not each.wakeup_pending and each not in chosen]
        laggards = m.protocol.laggards.choose(m, others, batch)
        if m.protocol.lagging_reader == "wake":
            behind = (each for each in others if each.is_advancing and batch.far_behind(each.pos))
            laggards = list(dict.fromkeys([*laggards, *behind]))
        targets += laggards
    m.signals.chosen(targets)
    m.unannounced.pop(txn, None)
    m.choosing = m.helper

    targets.reverse()
    b.targets = targets
    b.laggards = frozenset(laggards)
    if targets:
        m.signalling.add(b)
        b.pc = steps.SEND_SIGNAL
    else:
        after_signals(m, b)
    m.monitor.targets_chosen(b, txn)
    return visited


def send_signal(m: MonitoredQueue, b: Backend) -> int:
    """One turn of the unlocked loop of SignalBackends. Its own flag it sets directly."""
    target = b.targets.pop()
    calls = 0
    if target.pc is not steps.GONE:
        cause = "lag" if target in b.laggards else b.reason
        if m.signals.send(m, target, cause) and target is not b:
            calls = 1
            m.signals_sent += 1
    if not b.targets:
        m.signalling.remove(b)
        after_signals(m, b)
    return calls


STEPS = {steps.CHOOSE_TARGETS: choose_targets, steps.SEND_SIGNAL: send_signal}
