"""The steps of a notifier that appends after its commit, and keeps its payloads in the WAL.

Such a notification has no position of its own. The cluster's nth is known as -n, and stands
wherever its transaction's one entry comes to stand.
"""

from __future__ import annotations

from sim.notify.machine import steps
from sim.notify.machine.monitored import MonitoredQueue
from sim.notify.machine.state import Backend, Entry, Transaction

_ENTRY_SIZE = 16  # database, XID and LSN


def log_payloads(m: MonitoredQueue, b: Backend) -> int:
    """One WAL record for all the notifications. It takes no lock of async.c's."""
    assert b.txn
    b.txn.logged = True
    b.pc = m.commit_step
    return len(b.txn.notify)


def number(m: MonitoredQueue, b: Backend, txn: Transaction) -> None:
    """In Commit, from which on the notifications are owed."""
    for channel, payload, _ in txn.notify:
        m.logged += 1
        txn.entries.append(Entry(-m.logged, 0, b.database, channel, payload, txn))


def append_committed(m: MonitoredQueue, b: Backend) -> int:
    """One entry for the transaction, however full the queue; one hold of NotifyQueueLock."""
    txn = b.txn
    assert txn
    size = min(_ENTRY_SIZE, m.geometry.min_entry)
    page_end = (m.head // m.page_size + 1) * m.page_size
    txn.before = m.head
    txn.after = page_end if m.head + 2 * size > page_end else m.head + size
    entry = m.entries[m.head] = Entry(txn.before, txn.after, b.database, "", "", txn)
    entry.carries, txn.entries = txn.entries, []
    m.head = txn.after
    m.appended(b, txn)
    b.pc = steps.CHOOSE_TARGETS
    return 1


STEPS = {steps.LOG_PAYLOADS: log_payloads, steps.APPEND_COMMITTED: append_committed}
